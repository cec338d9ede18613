// A matrix as a picture with one pixel for each element, and a cursor for mouse and keyboard.

import { findMaxMagnitude, getSignedColor } from "./colors.js";
import { createElement } from "./dom.js";

const MAX_CELL_PIXELS = 22;
const CURSOR_MOVES = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

/** A canvas of `rows`, which may be ragged. An `undefined` element stays transparent. */
export function paintMatrix(rows, getColor) {
  const width = rows.reduce((longest, row) => Math.max(longest, row.length), 1);
  const canvas = createElement("canvas", { width, height: rows.length });
  const image = new ImageData(width, rows.length);
  rows.forEach((row, rowIndex) => {
    row.forEach((x, column) => {
      if (x !== undefined) image.data.set([...getColor(x), 255], 4 * (rowIndex * width + column));
    });
  });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** `describeCell(row, column)` returns the caption for a cell, and `onSelect` handles a click. */
export function createHeatMap(
  rows,
  { label, caption, describeCell, onSelect, maxMagnitude, maxPixels = 330 },
) {
  const scale = maxMagnitude ?? findMaxMagnitude(rows.flat());
  const canvas = paintMatrix(rows, (x) => getSignedColor(x, scale));
  const { width, height } = canvas;
  const cursor = createElement("span", { class: "cursor" });
  const readout = createElement("figcaption", { "aria-live": "polite" }, caption);
  let [row, column] = [0, 0];

  const isPresent = () => rows[row][column] !== undefined;
  const select = () => isPresent() && onSelect?.(row, column);
  function moveCursor(nextRow, nextColumn) {
    row = Math.max(0, Math.min(Math.floor(nextRow), height - 1));
    column = Math.max(0, Math.min(Math.floor(nextColumn), width - 1));
    const [x, y] = [100 / width, 100 / height];
    cursor.style = `left: ${column * x}%; top: ${row * y}%; width: ${x}%; height: ${y}%`;
    readout.textContent = isPresent() ? describeCell(row, column) : "not used by the result";
  }
  function followPointer({ clientX, clientY }) {
    const bounds = canvas.getBoundingClientRect();
    const rowFraction = (clientY - bounds.top) / bounds.height;
    moveCursor(rowFraction * height, ((clientX - bounds.left) / bounds.width) * width);
  }
  function handleKey(event) {
    const move = !event.altKey && CURSOR_MOVES[event.key];
    if (!move && event.key !== "Enter") return;
    event.preventDefault();
    event.stopPropagation();
    if (move) moveCursor(row + move[0], column + move[1]);
    else select();
  }

  const cellHeight = Math.min(MAX_CELL_PIXELS, maxPixels / height);
  const cellWidth = Math.max(cellHeight, Math.min(MAX_CELL_PIXELS, 200 / width));
  const attributes = {
    class: "heat-map",
    style: `width: ${width * cellWidth}px; height: ${height * cellHeight}px`,
    tabindex: 0,
    role: "application",
    "aria-label": `${label}: heat map; the arrow keys move the cursor`,
    onfocus: () => moveCursor(row, column),
    onpointermove: followPointer,
    onpointerleave: () => readout.replaceChildren(caption),
    onkeydown: handleKey,
    onclick: (event) => {
      followPointer(event);
      select();
    },
  };
  return createElement("figure", {}, createElement("div", attributes, canvas, cursor), readout);
}
