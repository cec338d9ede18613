// The palette and the diverging scale of style.py.

// biome-ignore format: one line reads better
export const PALETTE = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555"];

export const parseColor = (color) =>
  [1, 3, 5].map((k) => Number.parseInt(color.slice(k, k + 2), 16));

const [POSITIVE, NEGATIVE, , NOT_FINITE] = PALETTE.map(parseColor);
const UNKNOWN = parseColor("#d9dde2");

/** The RGB channels of `fraction` of a color, mixed with white. */
export const mixWithWhite = (channels, fraction) => channels.map((x) => 255 + fraction * (x - 255));

export const formatColor = (channels) => `rgb(${channels.map(Math.round).join(" ")})`;

export function findMaxMagnitude(numbers) {
  let maximum = 0;
  for (const x of numbers) if (Number.isFinite(x)) maximum = Math.max(maximum, Math.abs(x));
  return maximum;
}

/** The RGB channels for `x`: blue above 0, orange below, pink if not finite, gray if `null`. */
export function getSignedColor(x, maxMagnitude, maxFraction = 1) {
  if (x === null) return UNKNOWN;
  if (!Number.isFinite(x)) return mixWithWhite(NOT_FINITE, maxFraction);
  const intensity = maxMagnitude && Math.sqrt(Math.min(Math.abs(x) / maxMagnitude, 1));
  return mixWithWhite(x > 0 ? POSITIVE : NEGATIVE, maxFraction * intensity);
}
