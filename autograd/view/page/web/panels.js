// The side panel: the variables of a call or a box, or everything about one scalar.

import { findMaxMagnitude } from "./colors.js";
import { multiplyGradient } from "./computation.js";
import { createElement, createLink } from "./dom.js";
import { formatCount, formatNumber } from "./formatting.js";
import { createHeatMap } from "./heat_map.js";

const MAX_LISTED_ELEMENTS = 8; // a larger variable has only a heat map
const ROWS_PER_PAGE = 24;

const createHeading = (text) => createElement("h3", {}, text);
const createHint = (...children) => createElement("p", { class: "hint" }, ...children);

export function createNodeLink(explorer, node) {
  return createLink(explorer.program.getName(node), () => explorer.showNode(node));
}

/** A table with a row of `getCells(item)` for each item. Long tables grow on request. */
function createTable(headings, items, getCells) {
  const createRow = (tag, cells) =>
    createElement(
      "tr",
      {},
      cells.map((x) => createElement(tag, {}, x)),
    );
  const table = createElement("table", {}, createRow("th", headings));
  const showMore = createLink("", appendPage);
  function appendPage() {
    const start = table.rows.length - 1;
    table.append(
      ...items.slice(start, start + ROWS_PER_PAGE).map((x) => createRow("td", getCells(x))),
    );
    showMore.textContent = `… ${items.length - start - ROWS_PER_PAGE} more`;
    showMore.hidden = start + ROWS_PER_PAGE >= items.length;
  }
  appendPage();
  return [table, showMore];
}

function createSourceLine(site) {
  if (!site) return null;
  const location = `${site.file}, line ${site.line}${site.function ? `, in ${site.function}` : ""}`;
  return [site.text && createElement("pre", { class: "source" }, site.text), createHint(location)];
}

/** One heat map for the variables of one name, with a row for each iteration. */
function createVariableSection(explorer, name, variables) {
  const { program, field } = explorer;
  let rows = variables.flatMap((variable) => program.getRows(variable));
  const nodes = rows.flat().filter((node) => node !== undefined);
  if (rows.every((row) => row.length === 1)) rows = [rows.flat()];
  const heading = createHeading(`${name}: ${formatCount(nodes.length, "value")}`);
  const formatFields = (node) =>
    [program.getData(node), program.getGradient(node)].map((x) => formatNumber(x));
  const table =
    nodes.length <= MAX_LISTED_ELEMENTS &&
    createTable(["", "value", "gradient"], nodes, (x) => [
      createNodeLink(explorer, x),
      ...formatFields(x),
    ]);
  if (nodes.length === 1) return [heading, table];

  const numbers = rows.map((row) =>
    row.map((x) => (x === undefined ? x : program.getNumber(x, field))),
  );
  const maxMagnitude = findMaxMagnitude(numbers.flat());
  const isStacked = variables.length > 1 && rows.length > 1;
  const heatMap = createHeatMap(numbers, {
    label: name,
    maxMagnitude,
    caption:
      `${field === "data" ? "Values" : "Gradients"} up to ±${formatNumber(maxMagnitude, 3)}` +
      `${isStacked ? ", a row for each time that it was computed" : ""}. Click on a cell.`,
    describeCell: (row, column) => {
      const [data, gradient] = formatFields(rows[row][column]);
      const prefix = isStacked ? `row ${row + 1}: ` : "";
      return `${prefix}${program.getName(rows[row][column])} = ${data}, gradient ${gradient}`;
    },
    onSelect: (row, column) => explorer.showNode(rows[row][column]),
  });
  return [heading, heatMap, ...(table || [])];
}

/** A title, a source line and the heat maps of `variables`. */
export function createVariablesPanel(explorer, title, site, variables) {
  const groups = Map.groupBy(variables, (index) => explorer.program.payload.variables[index].name);
  const sections = [...groups].map(
    ([name, group]) =>
      () =>
        createVariableSection(explorer, name, group),
  );
  const container = createElement("div");
  const showMore = createLink("… more", appendPage);
  function appendPage() {
    container.append(...sections.splice(0, ROWS_PER_PAGE).flatMap((create) => create().flat()));
    showMore.hidden = !sections.length;
  }
  appendPage();
  return [createElement("h2", {}, title), createSourceLine(site), container, showMore];
}

function createEditor(explorer, node) {
  const { computation, payload } = explorer.program;
  const input = createElement("input", {
    id: "editor",
    type: "number",
    step: "any",
    value: Number.isFinite(computation.data[node]) && computation.data[node],
    "aria-label": "value",
    onchange: () =>
      Number.isFinite(input.valueAsNumber) && explorer.editLeaf(node, input.valueAsNumber),
  });
  const isEdited = computation.edits.has(node);
  const hint = isEdited
    ? `It was ${formatNumber(payload.data[node], 8)}.`
    : "Edit it and press Enter.";
  return [input, createHint(hint)];
}

export function createScalarPanel(explorer, node) {
  const { program } = explorer;
  const { computation } = program;
  const [data, gradient] = [program.getData(node), program.getGradient(node)];
  const isLeaf = computation.isLeaf(node);
  const isEditable = isLeaf && !computation.isConstant(node);
  const fields = [
    ["value", isEditable ? createEditor(explorer, node) : formatNumber(data, 8)],
    ["gradient", formatNumber(gradient, 8)],
    ["op", isLeaf ? "none: a leaf" : program.getFormula(node)],
  ].map(([name, content]) => [
    createElement("dt", {}, name),
    createElement("dd", { id: `scalar-${name}` }, content),
  ]);

  const partials = program.getPartials(node);
  const inputs = [...computation.getInputs(node).entries()];
  const inputTable = createTable(["", "value", "local derivative"], inputs, ([index, input]) => [
    computation.isConstant(input) ? "constant" : createNodeLink(explorer, input),
    formatNumber(program.getData(input)),
    computation.isConstant(input) ? "" : formatNumber(partials[index]),
  ]);
  const uses = computation.findUses(node);
  const useTable = createTable(
    ["", "its gradient", "× local", "= share"],
    uses,
    ([consumer, index]) => {
      const factors = [program.getGradient(consumer), program.getPartials(consumer)[index]];
      const contribution = factors.includes(null) ? null : multiplyGradient(...factors);
      return [
        createNodeLink(explorer, consumer),
        ...[...factors, contribution].map((x) => formatNumber(x)),
      ];
    },
  );
  const origin = data !== null && computation.findNonFiniteOrigin([node]);
  return [
    createElement("h2", {}, program.getName(node)),
    createSourceLine(program.getSite(node)),
    createElement("dl", {}, fields),
    Number.isInteger(origin) &&
      origin !== node &&
      createHint(`The ${formatNumber(data)} began at `, createNodeLink(explorer, origin), "."),
    !isLeaf && createElement("section", { id: "inputs" }, createHeading("Inputs"), inputTable),
    uses.length > 0 &&
      createElement(
        "section",
        { id: "consumers" },
        createHeading("Consumers"),
        useTable,
        createHint("The shares add up to the gradient."),
      ),
  ];
}
