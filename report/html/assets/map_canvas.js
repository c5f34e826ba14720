// Paints a window of a map, and finds the bin under the pointer.

class MapCanvas {
  constructor(map) {
    this.map = map;
    this.node = el("canvas", { tabindex: 0, role: "application" });
    const greatestLabel = map.isVector ? map.indexOf({ row: map.rows - 1 }) : map.rows - 1;
    /** Room for the labels of the axes. */
    this.left = 10 + 7 * String(greatestLabel).length;
    this.top = 20;
  }

  /** The room for bins, in a canvas of that width. A ring around one may stand out of it. */
  roomIn(width) {
    return width - this.left - 8;
  }

  draw(frame, palette, selected, width) {
    this.frame = frame;
    this.bins = frame.fillBins();
    this.scale = devicePixelRatio;
    Object.assign(this.node, {
      width: width * this.scale,
      height: (this.top + frame.height + 8) * this.scale,
    });
    this.node.style.width = `${width}px`;
    this.pen = this.node.getContext("2d");
    this.pen.scale(this.scale, this.scale);
    this.#drawBins(palette);
    this.#drawAxes();
    if (frame.holds(selected)) this.#outline(frame.binAt(selected), themeColour("text"), 2, 2);
  }

  /** On whole device pixels, so that neighbours neither blur nor overlap. */
  #rectangleOf(bin) {
    const { across, binWidth, binHeight } = this.frame;
    const snap = (value) => Math.round(value * this.scale) / this.scale;
    const [x, y] = [
      this.left + (bin % across) * binWidth,
      this.top + Math.floor(bin / across) * binHeight,
    ];
    const [gapX, gapY] = [binWidth, binHeight].map((side) => (side >= 7 ? 1 : 0));
    return [
      snap(x),
      snap(y),
      snap(x + binWidth) - snap(x) - gapX,
      snap(y + binHeight) - snap(y) - gapY,
    ];
  }

  #drawBins(palette) {
    const { pen, frame, map } = this;
    const hatching = this.#hatching();
    const unstored =
      map.json.layout === "sparse" && map.json.is_whole ? themeColour("sunken") : palette[0];
    this.bins.forEach(({ worst, vague }, bin) => {
      const { row, column, rows, columns } = frame.regionOf(bin);
      if (!map.covers(row, column, rows, columns)) return;
      const rectangle = this.#rectangleOf(bin);
      for (const style of vague
        ? [palette[vague], hatching]
        : [worst ? palette[worst.level] : unstored]) {
        pen.fillStyle = style;
        pen.fillRect(...rectangle);
      }
    });
    if (Math.min(frame.binWidth, frame.binHeight) < 9) this.#ringRareBins(palette);
  }

  /** A few small bins are easy to miss, so the widest class that has few gets rings. */
  #ringRareBins(palette) {
    const { map } = this;
    const classes = [
      (level) => !map.showsValues && level !== 0,
      (level) => map.isGrave(level),
      (level) => map.isGrave(level) && map.isNotFinite(level),
    ];
    const members = (isOfClass) =>
      [...this.bins.keys()].filter((bin) => isOfClass(this.bins[bin].worst?.level ?? 0));
    const rare = classes.map(members).find((bins) => bins.length > 0 && bins.length <= 32) ?? [];
    // Rings around each of a stretch would hide it.
    for (const bin of rare.filter((each) => !rare.includes(each - 1) || !rare.includes(each + 1))) {
      this.#outline(bin, palette[this.bins[bin].worst.level], 4, 1.5);
    }
  }

  #hatching() {
    const tile = el("canvas", { width: 6, height: 6 });
    const pen = tile.getContext("2d");
    pen.fillStyle = themeColour("card");
    for (let i = 0; i < 36; ++i) {
      pen.globalAlpha = (i + Math.floor(i / 6)) % 6 < 2 ? 0.45 : 0.8;
      pen.fillRect(i % 6, Math.floor(i / 6), 1, 1);
    }
    return this.pen.createPattern(tile, "repeat");
  }

  #outline(bin, colour, margin, lineWidth) {
    const [x, y, width, height] = this.#rectangleOf(bin);
    Object.assign(this.pen, { strokeStyle: colour, lineWidth });
    this.pen.beginPath();
    this.pen.roundRect(
      x - margin / 2 - 1,
      y - margin / 2 - 1,
      width + margin + 2,
      height + margin + 2,
      3,
    );
    this.pen.stroke();
  }

  #drawAxes() {
    const { pen, frame, map } = this;
    Object.assign(pen, { font: `11px ${themeColour("mono")}`, fillStyle: themeColour("muted") });
    Object.assign(pen, { textAlign: "right", textBaseline: "middle" });
    for (let y = 0; y < frame.down; y += powerOfTwoFrom(20 / frame.binHeight)) {
      const region = frame.regionOf(y * frame.across);
      const label = map.isVector ? map.indexOf(region) : region.row;
      if (region.rows > 0)
        pen.fillText(label, this.left - 8, this.top + (y + 0.5) * frame.binHeight);
    }
    const labelOf = (x) =>
      map.isVector
        ? `+${map.indexOf(frame.regionOf(x)) - map.indexOf(frame)}`
        : String(frame.regionOf(x).column);
    const room = 7 * labelOf(frame.across - 1).length;
    pen.textAlign = "left";
    for (let x = 0; x < frame.across; x += powerOfTwoFrom((room + 24) / frame.binWidth)) {
      const left = this.left + x * frame.binWidth;
      if (left + room < this.node.width / this.scale) pen.fillText(labelOf(x), left, 8);
    }
  }

  /** The bin that the pointer is on, or a marked one that it just misses. */
  binUnder({ offsetX, offsetY }) {
    const { across, down, binWidth, binHeight } = this.frame;
    const reach = [0, -2, 2, -4, 4];
    const near = reach.flatMap((dy) =>
      reach.map((dx) => {
        const x = Math.floor((offsetX + dx - this.left) / binWidth);
        const y = Math.floor((offsetY + dy - this.top) / binHeight);
        return x >= 0 && x < across && y >= 0 && y < down ? y * across + x : undefined;
      }),
    );
    const mayMiss = Math.min(binWidth, binHeight) < 9 && !this.bins[near[0]]?.vague;
    const worst = (bin) => this.bins[bin]?.worst?.level ?? 0;
    const bin =
      (mayMiss
        ? (near.find((each) => this.map.isGrave(worst(each))) ?? near.find(worst))
        : undefined) ?? near[0];
    if (bin === undefined) return undefined;
    const { row, column, rows, columns } = this.frame.regionOf(bin);
    return this.map.covers(row, column, rows, columns) ? bin : undefined;
  }
}
