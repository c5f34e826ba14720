// The deepest zoom: the values around the selected element, and that element in full.

class ValueTable {
  /** `about` has the buffer's `name`, the names of its `sides`, and `commandFor(view)`. */
  constructor(map, about, select) {
    Object.assign(this, { map, about, select });
    this.node = el("div.values");
  }

  draw(selected, palette) {
    const lines = this.#placesNear(selected);
    const [first, last] = [lines[0][0], lines.at(-1).at(-1)];
    const held = this.map.within({
      ...first,
      rows: last.row - first.row + 1,
      columns: last.column - first.column + 1,
    });
    this.isAnyLeftOut = false;
    // A sparse view may repeat an entry, and then the worst stands for all.
    const find = ({ row, column }) =>
      held
        .filter((each) => each.row === row && each.column === column)
        .sort((x, y) => y.level - x.level)[0];
    const { map } = this;
    const heading = (place) =>
      map.isVector ? `+${map.indexOf(place) - map.indexOf(first)}` : place.column;
    const grid = el(
      "table.grid",
      el(
        "thead",
        el(
          "tr",
          el("th"),
          lines[0].map((place) => el("th", heading(place))),
        ),
      ),
      el(
        "tbody",
        lines.map((line) =>
          el(
            "tr",
            el("th", map.isVector ? map.indexOf(line[0]) : line[0].row),
            line.map((place) => this.#cell(place, find(place), selected, palette)),
          ),
        ),
      ),
    );
    put(
      this.node,
      this.#inspector(selected, find(selected)),
      el("div.scrolls", grid),
      this.isAnyLeftOut &&
        leftOut(
          "Some values here were left out to keep the page small. This makes a page that has them:",
          this.about.commandFor(map.viewAround(find(selected) ?? selected)),
        ),
    );
  }

  #placesNear({ row, column }) {
    const { map } = this;
    const cellWidth = 26 + 7.3 * map.type.parts * { 8: 6, 16: 9, 32: 13, 64: 23 }[map.type.width];
    const fit = clamp(Math.floor((this.node.clientWidth - 50) / cellWidth), 1, 8);
    const range = (centre, length, size) =>
      Array.from(
        { length: Math.min(length, size) },
        (_, i) => clamp(centre - ((length - 1) >> 1), 0, Math.max(size - length, 0)) + i,
      );
    if (!map.isVector) {
      return range(row, 4, map.rows).map((r) =>
        range(column, fit, map.columns).map((c) => ({ row: r, column: c })),
      );
    }
    const across = Math.min(2 ** Math.floor(Math.log2(fit)), map.rows);
    return range(Math.floor(row / across), 3, Math.ceil(map.rows / across)).map((line) =>
      range(0, across, across).map((i) => ({ row: line * across + i, column: 0 })),
    );
  }

  /** What is known of a place whose element the page does not hold. */
  #absence(place) {
    const { map } = this;
    const isSparse = map.json.layout === "sparse";
    if (!map.covers(place.row, place.column) || (isSparse && map.json.is_whole))
      return "not stored";
    const isUnknown = map.cellAt(place)?.missing > 0;
    this.isAnyLeftOut ||= isUnknown || !map.showsValues;
    if (isUnknown) return "left out";
    return map.showsValues ? "0" : "same";
  }

  #cell(place, element, selected, palette) {
    const { map } = this;
    if (!map.covers(place.row, place.column)) return el("td.outside");
    const attributes = {
      "aria-selected": place.row === selected.row && place.column === selected.column && "true",
      "data-index": map.indexOf(element ?? place),
      onclick: () => getSelection().isCollapsed && this.select(place),
    };
    if (!element) {
      const absence = this.#absence(place);
      return el("td.absent", attributes, absence === "not stored" ? "·" : absence);
    }
    const { a, b } = map.sidesOf(element);
    const differs = element.level !== 0 && !map.showsValues;
    const cell = el(
      element.level === 0 ? "td" : "td.marked",
      attributes,
      differs && el("div.first-side", map.type.text(a)),
      el("div", map.type.text(b)),
    );
    cell.style.setProperty("--level", palette[element.level]);
    return cell;
  }

  #inspector(place, element) {
    const { map, about } = this;
    const index = map.covers(place.row, place.column) ? map.indexOf(element ?? place) : undefined;
    const { increment, offset } = map.json;
    const position = increment < 0 ? map.rows - 1 - place.row : place.row;
    const where = !map.isVector
      ? `row ${place.row}, column ${place.column}`
      : (increment !== 1 || offset !== 0) && `element ${position} of the view`;
    const fact = (label, ...value) => el("div", el("dt", label), el("dd", value));
    const side = (label, value) =>
      fact(label, el("b", map.type.text(value)), " ", el("span.muted", map.type.bitsText(value)));
    const facts = [
      fact(
        where || "element",
        el("b", index === undefined ? about.name : `${about.name}[${index}]`),
      ),
    ];
    if (!element) return el("dl.inspector", facts, fact("value", this.#absence(place)));
    const { a, b } = map.sidesOf(element);
    if (map.showsValues || element.level === 0) {
      return el(
        "dl.inspector",
        facts,
        side(map.showsValues ? "value" : "the same on both sides", b),
      );
    }
    const error = map.isNotFinite(element.level)
      ? "not finite"
      : `${grouped(map.type.ulps(a, b))} ULP, ${brief(map.type.absoluteError(a, b))} absolute`;
    return el(
      "dl.inspector",
      facts,
      side(`${about.sides[0]} (upper)`, a),
      side(`${about.sides[1]} (lower)`, b),
      fact(map.isGrave(element.level) ? "error" : "error, within the tolerance", error),
    );
  }
}

function leftOut(text, command) {
  return el("div.left-out", el("p", text), command && commandBox(command));
}
