// The page: the verdict, what was not checked, the launches, and the chosen launch.

/** The first few in full, and the rest behind one click. */
function lineList(lines, most) {
  const list = (some) =>
    el(
      "ul",
      some.map((line) => el("li", line)),
    );
  return [
    list(lines.slice(0, most)),
    lines.length > most &&
      el("details", el("summary", `${grouped(lines.length - most)} more`), list(lines.slice(most))),
  ];
}

function causeLine(cause, reveal) {
  const place = cause.file && cause.line ? ` at ${lastName(cause.file)}:${cause.line}` : "";
  return el(
    "p.cause",
    cause.launch !== undefined && [
      el(
        "button.link",
        { type: "button", onclick: () => reveal(cause.launch) },
        `Launch ${cause.launch} (${cause.kernel})`,
      ),
      cause.kind !== "difference" && [", ", el("b", cause.kind + place)],
      ": ",
    ],
    cause.message,
  );
}

function verdictSection(data, reveal) {
  const { verdict, problems, notes } = data;
  return [
    el(
      `header.verdict.${verdict.tone}`,
      el("h1", el("span.status", verdict.status), " ", el("span", verdict.headline)),
      siteLines(verdict.cause),
      verdict.cause && causeLine(verdict.cause, reveal),
      verdict.unmatched?.map((message) => el("p.cause", message)),
      verdict.about &&
        el(
          "p.muted",
          verdict.about.split("`").map((part, i) => (i % 2 ? el("code", part) : part)),
        ),
      el("p.typed", commandText(data.command)),
    ),
    problems.length > 0 &&
      el("section.notice.caution.problems", el("h2", "Not checked"), lineList(problems, 5)),
    notes.length > 0 && el("section.notes", el("h2", "Notes"), lineList(notes, 8)),
    verdict.next && el("section.next", el("h2", "Try next"), commandBox(verdict.next)),
  ];
}

function showPage(data) {
  const launches = launchesOf(data);
  const chosen = el("section.launch");
  const numbered = (number) => launches.find((launch) => launch.number === number);
  const overview =
    launches.length > 1 ? launchesSection(data, launches, (launch) => choose(launch, true)) : null;

  function choose(launch, isAsked) {
    // Keeping the height stops the page from jumping when the next launch has less to show.
    chosen.style.minHeight = `${Math.max(innerHeight - chosen.getBoundingClientRect().top, 0) * Boolean(isAsked)}px`;
    put(chosen, launchDetails(data, launch));
    overview?.mark(launch);
    if (isAsked) history.replaceState(null, "", `#launch=${launch.number}`);
  }
  const reveal = (number) => {
    if (!numbered(number)) return;
    choose(numbered(number), true);
    chosen.scrollIntoView({ behavior: "smooth" });
  };
  const followAddress = () => {
    const launch =
      numbered(Number(location.hash.match(/^#launch=(\d+)$/)?.[1])) ?? numbered(data.first_shown);
    if (launch) choose(launch);
  };

  const { outputs } = data;
  put(
    document.getElementById("page"),
    verdictSection(data, reveal),
    fleetSection(data),
    modulesSection(data, reveal),
    overview?.node,
    chosen,
    outputs.buffers.length + outputs.buffers_left_out > 0 &&
      el(
        "section.outputs",
        el("div.heading", el("h2", "What it wrote")),
        bufferCards(data, outputs),
      ),
    el(
      "footer",
      "Made by ptxstep. This file holds values and code from the snapshot, and loads nothing else.",
    ),
  );
  addEventListener("hashchange", followAddress);
  followAddress();
}

showPage(JSON.parse(document.getElementById("data").textContent));
