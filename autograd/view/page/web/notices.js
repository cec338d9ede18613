// The banners above the diagram: edits, numbers that the page cannot know, infinities and NaNs.

import { createElement, createLink } from "./dom.js";
import { formatCount, formatFormula, formatNumber } from "./formatting.js";

const formatSite = (site) =>
  site ? ` at line ${site.line}${site.text ? `: ${site.text}` : ""}` : "";
const createNotice = (kind, ...children) =>
  createElement("p", { class: `notice ${kind}` }, ...children);

function describeObstacle({ computation, payload }, { reason, node, site }) {
  const getOperands = () => computation.getInputs(node).map((input) => computation.data[input]);
  const describe = {
    branch: () => "The edit changes a branch that Python took",
    undecided: () => "The edit may change a branch that Python took",
    untracked: () =>
      "The page cannot follow a number that left the graph by .data, .grad or detach()",
    indeterminate: () => "The page cannot resolve a product 0 × inf in the chain rule",
    opaque: () => `The page cannot compute the op ${computation.getOp(node).name}`,
    domain: () => `Python would raise for ${formatFormula(computation.getOp(node), getOperands())}`,
  };
  return describe[reason]() + formatSite(payload.sites[site]);
}

function createNonFiniteNotice(explorer) {
  const { program } = explorer;
  const { computation, payload } = program;
  const createOriginLink = (node) => createLink("Go to it", () => explorer.showNode(node));
  const origin = computation.findNonFiniteOrigin(payload.results);
  if (origin !== null) {
    const cause = computation.isLeaf(origin)
      ? `${program.getName(origin)} is`
      : `${program.getFormula(origin)} gave`;
    const message = `The result is not finite: ${cause} ${formatNumber(computation.data[origin])}. `;
    return createNotice("error", message, createOriginLink(origin));
  }
  const leaves = program.elements.flat().filter((node) => computation.isLeaf(node));
  const node = computation.findNonFiniteGradientOrigin(leaves);
  if (node === null) return null;
  const subject = computation.isLeaf(node) ? program.getName(node) : program.getFormula(node);
  return createNotice(
    "error",
    `A gradient stops being finite at ${subject}. `,
    createOriginLink(node),
  );
}

export function createNotices(explorer) {
  const { program } = explorer;
  const { data, edits, isUnknown, obstacle } = program.computation;
  const [result, ...otherResults] = program.payload.results;
  const change =
    !otherResults.length &&
    `${program.getName(result)}: ${formatNumber(program.payload.data[result])} → ` +
      `${formatNumber(isUnknown[result] ? null : data[result])}. `;
  return [
    edits.size > 0 &&
      createNotice(
        "edit",
        `${formatCount(edits.size, "edit")}. `,
        change,
        createLink("Reset", () => explorer.resetEdits()),
      ),
    obstacle &&
      createNotice(
        "warning",
        describeObstacle(program, obstacle),
        createElement("br"),
        "The numbers that depend on it are shown as ?. Run the program again to see them.",
      ),
    !program.cursor && createNonFiniteNotice(explorer),
  ];
}
