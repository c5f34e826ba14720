// A finding: its message, its source beside its PTX, and the steps that led to it.

const coordinates = (place) => `(${place.join(",")})`;
const lastName = (path) => path.slice(path.lastIndexOf("/") + 1);

function placeText(place, file) {
  return [
    file && (place.line ? `${file}:${place.line}` : file),
    place.ptx_line && `PTX line ${place.ptx_line}`,
    place.pc && `offset ${place.pc}`,
    place.block && `block ${coordinates(place.block)}`,
    place.thread && `thread ${coordinates(place.thread)}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function centreLine(line) {
  const pane = line.closest(".lines");
  const linesAbove = Math.floor((pane.clientHeight / line.offsetHeight - 1) / 2);
  pane.scrollTop = line.offsetTop - linesAbove * line.offsetHeight;
}

function listingPane({ name, lines, hasGaps = true }, absence) {
  if (lines.length === 0) return el("div.pane", el("h4", name), el("p.muted", absence));
  const rows = lines.map(([number, text, role], i) => [
    hasGaps && i > 0 && lines[i - 1][0] + 1 !== number && el("div.line.gap", el("span", "⋮")),
    el(
      `div.line.${role ?? ""}.${/^\s*(\/\/|\.loc\b)/.test(text) ? "aside" : ""}`,
      { "data-line": number },
      el("span", number),
      el("code", text),
    ),
  ]);
  const scroller = el("div.lines", { tabindex: 0 }, el("div", rows));
  keepDrawn(scroller, () => {
    const marked = scroller.querySelector(".here") ?? scroller.querySelector(".other, .step");
    if (marked) centreLine(marked);
  });
  return el("div.pane", { "data-name": name }, el("h4", name), scroller);
}

function codePanes(code) {
  const sources = code.sources.map((source) =>
    listingPane(source, "The snapshot does not hold this file's text."),
  );
  return el(
    code.has_steps === false ? "div.code" : "div.code.has-steps",
    code.side && el("h4.side", code.side),
    el(
      "div.panes",
      el(
        "div.source",
        !code.has_line &&
          listingPane(
            { name: "Source", lines: [] },
            "The PTX gives this instruction no source line.",
          ),
        sources,
      ),
      el(
        "div.ptx",
        listingPane(
          code.ptx ?? { name: "PTX", lines: [] },
          "No line of PTX is known for this finding.",
        ),
      ),
    ),
  );
}

function disassemblyPane(lines) {
  const rows = lines.map((line) => {
    const [, mark, offset, text] = /^(.?) *(\S*) *(.*)$/s.exec(line);
    return [offset, text, mark === ">" ? "here" : undefined];
  });
  return el("div.code", listingPane({ name: "Machine code", lines: rows, hasGaps: false }));
}

const operandsText = (step) => step.operands?.join(", ");

function sidesTable({ sides, ulp }) {
  return [
    table(
      "table.steps",
      ["Side", "Instruction", "Operands", "Result", "Bits"],
      sides.map((side) => [
        side.label,
        side.instruction,
        operandsText(side),
        side.result ? el("b", side.result) : side.note,
        side.bits,
      ]),
    ),
    ulp && el("p.muted", `${grouped(BigInt(ulp))} ULP apart`),
  ];
}

/** A link that scrolls the finding's own listings to a place: its own, the other, or a step's. */
function linkToLines(card, finding, place, text) {
  const onclick = () => {
    for (const line of card.querySelectorAll(".line.chosen")) line.classList.remove("chosen");
    for (const pane of card.querySelectorAll(".has-steps .pane")) {
      const isPtx = pane.closest(".ptx") !== null;
      const isOwn = isPtx || pane.dataset.name === (place.file ?? finding.file);
      const line =
        isOwn && pane.querySelector(`[data-line="${Number(isPtx ? place.ptx_line : place.line)}"]`);
      if (!line) continue;
      line.classList.add("chosen");
      centreLine(line);
    }
  };
  return el("button.link", { type: "button", onclick, title: "Show these lines" }, text);
}

function stepsTable(finding, card) {
  const rows = finding.steps.map((step) => [
    step.line && `${step.file ? `${lastName(step.file)}:` : ""}${step.line}`,
    linkToLines(card, finding, step, step.ptx_line),
    step.instruction,
    operandsText(step),
    [el("b", step.result), step.note && el("span.remark", step.note)],
  ]);
  const side = finding.code.find((code) => code.has_steps)?.side;
  return [
    el("h4", side ? `Computed in ${side} by` : "Computed by"),
    table("table.steps", ["Line", "PTX", "Instruction", "Operands", "Result"], rows),
  ];
}

function findingCard(finding, place) {
  const { other, count, thread } = finding;
  const card = el(
    "details.card.finding",
    { open: place < 2 },
    el(
      "summary",
      el(`span.chip.${finding.suspicion ? "caution" : "bad"}`, finding.kind),
      el("span.message", finding.message),
    ),
  );
  const here = placeText(finding, finding.file);
  card.append(
    el(
      "div.body",
      here &&
        el(
          "ul.places",
          el(
            "li.here",
            linkToLines(card, finding, finding, here),
            thread && count > 1 && ` · the first of ${grouped(count)}`,
          ),
          other &&
            el(
              "li.other",
              linkToLines(
                card,
                finding,
                other,
                `The other: ${placeText(other, other.file ?? finding.file)}`,
              ),
            ),
        ),
      finding.sides && sidesTable(finding),
      finding.code.map(codePanes),
      finding.disassembly && disassemblyPane(finding.disassembly),
      !here && el("p.muted", "No line of code is known for this finding."),
      finding.steps && stepsTable(finding, card),
    ),
  );
  return card;
}
