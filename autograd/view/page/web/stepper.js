// The forward and the backward pass through one call, a box at a time.

import { multiplyGradient } from "./computation.js";
import { formatCount, formatFactor, formatNumber } from "./formatting.js";

const MAX_LINES = 6;

/** The ranges of consecutive nodes that share a box, in the order in which they ran. */
function findRanges(program, call) {
  const { stepIndices, steps } = program.payload;
  const { boxes } = program.getView(call);
  const boxOfStep = new Map(
    boxes.flatMap((box, index) => (box.steps ?? []).map((x) => [x, index])),
  );
  const ranges = [];
  for (let node = steps[call].start; node < steps[call].end; node++) {
    let step = stepIndices[node];
    while (step >= 0 && !boxOfStep.has(step)) step = steps[step].parent;
    if (step >= 0 && ranges.at(-1)?.step === step) ranges.at(-1).end = node + 1;
    else {
      const box = boxOfStep.get(step) ?? boxes.findIndex((candidate) => candidate.node === node);
      if (box >= 0) ranges.push({ box, step, start: node, end: node + 1 });
    }
  }
  return ranges;
}

/** The frames of the animation: the inputs, each range, the seed, and each range in reverse. */
export function createTimeline(program, call) {
  const ranges = findRanges(program, call);
  const { start, end } = program.payload.steps[call];
  return [
    { phase: "forward", start, end: start },
    ...ranges.map((range) => ({ phase: "forward", ...range })),
    { phase: "backward", start: end, end },
    ...ranges.toReversed().map((range) => ({ phase: "backward", ...range })),
  ];
}

/** What `Program.cursor` holds after `frame`. */
export function createCursor({ computation }, { phase, start, end }) {
  if (phase === "forward") return { computedEnd: end, focusEnd: end, gradients: null };
  const gradients = computation.gradients && computation.backpropagate(start);
  return { computedEnd: computation.nodeCount, focusEnd: end, gradients };
}

function* describeForward(program, { start, end }) {
  for (let node = start; node < end; node++) {
    const data = formatNumber(program.getData(node));
    yield `${program.getName(node)} = ${program.getFormula(node)} = ${data}`;
  }
}

function* describeBackward(program, { start, end }) {
  for (let node = end - 1; node >= start; node--) {
    const [gradient, partials] = [program.getGradient(node), program.getPartials(node)];
    for (const [index, input] of program.computation.getInputs(node).entries()) {
      if (program.computation.isConstant(input)) continue;
      const product = gradient === null ? null : multiplyGradient(gradient, partials[index]);
      const factors = `${formatFactor(gradient)} × ${formatFactor(partials[index])}`;
      yield `${program.getName(input)}.grad += ${factors} = ${formatNumber(product)}`;
    }
  }
}

function takeLines(generator) {
  const lines = [];
  for (const line of generator) {
    if (lines.length === MAX_LINES) return [...lines.slice(0, -1), "… and so on"];
    lines.push(line);
  }
  return lines;
}

function describeStart(program, call, phase) {
  const { results, steps, resultNodeCount } = program.payload;
  if (phase === "forward") {
    const nodes = program.getView(call).boxes.filter((box) => box.kind === "input");
    const describeInput = ({ node, title }) =>
      node === undefined
        ? title
        : `${program.getName(node)} = ${formatNumber(program.getData(node))}`;
    return { heading: "Start from the inputs", lines: takeLines(nodes.map(describeInput)) };
  }
  if (steps[call].end < resultNodeCount) {
    return {
      heading: "Start from the gradients that the rest of the program passed back",
      lines: [],
    };
  }
  const lines = takeLines(results.map((node) => `${program.getName(node)}.grad = 1`));
  return { heading: "Start from the result's gradient", lines };
}

/** The heading and the arithmetic of a frame. `program.cursor` must be at that frame. */
export function describeFrame(program, call, frame) {
  if (frame.box === undefined) return describeStart(program, call, frame.phase);
  const { node, steps } = program.getView(call).boxes[frame.box];
  let subject =
    node === undefined ? program.payload.steps[frame.step].title : program.getName(node);
  if (steps?.length > 1) subject += `, ${steps.indexOf(frame.step) + 1} of ${steps.length}`;
  if (steps) subject += ` (${formatCount(frame.end - frame.start, "op")})`;
  if (frame.phase === "forward") {
    return { heading: `Compute ${subject}`, lines: takeLines(describeForward(program, frame)) };
  }
  const heading = `Back through ${subject}: each input gains gradient × local derivative`;
  return { heading, lines: takeLines(describeBackward(program, frame)) };
}
