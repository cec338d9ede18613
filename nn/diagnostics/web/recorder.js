// The entry point of the page of `TrainingRecorder`: one snapshot at a time.

import { findMaxMagnitude, PALETTE } from "../../../autograd/view/page/web/colors.js";
import {
  createElement,
  getElement,
  loadPayload,
  setChildren,
} from "../../../autograd/view/page/web/dom.js";
import { formatCount, formatNumber } from "../../../autograd/view/page/web/formatting.js";
import { createHeatMap } from "../../../autograd/view/page/web/heat_map.js";
import { Chart, createLegend, findRange } from "./charts.js";
import { plotPrediction } from "./prediction_plot.js";

const FRAME_MILLISECONDS = 180;
const MAX_LAYER_ROWS = 32;

const { snapshots, curves, plot } = await loadPayload();
const slider = getElement("slider");
const epochRange = [0, Math.max(snapshots.at(-1).epoch, 1)];
const gradientRange = findRange(
  snapshots.flatMap((x) => x.layers.map((layer) => layer.gradient[0])),
  true,
);
// One scale for all epochs, so that growing weights get darker.
const weightScales = snapshots[0].weights.map((_, index) =>
  Math.max(...snapshots.map(({ weights }) => findMaxMagnitude(weights[index].corner))),
);
let playbackTimer = null;

const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
const createCard = (id, title, ...children) =>
  createElement("section", { id, class: "card" }, createElement("h2", {}, title), ...children);

function plotOverEpochs(group, epoch) {
  const numbers = group.flatMap(({ values }) => [...values]);
  const [low, high] = findRange(numbers);
  const isLog = low > 0 && high > 20 * low;
  const chart = new Chart(epochRange, [low, high], { isLog, xLabel: "epoch" });
  const entries = group.map(({ name, epochs, values }, index) => {
    const color = PALETTE[index % PALETTE.length];
    chart.addLine(epochs, values, color);
    const point = epochs.indexOf(epoch);
    return [point < 0 ? name : `${name} ${formatNumber(values[point])}`, color];
  });
  chart.addMarker(epoch);
  return [chart.element, createLegend(entries)];
}

/** A bar for each layer, on one logarithmic scale for all epochs. */
function createGradientTable(layers) {
  const [low, high] = [Math.log10(gradientRange[0]) - 0.5, Math.log10(gradientRange[1])];
  const createRow = ({ name, gradient: [gradient], dead, saturated }) => {
    const width = gradient > 0 ? Math.min((Math.log10(gradient) - low) / (high - low), 1) : 0;
    const bar = createElement("div", { class: "bar", style: `width: ${100 * width}%` });
    const fraction = dead ?? saturated;
    const state = fraction ? `${formatPercent(fraction)} ${dead ? "dead" : "saturated"}` : "";
    return createElement(
      "tr",
      {},
      createElement("td", {}, name),
      createElement("td", { class: "bars" }, bar),
      createElement("td", {}, formatNumber(gradient, 2)),
      createElement("td", { class: fraction >= 0.5 && "alert" }, state),
    );
  };
  const hint =
    "The norm of the gradient at each layer, from input to output, on a logarithmic scale.";
  return [
    createElement("table", {}, layers.map(createRow)),
    createElement("p", { class: "hint" }, hint),
  ];
}

function createMatrixFigure(
  { name, shape, width, corner },
  { subtitle, describeCell, maxMagnitude },
) {
  const rows = Array.from({ length: corner.length / width }, (_, row) => [
    ...corner.subarray(row * width, (row + 1) * width),
  ]);
  const isCropped = corner.length < shape[0] * shape[1];
  const scale = maxMagnitude ?? findMaxMagnitude(corner);
  const heatMap = createHeatMap(rows, {
    label: name,
    caption: `${isCropped ? "top left of " : ""}${shape.join(" × ")}, up to ±${formatNumber(scale, 2)}`,
    describeCell: (row, column) =>
      `${describeCell(row, column)} = ${formatNumber(rows[row][column])}`,
    maxMagnitude: scale,
    maxPixels: 150,
  });
  return createElement("div", {}, createElement("h3", {}, name, subtitle), heatMap);
}

function createActivationFigure(layer) {
  const figure = createMatrixFigure(layer, {
    subtitle: createElement("small", {}, ` ${layer.activation}`),
    describeCell: (row, column) => `unit ${column} on example ${row + 1}`,
  });
  const createMark = (unit) => {
    const style = `left: ${(100 * unit) / layer.width}%; width: ${100 / layer.width}%`;
    return createElement("span", { class: "dead", style });
  };
  figure.querySelector("canvas").after(...layer.deadUnits.map(createMark));
  return figure;
}

function showSnapshot(index) {
  slider.value = index;
  const { epoch, problems, layers, weights, prediction } = snapshots[slider.valueAsNumber];
  getElement("epoch").textContent = `epoch ${epoch.toLocaleString("en")}`;
  slider.ariaValueText = `epoch ${epoch}`;
  const isLoss = ({ name }) => name === "loss" || name === "validation loss";
  const metrics = curves.filter((curve) => !isLoss(curve));
  setChildren(
    getElement("cards"),
    curves.length > 0 && createCard("loss", "Loss", plotOverEpochs(curves.filter(isLoss), epoch)),
    prediction && createCard("prediction", "Prediction", plotPrediction(plot, prediction)),
    layers.length > 0 && createCard("gradients", "Gradients", createGradientTable(layers)),
    metrics.length > 0 && createCard("metrics", "Metrics", plotOverEpochs(metrics, epoch)),
  );
  const notices = Object.values(problems).map((x) =>
    createElement("p", { class: "notice warning" }, x),
  );
  setChildren(getElement("problems"), notices);
  getElement("activation-section").hidden = !layers.length;
  getElement("sample-size").textContent = formatCount(layers[0]?.shape[0] ?? 0, "example");
  setChildren(
    getElement("activations"),
    layers.slice(0, MAX_LAYER_ROWS).map(createActivationFigure),
  );
  const createWeightFigure = (array, position) =>
    createMatrixFigure(array, {
      describeCell: (row, column) => (array.shape[0] > 1 ? `[${row}][${column}]` : `[${column}]`),
      maxMagnitude: weightScales[position],
    });
  setChildren(getElement("weights"), weights.map(createWeightFigure));
}

function setPlaying(isPlaying) {
  clearInterval(playbackTimer);
  playbackTimer = null;
  getElement("play").textContent = isPlaying ? "Pause" : "Play";
  if (!isPlaying) return;
  const isAtEnd = () => slider.valueAsNumber === snapshots.length - 1;
  if (isAtEnd()) showSnapshot(0);
  const advance = () => (isAtEnd() ? setPlaying(false) : showSnapshot(slider.valueAsNumber + 1));
  playbackTimer = setInterval(advance, FRAME_MILLISECONDS);
}

slider.max = snapshots.length - 1;
slider.oninput = () => showSnapshot(slider.valueAsNumber);
getElement("play").onclick = () => setPlaying(playbackTimer === null);
document.onkeydown = (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (step && event.target !== slider && !event.altKey) showSnapshot(slider.valueAsNumber + step);
};
showSnapshot(snapshots.length - 1);
