// The list of launches, and the details of the chosen one.

function launchesOf(data) {
  const details = new Map(data.details.map((each) => [each.launch, each]));
  return data.launches.map(([number, hasDetails, ...rest]) => {
    const [kernel, verdict, tone, remark] = rest.slice(0, 4).map((place) => data.words[place]);
    const [count, absolute, ulp] = rest.slice(4);
    return {
      number,
      hasDetails,
      kernel,
      verdict,
      tone,
      remark,
      count,
      absolute,
      ulp,
      details: details.get(number),
    };
  });
}

const verdictChip = ({ tone, verdict }) => el(`span.chip.${tone}`, verdict);

/** Only the rows in sight exist, so that any number of launches scrolls alike. */
class LaunchList {
  static rowHeight = 32;
  static mostRows = 8;

  constructor(launches, choose) {
    Object.assign(this, { launches, choose });
    this.hasErrors = launches.some((launch) => launch.count);
    this.rows = el("div.rows");
    this.scroller = el(
      "div.scroller",
      {
        tabindex: 0,
        role: "listbox",
        "aria-label": "Launches",
        style: { maxHeight: `${LaunchList.rowHeight * (LaunchList.mostRows + 0.5)}px` },
        onscroll: () => this.#draw(),
        onkeydown: (event) => this.#press(event),
      },
      this.rows,
    );
    const headings = [
      "#",
      "Kernel",
      "Result",
      "",
      ...(this.hasErrors ? ["Differing", "Absolute", "ULPs"] : []),
    ];
    this.node = el(
      this.hasErrors ? "div.launch-list.with-errors" : "div.launch-list",
      el(
        "div.row.headings",
        headings.map((heading) => el("span", heading)),
      ),
      this.scroller,
    );
    this.node.style.setProperty("--digits", String(launches.at(-1).number).length);
  }

  show(launches) {
    this.launches = launches;
    this.mark(this.marked);
  }

  mark(launch) {
    this.marked = launch;
    const { rowHeight, mostRows } = LaunchList;
    this.rows.style.height = `${this.launches.length * rowHeight}px`;
    const top = this.launches.indexOf(launch) * rowHeight;
    const { scrollTop } = this.scroller;
    if (top < scrollTop || top > scrollTop + (mostRows - 1) * rowHeight)
      this.scroller.scrollTop = top - 3 * rowHeight;
    this.#draw();
  }

  #press(event) {
    const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const next = step && this.launches[this.launches.indexOf(this.marked) + step];
    if (!next) return;
    event.preventDefault();
    this.choose(next);
  }

  #draw() {
    const { rowHeight, mostRows } = LaunchList;
    const first = Math.max(Math.floor(this.scroller.scrollTop / rowHeight) - mostRows, 0);
    put(
      this.rows,
      this.launches.slice(first, first + 3 * mostRows).map((launch, i) =>
        el(
          "div.row",
          {
            role: "option",
            "aria-selected": String(launch === this.marked),
            "data-launch": launch.number,
            style: { top: `${(first + i) * rowHeight}px`, height: `${rowHeight}px` },
            onclick: () => this.choose(launch),
          },
          el("span.muted", launch.number),
          el("code", { title: launch.kernel }, launch.kernel),
          el("span", verdictChip(launch)),
          el("span.muted", { title: launch.remark }, launch.remark),
          launch.count &&
            [
              grouped(launch.count),
              brief(launch.absolute),
              brief(launch.ulp, launch.ulp < 1e6 ? 6 : 3),
            ].map((figure) => el("span", figure)),
        ),
      ),
    );
  }
}

function launchesSection(data, launches, choose) {
  const chart = new GrowthChart(launches, choose);
  const list = new LaunchList(launches, choose);
  const notable = launches.filter((launch) => launch.tone === "bad" || launch.tone === "caution");
  const filter =
    notable.length > 0 &&
    notable.length < launches.length &&
    launches.length > LaunchList.mostRows &&
    switcher(
      [`All ${grouped(launches.length)}`, `${grouped(notable.length)} to look at`],
      (place) => list.show(place === 0 ? launches : notable),
    );
  const unlisted = data.launch_count - launches.length;
  const hasChart = chart.hasErrors || (notable.length > 0 && launches.length > LaunchList.mostRows);
  const node = el(
    "section.launches",
    el("div.heading", el("h2", "Launches"), filter, chart.controls),
    el("div.card", hasChart && chart.node, list.node),
    unlisted > 0 &&
      leftOut(
        `There was no room to list ${counted(unlisted, "launch", "launches")}. Those that went wrong were listed first. This lists all:`,
        terminalCommand(data),
      ),
  );
  return { node, mark: (launch) => [chart, list].forEach((each) => each.mark(launch)) };
}

const verdictMeanings = {
  same: "Its results are the same on both sides.",
  ran: "It ran to its end, with nothing to compare it with.",
};

function recordingCard({ configuration, parameters, memory, tensors }, isOpen) {
  const titled = (title, [headings, ...rows]) =>
    rows.length > 0 && [el("h4", title), table("table.steps", headings, rows)];
  return el(
    "details.card",
    { open: isOpen },
    el("summary", el("h3", "Configuration and parameters")),
    el(
      "div.body",
      table("table.facts", null, configuration),
      tensors && titled("Tensors", tensors),
      titled("Parameters", parameters),
      titled("Buffers", memory),
    ),
  );
}

function textCard(title, text) {
  return (
    text && el("details.card", el("summary", el("h3", title)), el("div.body", el("pre", text)))
  );
}

function launchDetails(data, launch) {
  const { details, number } = launch;
  const heading = el(
    "div.heading",
    el("h2", `Launch ${number} `, el("code", details?.kernel ?? launch.kernel)),
    verdictChip(launch),
    el("span.muted", details?.about),
  );
  if (!details) {
    return [
      heading,
      launch.hasDetails
        ? leftOut(
            "This launch's details were left out to keep the page small. This makes a page of them:",
            narrowerCommand(data, number),
          )
        : el("p.muted", verdictMeanings[launch.verdict]),
    ];
  }
  return [
    heading,
    siteLines(details),
    details.why && el("p.why", `${capitalized(details.why)}.`),
    details.kernels && table("table.facts", null, details.kernels),
    details.problem && el("p.notice.caution", `Not checked: ${details.problem}`),
    // The notes of a report's only launch are at the top already.
    (data.launch_count > 1 || details.configuration) &&
      details.notes?.map((note) => el("p.note", note)),
    details.findings.map(findingCard),
    details.findings_left_out > 0 &&
      leftOut(
        `There was no room for ${counted(details.findings_left_out, "more finding")}. This lists all:`,
        terminalCommand(data, number),
      ),
    details.configuration &&
      recordingCard(details, details.findings.length === 0 && details.buffers.length !== 1),
    bufferCards(data, details),
    textCard("What the kernel printed", details.printed),
    textCard("What the program did before it", details.log),
  ];
}
