// The boxes and arrows of one call. Graphviz computed the layout; this fills in the numbers.

import { findMaxMagnitude, formatColor, getSignedColor } from "./colors.js";
import { createElement, createSvgElement } from "./dom.js";
import { formatNumber } from "./formatting.js";
import { paintMatrix } from "./heat_map.js";

const MIN_ZOOM = 0.72; // below this the text is unreadable, so the diagram scrolls instead
const MAX_ZOOM = 1.25;
const MAX_PREVIEW_ROWS = 64;

/** The nodes that a box previews, as rows. While stepping, those of the current iteration. */
function getPreviewRows(program, box) {
  if (box.node !== undefined) return [[box.node]];
  const isStarted = (step) => program.payload.steps[step].start < program.cursor.focusEnd;
  const steps = program.cursor && box.steps && [box.steps.findLast(isStarted) ?? box.steps[0]];
  const variables = program.getVariables(steps ? { steps } : box);
  // Of several variables: a call's last result, or the first input and those of its width.
  const key = box.variables ? "width" : "name";
  const example = program.payload.variables[variables.at(box.variables ? 0 : -1)];
  const isShown = (variable) => program.payload.variables[variable][key] === example[key];
  const shown = variables.filter(isShown).slice(0, MAX_PREVIEW_ROWS);
  const isUsed = (row) => row.some((node) => node !== undefined);
  const rows = shown.flatMap((variable) => program.getRows(variable)).filter(isUsed);
  return rows.length > 1 && rows.every((row) => row.length === 1) ? [rows.flat()] : rows;
}

function createPreview(program, rows, field) {
  if (rows.length === 1 && rows[0].length === 1) {
    const [[node]] = rows;
    const gradient = program.getGradient(node);
    return createElement(
      "span",
      { class: "numbers" },
      createElement("span", { class: "data" }, formatNumber(program.getData(node))),
      gradient !== null && createElement("span", { class: "grad" }, formatNumber(gradient)),
    );
  }
  if (!rows.length) return null;
  const numbers = rows
    .slice(0, MAX_PREVIEW_ROWS)
    .map((row) => row.map((node) => (node === undefined ? node : program.getNumber(node, field))));
  const maxMagnitude = findMaxMagnitude(numbers.flat());
  return paintMatrix(numbers, (x) => getSignedColor(x, maxMagnitude));
}

function createArrow(program, boxes, edge, isActive) {
  const [source, target] = [boxes[edge.source].node, boxes[edge.target].node];
  let label = null;
  if (edge.label && program.getGradient(target) !== null) {
    const inputs = program.computation.getInputs(target);
    const partials = program.getPartials(target).filter((_, index) => inputs[index] === source);
    const text = partials.map((partial) => formatNumber(partial)).join(" + ");
    label = createSvgElement("text", { x: edge.label[0], y: edge.label[1] }, text);
  }
  const classes = ["arrow", edge.isRecurrent && "recurrent", isActive && "active"];
  return createSvgElement(
    "g",
    { class: classes.filter(Boolean).join(" ") },
    createSvgElement("path", { d: edge.path }),
    label,
  );
}

/** The diagram of `call`, scaled for `container`. `onOpen` receives the index of a clicked box. */
export function createDiagram(program, call, { field, activeBox, container, onOpen }) {
  const { boxes, layout: layoutIndex } = program.getView(call);
  const { width, height, rectangles, edges } = program.payload.layouts[layoutIndex];
  const scalars = boxes.filter((box) => box.node !== undefined);
  const maxGradient = findMaxMagnitude(scalars.map((box) => program.getGradient(box.node)));

  const buttons = boxes.map((box, index) => {
    const [left, top, boxWidth, boxHeight] = rectangles[index];
    const rows = getPreviewRows(program, box);
    const isPending =
      program.cursor && rows.flat().some((x) => x >= 0 && program.getData(x) === null);
    const classes = ["box", box.kind, index === activeBox && "active", isPending && "pending"];
    const button = createElement(
      "button",
      {
        class: classes.filter(Boolean).join(" "),
        style: `left: ${left}px; top: ${top}px; width: ${boxWidth}px; height: ${boxHeight}px`,
        title: box.kind === "call" ? "Open this call" : "Show the numbers",
        onclick: () => onOpen(index),
      },
      createElement("span", { class: "title" }, box.title),
      box.note && createElement("span", { class: "note" }, box.note),
      createPreview(program, rows, field),
    );
    const gradient = box.node === undefined ? null : program.getGradient(box.node);
    if (gradient) button.style.background = formatColor(getSignedColor(gradient, maxGradient, 0.3));
    return button;
  });
  const arrows = edges.map((edge) =>
    createArrow(program, boxes, edge, edge.source === activeBox || edge.target === activeBox),
  );

  const fit = Math.min(
    (container.offsetWidth - 24) / width,
    (container.offsetHeight - 24) / height,
  );
  const floor = Math.min((container.offsetWidth - 24) / width, 1); // a tall diagram scrolls
  const zoom = Math.min(Math.max(fit, floor * 0.9, MIN_ZOOM), MAX_ZOOM);
  return createElement(
    "div",
    { class: "diagram", style: `width: ${width}px; height: ${height}px; zoom: ${zoom}` },
    createSvgElement("svg", { width, height, "aria-hidden": true }, arrows),
    buttons,
  );
}
