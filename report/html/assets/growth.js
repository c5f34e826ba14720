// The error's growth from launch to launch, over a strip of their verdicts.

const errorMeasures = [
  { title: "Absolute error", key: "absolute" },
  { title: "ULPs", key: "ulp" },
  { title: "Elements", key: "count" },
];
const toneOrder = ["plain", "good", "caution", "bad"];

/** The least of 1, 2, 5, 10, 20, … that is at least `value`, and that `unit` divides. */
function roundNumberFrom(value, unit = 1) {
  for (let power = 1; ; power *= 10) {
    const round = [power, 2 * power, 5 * power].find((each) => each >= value && each % unit === 0);
    if (round) return round;
  }
}

class GrowthChart {
  constructor(launches, choose) {
    Object.assign(this, { launches, choose, measure: errorMeasures[0] });
    this.hasErrors = launches.some((launch) => launch.count);
    this.node = el("div.growth");
    this.controls =
      this.hasErrors &&
      switcher(
        errorMeasures.map((each) => each.title),
        (place) => {
          this.measure = errorMeasures[place];
          this.#draw();
        },
      );
    keepDrawn(this.node, () => this.#draw());
  }

  mark(launch) {
    this.marked = launch;
    if (this.node.clientWidth !== 0) this.#draw();
  }

  /** Undefined for a launch whose outputs were not compared, which is not an error of zero. */
  #errorOf(launch) {
    if (launch.count)
      return launch[this.measure.key] === "inf" ? Infinity : launch[this.measure.key];
    return ["same", "same-in-views", "inputs-differ"].includes(launch.verdict) ? 0 : undefined;
  }

  /** Neighbours share a column if there are too many, and the worst of them stands for it. */
  #columns(most) {
    const size = roundNumberFrom(this.launches.length / most);
    const rank = (launch) => toneOrder.indexOf(launch.tone);
    return Array.from({ length: Math.ceil(this.launches.length / size) }, (_, i) => {
      const launches = this.launches.slice(i * size, (i + 1) * size);
      const errors = launches
        .map((launch) => this.#errorOf(launch))
        .filter((error) => error !== undefined);
      const worst = launches.reduce((x, y) => (rank(y) > rank(x) ? y : x));
      return { launches, worst, error: errors.length > 0 ? Math.max(...errors) : undefined };
    });
  }

  /** A logarithmic axis between `top` and `bottom`, with places of their own for 0 and infinity. */
  #scale(columns, top, bottom) {
    const logs = columns.map(({ error }) => Math.log10(error)).filter(Number.isFinite);
    const least = logs.length > 0 ? Math.floor(Math.min(...logs)) : 0;
    const every = Math.max(Math.ceil((Math.max(...logs, least) - least) / 4), 1);
    const steps = Math.max(Math.ceil((Math.max(...logs, least) - least) / every), 1);
    const hasInfinity = columns.some(({ error }) => error === Infinity);
    const [high, low] = [top + (hasInfinity ? 20 : 0), bottom - 20];
    const y = (error) => {
      if (error === 0 || error === Infinity) return error === 0 ? bottom : top;
      return low - ((Math.log10(error) - least) / (every * steps)) * (low - high);
    };
    const powers =
      logs.length > 0 ? Array.from({ length: steps + 1 }, (_, i) => 10 ** (least + i * every)) : [];
    return {
      y,
      ticks: [
        0,
        ...powers.filter((power) => power > 0 && power < Infinity),
        ...(hasInfinity ? [Infinity] : []),
      ],
    };
  }

  #plot(columns, x, left, width, bottom) {
    const { y, ticks } = this.#scale(columns, 10, bottom);
    const isDrawn = (i) => columns[i]?.error !== undefined;
    const path = columns.map(({ error }, i) =>
      isDrawn(i) ? `${isDrawn(i - 1) ? "L" : "M"}${x(i)} ${y(error)}` : "",
    );
    return [
      ticks.map((tick) => [
        svg("line", { class: "rule", x1: left, x2: width, y1: y(tick), y2: y(tick) }),
        svg(
          "text",
          { x: left - 8, y: y(tick) + 4, "text-anchor": "end" },
          tick === Infinity ? "NaN, ∞" : brief(tick, 1),
        ),
      ]),
      svg("path", { class: "curve", d: path.join("") }),
      columns.map(
        ({ error, worst }, i) =>
          isDrawn(i) &&
          svg("circle", {
            class: worst.tone,
            cx: x(i),
            cy: y(error),
            r: columns.length > 80 ? 1.5 : 4,
          }),
      ),
    ];
  }

  #draw() {
    const width = this.node.clientWidth;
    const [left, strip] = this.hasErrors ? [56, 142] : [0, 4];
    const columns = this.#columns(Math.max((width - left) / 3, 1));
    const step = (width - left) / columns.length;
    const x = (i) => left + (i + 0.5) * step;
    const size = columns[0].launches.length;
    const labelEvery = roundNumberFrom((56 / Math.max(step, 1)) * size, size) / size;
    const gap = step >= 8 ? 2 : 0;
    put(
      this.node,
      svg(
        "svg",
        { width, height: strip + 28, role: "img", "aria-label": "The launches in order" },
        columns.map(
          ({ launches }, i) =>
            launches.includes(this.marked) &&
            svg("rect", {
              class: "marked",
              x: x(i) - step / 2,
              y: 0,
              width: step,
              height: strip + 12,
              rx: 3,
            }),
        ),
        this.hasErrors && this.#plot(columns, x, left, width, strip - 12),
        columns.map(({ worst, launches }, i) => [
          svg("rect", {
            class: `strip ${worst.tone}`,
            x: x(i) - (step - gap) / 2,
            y: strip,
            width: step - gap,
            height: 8,
          }),
          i % labelEvery === 0 &&
            x(i) < width - 16 &&
            svg("text", { x: x(i), y: strip + 24, "text-anchor": "middle" }, launches[0].number),
          svg(
            "rect",
            {
              class: "target",
              x: x(i) - step / 2,
              y: 0,
              width: step,
              height: strip + 28,
              onclick: () => this.choose(worst),
            },
            svg("title", {}, `launch ${worst.number} (${worst.kernel}): ${worst.verdict}`),
          ),
        ]),
      ),
    );
  }
}
