// The colour and the name of each level of a map. The colours are the style sheet's.

function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** The colour at 0 <= share <= 1 along stops such as "#f0c040". */
function colourAlong(stops, share) {
  const position = clamp(share, 0, 1) * (stops.length - 1);
  const from = Math.min(Math.floor(position), stops.length - 2);
  const channels = [1, 3, 5].map((at) => {
    const [x, y] = [from, from + 1].map((stop) => parseInt(stops[stop].slice(at, at + 2), 16));
    return Math.round(x + (y - x) * (position - from));
  });
  return `rgb(${channels.join(" ")})`;
}

/** A colour for every level. An error's depends on its type alone, so that maps can be compared. */
function paletteOf(map) {
  const [same, tolerated, special] = ["same", "tolerated", "not-finite"].map(themeColour);
  const stops = themeColour(map.showsValues ? "magnitudes" : "errors").split(/\s+/);
  const finite = map.json.histogram
    .map(([level]) => level)
    .filter((level) => !map.isNotFinite(level));
  const [least, greatest] = [finite[0], finite.at(-1)];
  const octaves = clamp(greatest - least, 1, 8);
  return Array.from({ length: 256 }, (_, level) => {
    if (level === 0) return same;
    if (!map.showsValues && !map.isGrave(level)) return tolerated;
    if (map.isNotFinite(level)) return special;
    return colourAlong(
      stops,
      map.showsValues
        ? 1 - (greatest - level) / octaves || 0
        : (map.widthOf(level) - 1) / (map.type.width - 1),
    );
  });
}

/** A power of two, written out below `large`. */
function powerText(exponent, large = 14) {
  if (exponent >= -2 && exponent < large) return grouped(2 ** exponent);
  return `2${[...String(exponent)].map((digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit] ?? "⁻").join("")}`;
}

function ulpRangeText(width) {
  if (width === levels.widthIfNotFinite) return "NaN or infinity";
  if (width <= 1) return width === 0 ? "0 ULP (the sign of zero)" : "1 ULP";
  return `${powerText(width - 1)} to ${width < 14 ? grouped(2 ** width - 1) : powerText(width)} ULP`;
}

function levelText(map, level) {
  if (level === 0) return map.showsValues ? "zero" : "the same";
  if (!map.showsValues) {
    return ulpRangeText(map.widthOf(level)) + (map.isGrave(level) ? "" : ", within the tolerance");
  }
  if (map.isGrave(level)) return level === levels.nan ? "NaN" : "infinite";
  const [from, to] = [0, 1].map((step) => powerText(level - levels.one + step));
  if (level === 1) return `magnitude below ${to}`;
  return level === levels.infinity - 1 ? `magnitude from ${from}` : `magnitude ${from} to ${to}`;
}
