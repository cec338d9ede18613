// The forward function of each op in core/ops.py, one line each. The tests compare them with
// Python's. Their partial derivatives are not written here: partials.py derives them from that table.

const hasSignBit = (x) => x < 0 || Object.is(x, -0);
const isNonzero = (x) => x !== 0; // as Python's bool(x), which is true for NaN
const addAll = (terms) => terms.reduce((total, term) => total + term, 0);
const sigmoid = (x) => (x < 0 ? Math.exp(x) : 1) / (1 + Math.exp(-Math.abs(x)));

function roundHalfEven(x) {
  const rounded = Math.round(x);
  return Math.abs(x % 1) === 0.5 && rounded % 2 ? rounded - 1 : rounded;
}

function floorModulo(a, b) {
  const remainder = a % b;
  return remainder && remainder < 0 !== b < 0 ? remainder + b : remainder;
}

function floorDivide(a, b) {
  if (b === 0) return a / b;
  const remainder = a % b;
  return Math.round((a - remainder) / b) - (remainder && remainder < 0 !== b < 0 ? 1 : 0);
}

/** The Maclaurin series of erf(x)·exp(x²), whose terms have one sign. For |x| ≤ 1. */
function erfSeries(x) {
  let [term, total] = [x, x];
  for (let n = 1; n < 25; n++) {
    term *= (2 * x * x) / (2 * n + 1);
    total += term;
  }
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * total;
}

/** Laplace's continued fraction for x > 1. */
function erfc(x) {
  if (!(Math.abs(x) > 1)) return 1 - erfSeries(x);
  if (x < 0) return 2 - erfc(-x);
  let denominator = x;
  for (let n = 250; n > 0; n--) denominator = x + n / 2 / denominator;
  return Math.exp(-x * x) / (Math.sqrt(Math.PI) * denominator);
}

function dot(operands) {
  const length = operands.length >> 1;
  const total = addAll(operands.slice(0, length).map((x, index) => x * operands[length + index]));
  return operands.length % 2 ? total + operands.at(-1) : total;
}

// Each takes the array of its operands. `undefined` means that Python would raise an error.
export const OPS = {
  add: ([a, b]) => a + b,
  subtract: ([a, b]) => a - b,
  multiply: ([a, b]) => a * b,
  divide: ([a, b]) => a / b,
  power: ([a, b]) => (a === 1 || (a === -1 && Math.abs(b) === Infinity) ? 1 : a ** b),
  negative: ([x]) => -x,
  abs: ([x]) => Math.abs(x),
  copysign: ([a, b]) => (hasSignBit(b) ? -Math.abs(a) : Math.abs(a)),
  hypot: ([a, b]) => Math.hypot(a, b),
  sqrt: ([x]) => Math.sqrt(x),
  cbrt: ([x]) => Math.cbrt(x),
  sign: ([x]) => Math.sign(x) + 0,
  floor: ([x]) => Math.floor(x),
  ceil: ([x]) => Math.ceil(x),
  trunc: ([x]) => Math.trunc(x),
  rint: ([x]) => roundHalfEven(x),
  floor_divide: ([a, b]) => floorDivide(a, b),
  mod: ([a, b]) => floorModulo(a, b),
  fmod: ([a, b]) => a % b,
  exp: ([x]) => Math.exp(x),
  expm1: ([x]) => Math.expm1(x),
  log: ([x]) => Math.log(x),
  log2: ([x]) => Math.log2(x),
  log10: ([x]) => Math.log10(x),
  log1p: ([x]) => Math.log1p(x),
  erf: ([x]) => (Math.abs(x) > 1 ? Math.sign(x) * (1 - erfc(Math.abs(x))) : erfSeries(x)),
  erfc: ([x]) => erfc(x),
  sin: ([x]) => Math.sin(x),
  cos: ([x]) => Math.cos(x),
  tan: ([x]) => Math.tan(x),
  asin: ([x]) => Math.asin(x),
  acos: ([x]) => Math.acos(x),
  atan: ([x]) => Math.atan(x),
  atan2: ([y, x]) => Math.atan2(y, x),
  sinh: ([x]) => Math.sinh(x),
  cosh: ([x]) => Math.cosh(x),
  tanh: ([x]) => Math.tanh(x),
  asinh: ([x]) => Math.asinh(x),
  acosh: ([x]) => Math.acosh(x),
  atanh: ([x]) => Math.atanh(x),
  sigmoid: ([x]) => sigmoid(x),
  softplus: ([x]) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x))),
  silu: ([x]) => (x === -Infinity ? -0 : x * sigmoid(x)),
  gelu: ([x]) => (x === -Infinity ? -0 : 0.5 * x * erfc(-x * Math.SQRT1_2)),
  relu: ([x]) => Math.max(x, 0),
  leaky_relu: ([x, slope]) => (x > 0 ? x : slope * x),
  elu: ([x, alpha]) => (x < 0 ? alpha * Math.expm1(x) : x),
  where: ([condition, a, b]) => (isNonzero(condition) ? a : b),
  clip: ([x, low, high]) => Math.min(Math.max(x, low), high),
  less: ([a, b]) => a < b,
  less_equal: ([a, b]) => a <= b,
  equal: ([a, b]) => a === b,
  logical_and: ([a, b]) => isNonzero(a) && isNonzero(b),
  logical_or: ([a, b]) => isNonzero(a) || isNonzero(b),
  logical_not: ([x]) => x === 0,
  isnan: ([x]) => Number.isNaN(x),
  isinf: ([x]) => Math.abs(x) === Infinity,
  isfinite: ([x]) => Number.isFinite(x),
  sum: (terms) => addAll(terms),
  dot: (operands) => dot(operands),
  maximum: (candidates) => candidates.reduce((a, b) => Math.max(a, b)),
  minimum: (candidates) => candidates.reduce((a, b) => Math.min(a, b)),
  take: ([index, ...entries]) => entries[index],
  identity: ([x]) => x,
  detach: ([x]) => x,
  chain: ([a, b]) => (isNonzero(a) && isNonzero(b) ? a * b : 0),
  abs_partial: ([x]) => Math.sign(x) + 0,
  divide_no_nan: ([a, b]) => (isNonzero(b) ? a / b : 0),
  mark_indeterminate: ([term, factor, isSingular]) =>
    isNonzero(isSingular) && factor === 0 ? Number.NaN : term,
  attach_partial: ([y]) => y,
};
