// A card for each buffer: its figures and its maps.

const unpackedMaps = new Map();

function mapNumbered(data, number) {
  if (!unpackedMaps.has(number)) unpackedMaps.set(number, new MapData(data.maps[number]));
  return unpackedMaps.get(number);
}

/** The command for a page of one launch, and perhaps of one view of one of its buffers. */
function narrowerCommand(data, launch, buffer, view) {
  const isShow = buffer && !buffer.figures;
  const words = [
    data.to_narrow,
    isShow && shellQuoted(buffer.name),
    launch !== undefined && `--launch ${launch}`,
    isShow && buffer.is_before && !data.to_narrow.includes(" --before") && "--before",
    view ? `--as ${shellQuoted(`${buffer.name}=${view}`)}` : data.views.trim(),
    "--html part.html",
  ];
  return words.filter(Boolean).join(" ");
}

function bufferSummary({ figures, state }) {
  if (!figures) return state;
  const { count, tolerated, elements } = figures;
  if (count + tolerated === 0) return "the same within its view";
  const of = `of ${counted(elements, "element")}`;
  if (count === 0)
    return `${grouped(tolerated)} ${of} differ${tolerated === 1 ? "s" : ""}, within the tolerance`;
  return `${grouped(count)} ${of} differ${count === 1 ? "s" : ""}${tolerated ? " beyond the tolerance" : ""}`;
}

function greatestErrors(figures) {
  const rows = [
    ["absolute", brief(figures.max_absolute)],
    ["relative", brief(figures.max_relative)],
    ["in ULPs", grouped(BigInt(figures.max_ulp))],
    ["∞-norm of the difference", brief(figures.norm_of_difference)],
  ];
  const hasSpecial = [...figures.nans, ...figures.infinities].some(Boolean);
  return [
    el("h4", hasSpecial ? "Greatest error, of finite pairs" : "Greatest error"),
    table("table.figures", null, rows),
  ];
}

function figuresOfSides({ figures, sides }) {
  const text = (side) =>
    `${sides[side]}: ∞-norm ${brief(figures.norms[side], 7)}` +
    (figures.nans[side] ? `, ${counted(figures.nans[side], "NaN")}` : "") +
    (figures.infinities[side]
      ? `, ${counted(figures.infinities[side], "infinity", "infinities")}`
      : "");
  return el(
    "p.sides",
    el("span", text(0)),
    el("span", text(1)),
    figures.of_differing_pages_only && el("span", "These are of the differing pages only."),
  );
}

function bufferBody(data, launch, buffer) {
  const { figures, maps } = buffer;
  const holder = el("div");
  const show = (place) => {
    const { data: number, sides } = maps[place];
    const aside = figures && greatestErrors(figures);
    const commandFor = (view) => narrowerCommand(data, launch, buffer, view);
    put(
      holder,
      typeof number === "number"
        ? new HeatMap(mapNumbered(data, number), { name: buffer.name, sides, commandFor }, aside)
            .node
        : [
            el("div.brief", aside),
            leftOut(
              "This map was left out to keep the page small. This makes a page with more room for it:",
              commandFor(figures?.tensor ? undefined : figures?.view),
            ),
          ],
    );
  };
  if (maps.length > 0) show(0);
  const first = figures?.first;
  const firstName = first?.name ?? `${buffer.name}[${first?.index}]`;
  return el(
    "div.body",
    buffer.problem && el("p.notice.caution", buffer.problem),
    buffer.is_aside &&
      el("p.muted", "It already differed, and this launch did not write the difference."),
    figures &&
      buffer.other_name !== buffer.name &&
      el("p.muted", `In ${buffer.sides[1]} it is ${buffer.other_name}.`),
    first &&
      (first.name || typeof maps[0].data !== "number") &&
      el("p", `The first is ${firstName}: ${first.values.join(" and ")}.`),
    maps.length > 1 &&
      el(
        "div.toolbar",
        switcher(
          maps.map((map) => map.title),
          show,
        ),
      ),
    holder,
    !figures && maps.length === 0 && el("p.muted", "It has no elements."),
    figures?.bytes_outside_view > 0 &&
      el(
        "p.notice.caution",
        `Bytes that differ outside this view, which count if either side wrote them: ${grouped(figures.bytes_outside_view)}.`,
      ),
    figures && figuresOfSides(buffer),
  );
}

/** `holder` is a launch's details, or the outputs of a run. */
function bufferCards(data, holder) {
  const mostOpen = 3;
  const cards = holder.buffers.map((buffer, place) => {
    const card = el(
      "details.card.buffer",
      { "data-buffer": buffer.name },
      el(
        "summary",
        el("h3", buffer.name),
        el("code.muted", buffer.view),
        el("span.count", bufferSummary(buffer)),
      ),
    );
    const build = () =>
      card.children.length === 1 && card.append(bufferBody(data, holder.launch, buffer));
    card.addEventListener("toggle", build);
    card.open = place === 0 || (place < mostOpen && !buffer.is_aside);
    if (card.open) build();
    return card;
  });
  return [
    cards,
    holder.buffers_left_out > 0 &&
      leftOut(
        `There was no room for ${counted(holder.buffers_left_out, "more buffer")}. This lists all:`,
        terminalCommand(data, holder.launch),
      ),
  ];
}

function terminalCommand(data, launch) {
  return narrowerCommand(data, launch).replace(/--html part\.html$/, "--all");
}
