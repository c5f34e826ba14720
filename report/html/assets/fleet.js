// A vote's fleet: a grid of nodes, each with a cell for each GPU, and the chosen voter's facts.

/** Each verdict's tone, and a mark so that it does not rest on colour. */
const voterLooks = {
  agrees: ["good", "✓"],
  persistent: ["bad", "P"],
  transient: ["bad", "T"],
  outvoted: ["bad", "O"],
  undecided: ["caution", "?"],
  "not-tested": ["plain", "–"],
};

function voterCard({ name, verdict, reason, facts }) {
  return el(
    "div.body",
    el("div.heading", el("h3", name), el(`span.chip.${voterLooks[verdict][0]}`, verdict)),
    reason && el("p", capitalized(reason)),
    facts.length > 0 && table("table.facts", null, facts),
  );
}

function fleetSection({ fleet, fleet_left_out, verdict }) {
  if (!fleet) return null;
  const card = el("div.card.voter");
  let pressed = null;
  const choose = (cell, voter) => {
    pressed?.setAttribute("aria-pressed", false);
    pressed = cell;
    cell.setAttribute("aria-pressed", true);
    put(card, voterCard(voter));
  };
  const cellOf = (voter) => {
    const [tone, mark] = voterLooks[voter.verdict];
    const cell = button(mark, () => choose(cell, voter), `${voter.name}: ${voter.verdict}`);
    cell.classList.add("cell", tone);
    if (!pressed || (tone === "bad" && !pressed.classList.contains("bad"))) choose(cell, voter);
    return cell;
  };
  const nodes = fleet.map(({ host, voters }) =>
    el("div.node", el("span.node-name", { title: host }, host), el("div", voters.map(cellOf))),
  );
  const legend = Object.entries(voterLooks).map(([name, [tone, mark]]) =>
    el("span.muted", el(`span.cell.${tone}`, mark), " ", name),
  );
  return el(
    "section.fleet",
    el("div.heading", el("h2", "The fleet"), legend),
    verdict.drain && el("p.drain", "Nodes to drain: ", el("code", verdict.drain)),
    el("div.card", el("div.body.nodes", nodes)),
    fleet_left_out > 0 &&
      el("p.muted", `There was no room for ${counted(fleet_left_out, "more node")}.`),
    card,
  );
}
