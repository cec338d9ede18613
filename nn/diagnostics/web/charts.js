// Axes and lines in SVG.

import { createElement, createSvgElement } from "../../../autograd/view/page/web/dom.js";
import { formatNumber } from "../../../autograd/view/page/web/formatting.js";

export const CHART = { width: 360, height: 240, left: 48, right: 340, top: 8, bottom: 212 };

/** The least and the largest finite number, never equal. With `isLog`, of the positive ones. */
export function findRange(numbers, isLog = false) {
  let [low, high] = [Infinity, -Infinity];
  for (const x of numbers) {
    if (Number.isFinite(x) && (x > 0 || !isLog))
      [low, high] = [Math.min(low, x), Math.max(high, x)];
  }
  if (low > high) return isLog ? [0.1, 1] : [0, 1];
  if (low === high) return isLog ? [low / 2, high * 2] : [low - 1, high + 1];
  return [low, high];
}

function findTicks([low, high], isLog) {
  if (isLog && high / low >= 20) {
    const [first, last] = [Math.ceil(Math.log10(low)), Math.floor(Math.log10(high))];
    const stride = Math.ceil((last - first + 1) / 6);
    const count = Math.floor((last - first) / stride) + 1;
    return Array.from({ length: count }, (_, index) => 10 ** (first + index * stride));
  }
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = [1, 2, 5, 10].map((x) => x * unit).find((x) => (high - low) / x <= 5.5);
  const [first, last] = [Math.ceil(low / step), Math.floor(high / step)];
  return Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);
}

/** A function from `range` to the pixels between `start` and `end`. */
function createScale(range, start, end, isLog) {
  const transform = isLog ? Math.log : (x) => x;
  const [low, high] = range.map(transform);
  return (x) => start + ((transform(x) - low) / (high - low)) * (end - start);
}

export class Chart {
  constructor(xRange, yRange, { isLog = false, xLabel = "", hasAxes = true } = {}) {
    const { width, height, left, right, top, bottom } = CHART;
    this.getX = createScale(xRange, hasAxes ? left : 10, right, false);
    this.getY = createScale(yRange, hasAxes ? bottom : height - 10, top, isLog);
    this.element = createSvgElement("svg", { viewBox: `0 0 ${width} ${height}`, class: "chart" });
    if (!hasAxes) return;
    for (const tick of findTicks(yRange, isLog)) {
      const y = this.getY(tick);
      this.add("line", { x1: left, x2: right, y1: y, y2: y, class: "grid" });
      this.add("text", { x: left - 4, y: y + 3, "text-anchor": "end" }, formatNumber(tick, 3));
    }
    for (const tick of findTicks(xRange, false)) {
      if (xLabel === "epoch" && !Number.isInteger(tick)) continue;
      const position = { x: this.getX(tick), y: bottom + 13, "text-anchor": "middle" };
      this.add("text", position, formatNumber(tick, 3));
    }
    this.add("text", { x: (left + right) / 2, y: height - 2, "text-anchor": "middle" }, xLabel);
  }

  add(tag, attributes, ...children) {
    return this.element.appendChild(createSvgElement(tag, attributes, ...children));
  }

  /** A line through the points. It has a gap where a point is not finite or off the chart. */
  addLine(xs, ys, color) {
    let [path, command] = ["", "M"];
    xs.forEach((x, index) => {
      const y = this.getY(ys[index]);
      const isVisible = y >= CHART.top - 1 && y <= CHART.bottom + 1;
      if (isVisible) path += `${command}${this.getX(x).toFixed(1)} ${y.toFixed(1)}h0`;
      command = isVisible ? "L" : "M";
    });
    this.add("path", { d: path, stroke: color, class: "line" });
  }

  addMarker(x) {
    const position = this.getX(x);
    this.add("line", {
      x1: position,
      x2: position,
      y1: CHART.top,
      y2: CHART.bottom,
      class: "marker",
    });
  }
}

/** `entries` are `[text, color]`. */
export function createLegend(entries) {
  const createEntry = ([text, color]) =>
    createElement("span", {}, createElement("i", { style: `background: ${color}` }), text);
  return createElement("p", { class: "legend" }, entries.map(createEntry));
}
