// A map with its controls, histogram and values, which all follow one selected element.

class HeatMap {
  /** `about` is as a ValueTable takes it. `aside` goes under the histogram. */
  constructor(map, about, aside) {
    Object.assign(this, { map, about, zoom: 0, spans: MapWindow.spansOf(map) });
    this.centre = this.selected = map.first ?? { row: 0, column: 0 };
    this.canvas = new MapCanvas(map);
    this.values = new ValueTable(map, about, (place) => this.#select(place));
    this.caption = el("p.caption");
    this.histogram = el("div");
    this.stage = el("div.stage", this.#toolbar(), this.canvas.node, this.caption);
    this.node = el(
      "div.heat-map",
      this.stage,
      this.values.node,
      el("aside", this.histogram, aside),
    );
    fill(
      this.canvas.node,
      {
        "aria-label": `Map of ${about.name}. Arrow keys move, and plus and minus zoom.`,
        onclick: (event) => this.#click(event),
        onmousemove: (event) => this.#describe(this.canvas.binUnder(event)),
        onmouseleave: () => this.#describe(),
        onkeydown: (event) => this.#press(event),
      },
      [],
    );
    keepDrawn(this.stage, () => {
      this.palette = paletteOf(map);
      put(this.histogram, histogramOf(map, this.palette));
      this.#draw();
    });
  }

  #toolbar() {
    const { map } = this;
    const deepest = this.spans.length - 1;
    const jump = (label, find) => button(label, () => this.#select(find(), deepest));
    this.zoomsOut = [
      button("Whole", () => this.#select(this.selected, 0)),
      button("−", () => this.#select(this.selected, this.zoom - 1), "Zoom out"),
    ];
    this.zoomsIn = button("+", () => this.#select(this.selected, this.zoom + 1), "Zoom in");
    const hint = `Go to ${map.isVector ? "index" : "row, column"}`;
    const input = el("input", {
      placeholder: hint,
      "aria-label": hint,
      spellcheck: "false",
      onchange: () => {
        const place = this.#parsePlace(input.value);
        input.setAttribute("aria-invalid", !place && input.value !== "");
        if (place) this.#select(place, deepest);
      },
    });
    const hasGrave = map.json.histogram.some(([level]) => map.isGrave(level));
    return el(
      "div.toolbar",
      deepest > 0 && el("div.group", this.zoomsOut, this.zoomsIn),
      map.json.histogram.length > 0 &&
        el(
          "div.group",
          (!map.showsValues || hasGrave) &&
            jump(map.showsValues ? "First not finite" : "First", () => map.first),
          !(map.showsValues && hasGrave) &&
            jump(map.showsValues ? "Largest" : "Worst", () => map.worst),
        ),
      map.json.count > 1 && input,
    );
  }

  #parsePlace(text) {
    const { map } = this;
    const [first, second] = text.match(/-?\d+/g)?.map(Number) ?? [];
    const [row, column] = map.isVector
      ? [(first - map.json.offset) / Math.abs(map.json.increment), 0]
      : [first, second];
    return (
      Number.isInteger(row) && row >= 0 && column >= 0 && map.covers(row, column) && { row, column }
    );
  }

  /** The map moves only if it zooms, or if the place is outside it. */
  #select(place, zoom) {
    if (zoom !== undefined || !this.canvas.frame.holds(place)) this.centre = place;
    this.zoom = clamp(zoom ?? this.zoom, 0, this.spans.length - 1);
    this.selected = place;
    this.#draw();
  }

  #click(event) {
    const bin = this.canvas.binUnder(event);
    if (bin === undefined) return;
    const { worst, vague } = this.canvas.bins[bin];
    const { row, column } = this.canvas.frame.regionOf(bin);
    if (event.shiftKey) {
      this.#select(this.selected, this.zoom - 1);
    } else if (this.zoom === this.spans.length - 1) {
      this.#select(worst ?? { row, column });
    } else {
      // Zooming into what was left out heads for the nearest value that the page holds.
      this.#select(
        (vague ? this.map.cellAt({ row, column })?.worst : worst) ?? { row, column },
        this.zoom + 1,
      );
    }
  }

  #press(event) {
    const { map, selected } = this;
    const { binRows, binColumns, across } = this.canvas.frame;
    const [dx, dy] =
      { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ??
      [];
    const zoom = { "+": 1, "=": 1, Enter: 1, "-": -1, Escape: -1 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || (dx === undefined && !zoom)) return;
    event.preventDefault();
    if (zoom) {
      this.#select(selected, this.zoom + zoom);
      return;
    }
    this.#select({
      row: clamp(selected.row + binRows * (map.isVector ? dx + dy * across : dy), 0, map.rows - 1),
      column: clamp(selected.column + binColumns * dx, 0, map.columns - 1),
    });
  }

  #draw() {
    const width = this.stage.clientWidth;
    const frames = this.spans.map(
      (span) => new MapWindow(this.map, span, this.centre, this.canvas.roomIn(width)),
    );
    // One height for every zoom keeps the page still under the pointer.
    const tallest = Math.max(...frames.map((frame) => frame.height));
    this.caption.style.marginBottom = `${tallest - frames[this.zoom].height}px`;
    this.canvas.draw(frames[this.zoom], this.palette, this.selected, width);
    this.values.draw(this.selected, this.palette);
    for (const each of this.zoomsOut) each.disabled = this.zoom === 0;
    this.zoomsIn.disabled = this.zoom === frames.length - 1;
    this.canvas.node.classList.toggle("zooms", !this.zoomsIn.disabled);
    this.#describe();
  }

  #regionText({ row, column, rows, columns }) {
    const { map } = this;
    const range = (first, last) => (first === last ? first : `${first}–${last}`);
    if (map.isVector) {
      return `${this.about.name}[${range(map.indexOf({ row }), map.indexOf({ row: row + rows - 1 }))}]`;
    }
    return (
      `Row${rows > 1 ? "s" : ""} ${range(row, row + rows - 1)}, ` +
      `column${columns > 1 ? "s" : ""} ${range(column, column + columns - 1)}`
    );
  }

  /** Says what a bin holds, or with none what the map shows. */
  #describe(bin) {
    const {
      map,
      canvas: { frame, bins },
    } = this;
    if (!frame) return;
    const isSingle = frame.binRows * frame.binColumns === 1;
    const extreme = map.showsValues ? "largest" : "worst";
    if (bin !== undefined) {
      const { worst, vague } = bins[bin];
      const level = worst?.level ?? 0;
      const what = `${isSingle || level === 0 ? "" : `the ${extreme} is `}${levelText(map, level)}`;
      put(
        this.caption,
        `${this.#regionText(frame.regionOf(bin))}: ${vague ? "left out of this page" : what}`,
      );
      return;
    }
    const size = map.isVector
      ? grouped(frame.binRows)
      : `${grouped(frame.binRows)} × ${grouped(frame.binColumns)}`;
    put(
      this.caption,
      `${this.#regionText(frame)}. `,
      !isSingle && `A cell shows the ${extreme} of ${size} elements. `,
      bins.some((each) => each.vague) && "Hatched values were left out. ",
      !this.zoomsIn.disabled && "Click to zoom in.",
    );
  }
}
