// The scalar graph: its forward pass after an edit, and its backward pass.
// Nodes are indices in topological order: first leaves and constants, then ops as they ran.

import { OPS } from "./ops.js";

/** Run a program from `compile_partials` in partials.py: `[op, ...registers]` for each result. */
export function evaluatePartials({ constants, instructions, outputs }, operands) {
  const registers = operands.concat(constants);
  for (const [name, ...inputs] of instructions) {
    registers.push(Number(OPS[name](inputs.map((register) => registers[register]))));
  }
  return outputs.map((register) => registers[register]);
}

export const multiplyGradient = (gradient, partial) => OPS.chain([gradient, partial]);

export class Computation {
  constructor(payload) {
    this.payload = payload;
    this.nodeCount = payload.data.length;
    this.inputOffsets = new Int32Array(this.nodeCount + 1);
    for (let node = 0; node < this.nodeCount; node++) {
      this.inputOffsets[node + 1] = this.inputOffsets[node] + this.getOp(node).arity;
    }
    this.edits = new Map();
    this.recompute();
  }

  getOp(node) {
    return this.payload.ops[this.payload.opIndices[node]];
  }

  isLeaf(node) {
    return this.getOp(node).arity === 0;
  }

  isConstant(node) {
    return this.getOp(node).name === "constant";
  }

  getInputs(node) {
    return this.sliceEdges(this.payload.inputs, node);
  }

  getPartials(node) {
    return this.sliceEdges(this.partials, node);
  }

  sliceEdges(array, node) {
    const elements = [];
    for (let edge = this.inputOffsets[node]; edge < this.inputOffsets[node + 1]; edge++) {
      elements.push(array[edge]);
    }
    return elements;
  }

  /** Each use of `node` on the way to the results, as `[consumer, operand index]`. */
  findUses(node) {
    const uses = [];
    for (let consumer = node + 1; consumer < this.payload.resultNodeCount; consumer++) {
      const start = this.inputOffsets[consumer];
      for (let edge = start; edge < this.inputOffsets[consumer + 1]; edge++) {
        if (this.payload.inputs[edge] === node) uses.push([consumer, edge - start]);
      }
    }
    return uses;
  }

  setLeaf(node, value) {
    if (Object.is(value, this.payload.data[node])) this.edits.delete(node);
    else this.edits.set(node, value);
    this.recompute();
  }

  resetEdits() {
    this.edits.clear();
    this.recompute();
  }

  /** Apply the edits to Python's numbers. A node that no edit reaches keeps Python's bits. */
  recompute() {
    this.data = this.payload.data.slice();
    this.isUnknown = new Uint8Array(this.nodeCount);
    this.obstacle = null; // the earliest reason for unknown nodes: { reason, node, site }
    if (this.edits.size) {
      this.propagateEdits();
      this.checkConditions();
    }
    this.computePartials();
    this.gradients = this.obstacle ? null : this.backpropagate(0);
    if (this.edits.size && this.gradients) this.checkIndeterminateProducts();
  }

  /** Python makes the chain rule's 0 × ∞ either 0 or NaN; see core/singularities.py. */
  checkIndeterminateProducts() {
    const { inputs, resultNodeCount, siteIndices } = this.payload;
    for (let node = 0; node < resultNodeCount; node++) {
      const gradient = Math.abs(this.gradients[node]);
      for (let edge = this.inputOffsets[node]; edge < this.inputOffsets[node + 1]; edge++) {
        const partial = Math.abs(this.partials[edge]);
        const isAtPole = gradient === 0 && (partial === Infinity || Number.isNaN(partial));
        const isAtFlatZero = gradient === Infinity && partial === 0;
        const isSingular = this.getOp(node).poles.includes(this.data[inputs[edge]]);
        if (!isSingular || !(isAtPole || isAtFlatZero) || this.isConstant(inputs[edge])) continue;
        this.obstacle = { reason: "indeterminate", node, site: siteIndices[node] };
        this.gradients = null;
        return;
      }
    }
  }

  propagateEdits() {
    const isChanged = new Uint8Array(this.nodeCount);
    for (const [node, value] of this.edits) [this.data[node], isChanged[node]] = [value, 1];
    for (let node = 0; node < this.nodeCount; node++) {
      const [op, inputs] = [this.getOp(node), this.getInputs(node)];
      if (this.edits.has(node)) continue;
      if (inputs.some((input) => this.isUnknown[input])) this.isUnknown[node] = 1;
      else if (this.payload.untrackedReads[node] >= 0) this.markUnknown(node, "untracked");
      else if (!inputs.some((input) => isChanged[input])) continue;
      else if (!op.partials) this.markUnknown(node, "opaque");
      else {
        const result = OPS[op.name](inputs.map((input) => this.data[input]));
        if (result === undefined) this.markUnknown(node, "domain");
        this.data[node] = Number(result);
        isChanged[node] = !Object.is(this.data[node], this.payload.data[node]);
      }
    }
  }

