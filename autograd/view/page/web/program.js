// The user's program: calls, statements and variables, and the numbers that are visible now.

import { Computation } from "./computation.js";
import { formatFormula } from "./formatting.js";

export const ROOT_STEP = 0;

export class Program {
  constructor(payload) {
    this.payload = payload;
    this.computation = new Computation(payload);
    this.cursor = null; // while stepping: { computedEnd, gradients }
    this.elements = payload.variables.map(() => []); // sparse: an unused element has no node
    payload.variableIndices.forEach((variable, node) => {
      if (variable >= 0) this.elements[variable][payload.elementIndices[node]] = node;
    });
  }

  /** The node's value, or `null` if it is unknown after an edit or not computed yet. */
  getData(node) {
    const { computation, cursor } = this;
    const isPending = cursor && node >= cursor.computedEnd && !computation.isLeaf(node);
    return isPending || computation.isUnknown[node] ? null : computation.data[node];
  }

  getGradient(node) {
    return (this.cursor ?? this.computation).gradients?.[node] ?? null;
  }

  getNumber(node, field) {
    return field === "data" ? this.getData(node) : this.getGradient(node);
  }

  getPartials(node) {
    const isKnown = this.getData(node) !== null;
    return this.computation.getPartials(node).map((partial) => (isKnown ? partial : null));
  }

  /** `w[3][0]` where the index is known; `q #3` for the third of several, in computation order. */
  getName(node) {
    const variable = this.payload.variables[this.payload.variableIndices[node]];
    if (!variable) {
      const [{ name }, site] = [this.computation.getOp(node), this.getSite(node)];
      if (!site?.expression || (site.callee && site.callee !== name)) return name;
      return site.callee ? site.expression : `(${site.expression})`;
    }
    let index = this.payload.elementIndices[node];
    if (!variable.shape) {
      const isSingle = this.elements[this.payload.variableIndices[node]].length === 1;
      return isSingle ? variable.name : `${variable.name} #${index + 1}`;
    }
    let subscripts = "";
    for (const size of variable.shape.toReversed()) {
      subscripts = `[${index % size}]${subscripts}`;
      index = Math.floor(index / size);
    }
    return variable.name + subscripts;
  }

  getFormula(node) {
    const operands = this.computation.getInputs(node).map((input) => this.getData(input));
    return formatFormula(this.computation.getOp(node), operands);
  }

  getSite(node) {
    return this.payload.sites[this.payload.siteIndices[node]];
  }

  /** The nodes of a variable, as the rows of a matrix. */
  getRows(variable) {
    const [{ shape, width }, nodes] = [this.payload.variables[variable], this.elements[variable]];
    const height = (shape?.reduce((product, size) => product * size) ?? nodes.length) / width;
    return Array.from({ length: height }, (_, row) =>
      Array.from({ length: width }, (_, column) => nodes[row * width + column]),
    );
  }

  /** The steps from the root down to `step`. */
  getPath(step) {
    const path = [];
    for (let current = step; current >= 0; current = this.payload.steps[current].parent) {
      path.push(current);
    }
    return path.reverse();
  }

  getView(step) {
    return this.payload.views[this.payload.steps[step].view];
  }

  /** The variables that a box shows: its own, or the outputs of its steps. */
  getVariables(box) {
    return (
      box.variables ?? [...new Set(box.steps.flatMap((step) => this.payload.steps[step].outputs))]
    );
  }

  /** The index of the box that holds `node` in the view of `call`, or -1. */
  findBox(call, node) {
    const steps = this.getPath(this.payload.stepIndices[node]);
    const variable = this.payload.variableIndices[node];
    return this.getView(call).boxes.findIndex(
      (box) =>
        box.node === node ||
        box.variables?.includes(variable) ||
        box.steps?.some((x) => steps.includes(x)),
    );
  }

  /** The innermost call with a view that contains `step`. */
  findCall(step) {
    return this.getPath(step).findLast((index) => this.getView(index)) ?? ROOT_STEP;
  }

  /** All calls that share a box with `call`: the iterations of a loop. */
  findSiblingCalls(call) {
    if (call === ROOT_STEP) return [call];
    const { boxes } = this.getView(this.findCall(this.payload.steps[call].parent));
    return boxes.find((box) => box.steps?.includes(call))?.steps ?? [call];
  }
}
