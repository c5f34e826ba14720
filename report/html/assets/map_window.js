// The part of a map that one zoom shows, cut into bins that are each drawn as one rectangle.
// A matrix keeps its rows and columns. A vector wraps into lines, and each bin is one stretch of it.

const powerOfTwoFrom = (value) => 2 ** Math.max(0, Math.ceil(Math.log2(value)));

const mapLimits = { height: 448, leastBin: 2.5, greatestBin: 28, vectorSpan: 256, matrixSide: 16 };

class MapWindow {
  /** How many rows and columns each zoom shows, from the whole view down. */
  static spansOf(map) {
    const [factor, least] = map.isVector ? [16, mapLimits.vectorSpan] : [8, mapLimits.matrixSide];
    const spans = [[map.rows, map.columns]];
    for (let side = powerOfTwoFrom(Math.max(map.rows, map.columns / 2)); side > least; ) {
      side = Math.max(side / factor, least);
      spans.push([Math.min(map.rows, side), Math.min(map.columns, 2 * side)]);
    }
    return spans;
  }

  constructor(map, [rows, columns], centre, width) {
    this.map = map;
    // The whole view is never drawn finer than it is known everywhere.
    const isCoarse = rows === map.rows && columns === map.columns && map.incompleteCells.length > 0;
    const least = isCoarse ? [map.cellRows, map.cellColumns] : [1, 1];
    if (map.isVector) this.#wrapVector(rows, least[0], width);
    else this.#cutMatrix(rows, columns, least, width);
    const place = (at, span, size, unit) => {
      const units = Math.ceil(span / unit);
      const first = clamp(Math.floor(at / unit) - (units >> 1), 0, Math.ceil(size / unit) - units);
      return [first * unit, Math.min(units * unit, size - first * unit)];
    };
    [this.row, this.rows] = place(
      centre.row,
      rows,
      map.rows,
      this.binRows * (map.isVector ? this.across : 1),
    );
    [this.column, this.columns] = place(centre.column, columns, map.columns, this.binColumns);
  }

  #wrapVector(length, leastBin, width) {
    const widest = width < 500 ? 64 : 128;
    this.binRows = Math.max(powerOfTwoFrom(length / (widest * 32)), leastBin);
    this.binColumns = 1;
    const bins = Math.ceil(length / this.binRows);
    this.across = Math.min(clamp(powerOfTwoFrom(Math.sqrt(4 * bins)), 16, widest), bins);
    this.down = Math.ceil(bins / this.across);
    this.binWidth = this.binHeight = Math.min(width / this.across, mapLimits.greatestBin);
  }

  #cutMatrix(rows, columns, least, width) {
    this.binRows = Math.max(
      powerOfTwoFrom((rows * mapLimits.leastBin) / mapLimits.height),
      least[0],
    );
    this.binColumns = Math.max(powerOfTwoFrom((columns * mapLimits.leastBin) / width), least[1]);
    // It keeps its proportions unless that would leave a sliver.
    const isToScale = Math.max(rows / columns, columns / rows) <= 4;
    if (isToScale) this.binRows = this.binColumns = Math.max(this.binRows, this.binColumns);
    this.down = Math.ceil(rows / this.binRows);
    this.across = Math.ceil(columns / this.binColumns);
    this.binWidth = Math.min(width / this.across, mapLimits.greatestBin);
    this.binHeight = Math.min(mapLimits.height / this.down, mapLimits.greatestBin);
    if (isToScale) this.binWidth = this.binHeight = Math.min(this.binWidth, this.binHeight);
  }

  get height() {
    return Math.ceil(this.down * this.binHeight);
  }

  holds({ row, column }) {
    return (
      row >= this.row &&
      row < this.row + this.rows &&
      column >= this.column &&
      column < this.column + this.columns
    );
  }

  binAt({ row, column }) {
    const step = Math.floor((row - this.row) / this.binRows);
    return this.map.isVector
      ? step
      : step * this.across + Math.floor((column - this.column) / this.binColumns);
  }

  /** Its rectangle of the view, which is empty past the view's end. */
  regionOf(bin) {
    const [down, across] = this.map.isVector
      ? [bin, 0]
      : [Math.floor(bin / this.across), bin % this.across];
    const [row, column] = [this.row + down * this.binRows, this.column + across * this.binColumns];
    return {
      row,
      column,
      rows: Math.min(this.binRows, this.map.rows - row),
      columns: Math.min(this.binColumns, this.map.columns - column),
    };
  }

  /**
   * For each bin: the worst element that the page holds, and `vague`, the level that it may reach
   * where the page holds too few of its elements to tell.
   */
  fillBins() {
    const { map } = this;
    const bins = Array.from({ length: this.across * this.down }, () => ({ held: 0, vague: 0 }));
    for (const element of map.within(this)) {
      const bin = bins[this.binAt(element)];
      bin.held += 1;
      if (!bin.worst || element.level > bin.worst.level) bin.worst = element;
    }
    if (this.binRows >= map.cellRows && this.binColumns >= map.cellColumns) return bins;
    for (const cell of map.incompleteCells) {
      const endRow = Math.min(cell.row + map.cellRows, this.row + this.rows);
      const endColumn = Math.min(cell.column + map.cellColumns, this.column + this.columns);
      for (let row = Math.max(cell.row, this.row); row < endRow; row += this.binRows) {
        for (
          let column = Math.max(cell.column, this.column);
          column < endColumn;
          column += this.binColumns
        ) {
          const bin = bins[this.binAt({ row, column })];
          if (!bin.worst?.level && bin.held < this.binRows * this.binColumns) {
            bin.vague = Math.max(bin.vague, cell.level);
          }
        }
      }
    }
    return bins;
  }
}
