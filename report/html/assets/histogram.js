// The histogram of a map's levels, over every element. Its colours make it the map's legend too.

/** Bars in order, each with a `label` for the axis, a `text`, and its [level, count] `parts`. */
function histogramBars(map) {
  const finite = map.json.histogram.filter(([level]) => !map.isNotFinite(level));
  if (finite.length === 0) return [];
  const stepOf = (level) => (map.showsValues ? level - levels.one : map.widthOf(level));
  const steps = finite.map(([level]) => stepOf(level));
  const last =
    map.showsValues && map.type.format
      ? Math.max(...steps)
      : Math.max(...steps, map.showsValues ? 7 : 8);
  const least = map.type.format ? clamp(Math.min(...steps), last - 47, last - 7) : 0;
  const first = map.showsValues ? least : Math.min(...steps, 1);
  return Array.from({ length: last - first + 1 }, (_, i) => {
    const step = first + i;
    // The first bar takes a long tail of tiny values.
    const parts = finite.filter(([level]) => Math.max(stepOf(level), first) === step);
    if (!map.showsValues) {
      return { parts, label: step === 0 ? "0" : powerText(step - 1, 10), text: ulpRangeText(step) };
    }
    const hasTail = parts.some(([level]) => stepOf(level) < first);
    const text = hasTail
      ? `magnitude below ${powerText(step + 1)}`
      : levelText(map, step + levels.one);
    return { parts, label: hasTail ? "less" : powerText(step, 10), text };
  });
}

const totalOf = (parts) => parts.reduce((sum, [, count]) => sum + count, 0);

function histogramChart(bars, palette) {
  const tallest = Math.max(...bars.map((bar) => totalOf(bar.parts)));
  const labelEvery = powerOfTwoFrom(bars.length / 8);
  return el(
    "div.histogram",
    el("div.peak", grouped(tallest)),
    el(
      "div.bars",
      bars.map((bar, i) => {
        const total = totalOf(bar.parts);
        return el(
          "div.bar",
          { title: `${bar.text}: ${counted(total, "element")}`, "data-count": total },
          bar.parts.map(([level, count]) =>
            el("i", {
              style: { height: `${(100 * count) / tallest}%`, background: palette[level] },
            }),
          ),
          i % labelEvery === 0 && i + labelEvery / 2 <= bars.length && el("span", bar.label),
        );
      }),
    ),
  );
}

function histogramLegend(map, palette) {
  const { histogram, count } = map.json;
  const among = (test) => histogram.filter(([level]) => test(level));
  const finite = (level) => !map.isNotFinite(level);
  const kinds = map.showsValues
    ? [
        ["finite, not zero", among(finite)],
        ["infinite", among((level) => level === levels.infinity)],
        ["NaN", among((level) => level === levels.nan)],
      ]
    : [
        ["within the tolerance", among((level) => !map.isGrave(level))],
        ["different", among((level) => map.isGrave(level) && finite(level))],
        ["NaN or infinity on a side", among((level) => map.isGrave(level) && !finite(level))],
      ];
  kinds.unshift([map.showsValues ? "zero" : "the same", [[0, count - totalOf(histogram)]]]);
  return el(
    "ul.legend",
    kinds
      .filter(([, parts]) => totalOf(parts) > 0)
      .map(([name, parts]) => {
        const colours = [parts[0], ...parts].map(([level]) => palette[level]);
        return el(
          "li",
          el("i", { style: { background: `linear-gradient(90deg, ${colours.join(", ")})` } }),
          name,
          el("b", grouped(totalOf(parts))),
        );
      }),
  );
}

function histogramOf(map, palette) {
  const bars = histogramBars(map);
  const title = map.type.format ? "Elements by error in ULPs" : "Elements by distance";
  return [
    el("h4", map.showsValues ? "Elements by magnitude" : title),
    bars.length > 0 && histogramChart(bars, palette),
    histogramLegend(map, palette),
  ];
}
