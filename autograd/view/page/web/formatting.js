// Numbers and formulas as text, in the notation of formatting.py.

const MAX_LISTED_OPERANDS = 6;

/** Four significant digits. `null` stands for a number that is unknown or not computed yet. */
export function formatNumber(x, digits = 4) {
  if (x === null) return "?";
  if (Number.isNaN(x)) return "nan";
  if (!Number.isFinite(x)) return x > 0 ? "inf" : "-inf";
  const magnitude = Math.abs(x);
  if (magnitude > 9999 && magnitude < 1e7 && digits <= 4) return x.toFixed(0);
  const rounded = Number(x.toPrecision(digits));
  return x && (magnitude < 1e-4 || magnitude >= 1e7) ? rounded.toExponential() : String(rounded);
}

export const formatFactor = (x) => (x < 0 ? `(${formatNumber(x)})` : formatNumber(x));

export const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** An op applied to numbers, such as `2 × (-3)` or `log(0)`. */
export function formatFormula(op, operands) {
  if (op.isInfix) return operands.map(formatFactor).join(` ${op.symbol} `);
  if (op.name === "dot" && operands.length > 1) {
    const length = operands.length >> 1;
    const terms = operands
      .slice(0, Math.min(length, 3))
      .map((x, index) => `${formatFactor(x)} × ${formatFactor(operands[length + index])}`);
    if (length > 3) terms.push(`… ${length - 3} more`);
    if (operands.length % 2) terms.push(formatFactor(operands.at(-1)));
    return terms.join(" + ");
  }
  const listed = operands.slice(0, MAX_LISTED_OPERANDS).map((x) => formatNumber(x));
  if (operands.length > listed.length) listed.push(`… ${operands.length - listed.length} more`);
  return `${op.name}(${listed.join(", ")})`;
}
