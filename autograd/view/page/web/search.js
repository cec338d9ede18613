// Search by name among calls, variables and the elements of arrays.

import { formatCount } from "./formatting.js";

const MAX_MATCHES = 12;

/** The elements that a query such as `embedding[3][0]` names, as `{ label, node }`. */
function findElements(program, query) {
  return program.payload.variables.flatMap(({ name, shape }, variable) => {
    const suffix = query.slice(name.length);
    if (!shape?.length || !query.startsWith(name) || !/^(\[\d+\])+$/.test(suffix)) return [];
    const node = program.elements[variable].find((x) => x >= 0 && program.getName(x) === query);
    return node === undefined ? [] : [{ label: query, detail: "value", node }];
  });
}

/** The best matches, each with a `label` and one of `call`, `variables` and `node`. */
export function findMatches(program, query) {
  const { steps, variables } = program.payload;
  const normalized = query.toLowerCase();
  const groupMatches = (items, getName) => {
    const matches = [...items.keys()].filter((x) => getName(x)?.toLowerCase().includes(normalized));
    return [...Map.groupBy(matches, getName)];
  };
  const calls = groupMatches(steps, (x) => program.getView(x) && steps[x].title).map(
    ([label, group]) => ({
      label,
      detail: formatCount(group.length, "call"),
      call: group[0],
    }),
  );
  const named = groupMatches(variables, (x) => variables[x].name).map(([label, group]) => {
    const nodes = group.flatMap((variable) => program.elements[variable]);
    const target = nodes.length === 1 ? { node: nodes[0] } : { variables: group };
    return { label, detail: formatCount(nodes.length, "value"), ...target };
  });
  const byLength = [...calls, ...named].sort((a, b) => a.label.length - b.label.length);
  return [...findElements(program, query).slice(0, 1), ...byLength].slice(0, MAX_MATCHES);
}
