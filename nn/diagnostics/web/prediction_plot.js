// The model's predictions beside the data: a curve, a surface, or the nodes of a graph.

import {
  formatColor,
  getSignedColor,
  mixWithWhite,
  PALETTE,
  parseColor,
} from "../../../autograd/view/page/web/colors.js";
import { createElement, createSvgElement } from "../../../autograd/view/page/web/dom.js";
import { formatNumber } from "../../../autograd/view/page/web/formatting.js";
import { paintMatrix } from "../../../autograd/view/page/web/heat_map.js";
import { CHART, Chart, createLegend, findRange } from "./charts.js";

const getClassColor = (index) => PALETTE[index % PALETTE.length];

/** The colors of classes or of numbers, and their legend. A small margin makes a class paler. */
function createColoring({ classNames, targets }) {
  if (classNames) {
    const getColor = (index, margin, maxFraction) =>
      Number.isNaN(index)
        ? getSignedColor(null)
        : mixWithWhite(
            parseColor(getClassColor(index)),
            maxFraction * (0.3 + 0.7 * Math.tanh(margin)),
          );
    const entries = classNames
      .slice(0, PALETTE.length)
      .map((x, index) => [x, getClassColor(index)]);
    return { getColor, legend: createLegend(entries) };
  }
  const [low, high] = findRange(targets);
  const [center, radius] = [(low + high) / 2, (high - low) / 2];
  const getColor = (x, _, maxFraction) => getSignedColor(x - center, radius, maxFraction);
  const entries = [low, center, high].map((x) => [
    formatNumber(x, 3),
    formatColor(getColor(x, 0, 1)),
  ]);
  return { getColor, legend: createLegend(entries) };
}

function plotCurves({ ranges: [range], points, targets }, { curves }) {
  const [low, high] = findRange(targets.flatMap((column) => [...column]));
  const margin = 0.25 * (high - low);
  const chart = new Chart(range, [low - margin, high + margin], { xLabel: "input" });
  targets.forEach((column, output) => {
    points.forEach((x, index) => {
      const center = { cx: chart.getX(x), cy: chart.getY(column[index]) };
      chart.add("circle", { ...center, r: 2, fill: getClassColor(output), opacity: 0.4 });
    });
  });
  curves.forEach((curve, output) => {
    const getInput = (_, index) =>
      range[0] + ((index + 0.5) / curve.length) * (range[1] - range[0]);
    chart.addLine(
      Array.from(curve, getInput),
      curve,
      curves.length > 1 ? getClassColor(output) : "#1f2933",
    );
  });
  return [
    chart.element,
    createElement("p", { class: "hint" }, "Dots are targets, and a line is an output."),
  ];
}

function plotSurface(plot, { values, margins }) {
  const { getColor, legend } = createColoring(plot);
  const size = Math.sqrt(values.length);
  const rows = Array.from({ length: size }, (_, row) =>
    Array.from({ length: size }, (_, column) => (size - 1 - row) * size + column),
  );
  const canvas = paintMatrix(rows, (index) => getColor(values[index], margins?.[index], 0.6));
  const chart = new Chart(...plot.ranges, { xLabel: "first input" });
  const { left, right, top, bottom } = CHART;
  const bounds = { x: left, y: top, width: right - left, height: bottom - top };
  chart.add("image", { ...bounds, href: canvas.toDataURL(), preserveAspectRatio: "none" });
  plot.targets.forEach((target, index) => {
    const center = {
      cx: chart.getX(plot.points[2 * index]),
      cy: chart.getY(plot.points[2 * index + 1]),
    };
    const fill = formatColor(getColor(target, Infinity, 1));
    chart.add("circle", { ...center, r: 2.8, fill, stroke: "white", "stroke-width": 0.7 });
  });
  const hint = "The background is the prediction, and the dots are the targets.";
  return [chart.element, legend, createElement("p", { class: "hint" }, hint)];
}

function plotGraph(plot, { values, margins }) {
  const { getColor, legend } = createColoring(plot);
  const { xs, ys, edges, names, targets } = plot;
  const chart = new Chart(findRange(xs), findRange(ys), { hasAxes: false });
  const formatPoint = (node) =>
    `${chart.getX(xs[node]).toFixed(1)} ${chart.getY(ys[node]).toFixed(1)}`;
  const path = Array.from(edges, (node, index) => (index % 2 ? "L" : "M") + formatPoint(node)).join(
    "",
  );
  const radius = Math.max(1.2, Math.min(6.5, 42 / Math.sqrt(names.length)));
  chart.add("path", { d: path, stroke: "#cbd2d9", "stroke-width": radius / 9, fill: "none" });
  const describe = (x) => plot.classNames?.[x] ?? formatNumber(x);
  names.forEach((name, node) => {
    const hasTarget = !Number.isNaN(targets[node]);
    const style = {
      fill: formatColor(getColor(values[node], margins?.[node], 1)),
      stroke: hasTarget
        ? formatColor(getColor(targets[node], Infinity, 1).map((x) => 0.7 * x))
        : "white",
      "stroke-width": radius * (hasTarget ? 0.4 : 0.1),
    };
    const target = hasTarget ? `, target ${describe(targets[node])}` : "";
    const title = createSvgElement("title", {}, `${name}: ${describe(values[node])}${target}`);
    chart.add(
      "circle",
      { cx: chart.getX(xs[node]), cy: chart.getY(ys[node]), r: radius, ...style },
      title,
    );
  });
  const hint = "A node's fill is its prediction, and its ring is its target.";
  return [chart.element, legend, createElement("p", { class: "hint" }, hint)];
}

export function plotPrediction(plot, prediction) {
  return { curve: plotCurves, surface: plotSurface, graph: plotGraph }[plot.kind](plot, prediction);
}