  markUnknown(node, reason) {
    this.isUnknown[node] = 1;
    const { untrackedReads, siteIndices } = this.payload;
    const site = (reason === "untracked" ? untrackedReads : siteIndices)[node];
    // A node that only a condition uses matters through that condition.
    if (node < this.payload.resultNodeCount) this.obstacle ??= { reason, node, site };
  }

  /** After the first condition with another outcome, Python would have run other code. */
  checkConditions() {
    const { conditions, data, resultNodeCount, results } = this.payload;
    const isUndecided = (node) => node === null || this.isUnknown[node];
    const changed = conditions.find(
      ({ node }) => isUndecided(node) || this.data[node] !== data[node],
    );
    if (!changed) return;
    if (!this.obstacle || changed.firstAffected <= this.obstacle.node) {
      this.obstacle = {
        reason: isUndecided(changed.node) ? "undecided" : "branch",
        site: changed.site,
      };
    }
    this.isUnknown.fill(1, changed.firstAffected, resultNodeCount);
    for (const result of results) this.isUnknown[result] = !this.isLeaf(result);
  }

  computePartials() {
    this.partials = new Float64Array(this.payload.inputs.length);
    this.partials.set(this.payload.recordedPartials); // those of ops without a program
    for (let node = 0; node < this.payload.resultNodeCount; node++) {
      const program = this.getOp(node).partials;
      if (!program) continue;
      const operands = this.getInputs(node).map((input) => this.data[input]);
      let edge = this.inputOffsets[node];
      for (const partial of evaluatePartials(program, operands)) this.partials[edge++] = partial;
    }
  }

  /** The gradients once the backward pass has processed every node from `firstNode` on. */
  backpropagate(firstNode) {
    const { inputs, results, resultNodeCount } = this.payload;
    const gradients = new Float64Array(this.nodeCount);
    for (const result of results) gradients[result] += 1;
    for (const node of this.edits.size ? [] : this.payload.indeterminateNodes)
      gradients[node] = Number.NaN;
    for (let node = resultNodeCount - 1; node >= firstNode; node--) {
      for (let edge = this.inputOffsets[node]; edge < this.inputOffsets[node + 1]; edge++) {
        gradients[inputs[edge]] += multiplyGradient(gradients[node], this.partials[edge]);
      }
    }
    return gradients;
  }

  /** The oldest node that made an infinity or a NaN which reaches one of `roots`, or `null`. */
  findNonFiniteOrigin(roots) {
    const isNonFinite = (node) => !this.isUnknown[node] && !Number.isFinite(this.data[node]);
    const reached = new Set(roots.filter(isNonFinite));
    let origin = null;
    for (const node of reached) {
      const causes = this.getSelectedInputs(node).filter(isNonFinite);
      if (!causes.length) origin = Math.min(origin ?? node, node);
      for (const cause of causes) reached.add(cause);
    }
    return origin;
  }

  /** The inputs that determined the result: for a selection, only the selected ones. */
  getSelectedInputs(node) {
    const [{ name }, inputs] = [this.getOp(node), this.getInputs(node)];
    if (name === "where") return [inputs[this.data[inputs[0]] === 0 ? 2 : 1]];
    if (name === "take") return [inputs[1 + this.data[inputs[0]]]];
    if (name !== "maximum" && name !== "minimum") return inputs;
    return inputs.filter((input) => Object.is(this.data[input], this.data[node]));
  }

  /** The youngest node from which non-finite gradients lead to one of `leaves`, or `null`. */
  findNonFiniteGradientOrigin(leaves) {
    const { gradients } = this;
    const affected = new Set(
      leaves.filter((leaf) => gradients && !Number.isFinite(gradients[leaf])),
    );
    if (!affected.size) return null;
    let [origin] = affected;
    for (let node = 0; node < this.payload.resultNodeCount; node++) {
      const partials = this.getPartials(node);
      const isCause = (input, index) =>
        affected.has(input) && !Number.isFinite(multiplyGradient(gradients[node], partials[index]));
      if (!this.getInputs(node).some(isCause)) continue;
      affected.add(node);
      origin = node;
    }
    return origin;
  }
}
