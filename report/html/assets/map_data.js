// A buffer's map, as heat_map.cpp packs it: a count for each cell, and some elements in full.

/** As in survey.hpp. */
const levels = {
  tolerated: 1,
  beyondTolerance: 128,
  widthIfNotFinite: 65,
  one: 128,
  infinity: 254,
  nan: 255,
};

class PackedStream {
  constructor(base64) {
    const text = atob(base64);
    this.bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; ++i) this.bytes[i] = text.charCodeAt(i);
    this.at = 0;
  }

  get hasMore() {
    return this.at < this.bytes.length;
  }

  number() {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
  }

  move() {
    const twice = this.number();
    return twice % 2 === 0 ? twice / 2 : (1 - twice) / 2;
  }
}

class MapData {
  constructor(json) {
    this.json = json;
    this.rows = json.rows;
    this.columns = json.columns;
    this.type = new ElementType(json.type);
    this.isVector = json.layout === "vector";
    this.showsValues = json.kind === "values";
    [this.cellRows, this.cellColumns] = json.cell_shifts.map((shift) => 2 ** shift);
    this.#readElements(new PackedStream(json.elements));
    this.#readCells(new PackedStream(json.cells));
  }

  #readElements(stream) {
    this.bytes = stream.bytes;
    this.elements = [];
    let [row, column, stored] = [0, 0, 0];
    while (stream.hasMore) {
      row += stream.move();
      column += this.isVector ? 0 : stream.move();
      stored += this.json.layout === "sparse" ? stream.number() : 0;
      const level = stream.bytes[stream.at++];
      this.elements.push({ row, column, stored, level, at: stream.at });
      stream.at += this.type.size * (this.showsValues || level === 0 ? 1 : 2);
    }
  }

  /** A cell is incomplete if it counts more elements above level 0 than the page holds. */
  #readCells(stream) {
    const across = Math.ceil(this.columns / this.cellColumns);
    const cells = new Map();
    for (let number = 0; stream.hasMore; ) {
      number += stream.number();
      const [row, column] = [Math.floor(number / across), number % across];
      cells.set(number, {
        row: row * this.cellRows,
        column: column * this.cellColumns,
        missing: stream.number(),
        level: 0,
      });
    }
    this.cellAt = ({ row, column }) =>
      cells.get(Math.floor(row / this.cellRows) * across + Math.floor(column / this.cellColumns));
    for (const element of this.elements) {
      if (element.level === 0) continue;
      const cell = this.cellAt(element);
      cell.missing -= 1;
      if (element.level > cell.level) Object.assign(cell, { level: element.level, worst: element });
    }
    this.incompleteCells = [...cells.values()].filter((cell) => cell.missing > 0);
  }

  /** The elements that the page holds in {row, column, rows, columns}. */
  within({ row, column, rows, columns }) {
    return this.elements.filter(
      (each) =>
        each.row >= row &&
        each.row < row + rows &&
        each.column >= column &&
        each.column < column + columns,
    );
  }

  /** Whether a rectangle has any of the view in it, as far as its layout tells. */
  covers(row, column, rows = 1, columns = 1) {
    if (row >= this.rows || column >= this.columns) return false;
    if (this.json.layout === "upper") return row < column + columns;
    return this.json.layout !== "lower" || row + rows > column;
  }

  /** In its buffer. Of a sparse view, known only for an element that the page holds. */
  indexOf({ row, column, stored }) {
    const { offset, pitch, increment, layout } = this.json;
    switch (layout) {
      case "vector":
        return offset + row * Math.abs(increment);
      case "rows":
        return offset + row * pitch + column;
      case "columns":
        return offset + column * pitch + row;
      case "upper":
        return offset + (column * (column + 1)) / 2 + row;
      case "lower":
        return offset + (column * (2 * this.rows - column + 1)) / 2 + row - column;
      default:
        return stored;
    }
  }

  /** Both sides of an element. A map of values has only b. */
  sidesOf({ at, level }) {
    const b = this.type.read(this.bytes, at);
    return {
      a: this.showsValues || level === 0 ? b : this.type.read(this.bytes, at + this.type.size),
      b,
    };
  }

  /** Beyond the tolerance, or in a map of values not finite. */
  isGrave(level) {
    return level >= (this.showsValues ? levels.infinity : levels.beyondTolerance);
  }

  /** The bit width of a difference's distance in ULPs. */
  widthOf(level) {
    return level - (this.isGrave(level) ? levels.beyondTolerance : levels.tolerated);
  }

  isNotFinite(level) {
    return this.showsValues ? this.isGrave(level) : this.widthOf(level) === levels.widthIfNotFinite;
  }

  get first() {
    return (
      this.elements.find((each) => this.isGrave(each.level)) ??
      this.elements.find((each) => each.level !== 0) ??
      this.elements[0]
    );
  }

  get worst() {
    const level = this.json.histogram.at(-1)?.[0];
    let [worst, greatest] = [this.first, -1];
    for (const element of this.elements.filter((each) => each.level === level)) {
      if (this.isNotFinite(level)) return element;
      const { a, b } = this.sidesOf(element);
      const distance = this.showsValues ? this.type.magnitude(b) : this.type.ulps(a, b);
      if (distance > greatest) [worst, greatest] = [element, distance];
    }
    return worst;
  }

  /** A view for --as of the elements near a place, small enough for any page to hold. */
  viewAround(place) {
    const { type, layout, pitch, increment, offset, count } = this.json;
    const near = (at, size, reach) => {
      const first = clamp(at - reach, 0, Math.max(size - 2 * reach, 0));
      return [first, Math.min(2 * reach, size)];
    };
    if (layout === "rows" || layout === "columns") {
      const [[row, rows], [column, columns]] = [
        near(place.row, this.rows, 64),
        near(place.column, this.columns, 64),
      ];
      const spacing = `${layout === "rows" ? "pitch" : "ld"}=${pitch}`;
      return `${type}[${rows}x${columns},${spacing},offset=${this.indexOf({ row, column })}]`;
    }
    const stride = this.isVector ? Math.abs(increment) : 1;
    const index =
      this.indexOf(place) ??
      this.elements.find((each) => this.cellAt(each) === this.cellAt(place))?.stored ??
      offset;
    const [first, length] = near((index - offset) / stride, count, 8192);
    return `${type}[${length}${stride === 1 ? "" : `,inc=${stride}`},offset=${offset + first * stride}]`;
  }
}
