// Where an operator stands in the user's program, and the error's growth by module.

function hostLine(label, place) {
  return (
    place &&
    el(
      "p.host",
      `${label} ${place.file}:${place.line}${place.function && ` in ${place.function}`}`,
      place.text && el("code", place.text),
    )
  );
}

/** `site` has a finding's keys: operator, module, host and forward. */
function siteLines(site) {
  return (
    site?.operator &&
    el(
      "div.site",
      el("p", el("b", site.operator), site.module && [" in ", el("b", site.module)]),
      hostLine("at", site.host),
      hostLine("in the backward pass of", site.forward),
    )
  );
}

/** A bar on a logarithmic scale from 1e-9 to 1. */
function errorBar(relative) {
  const decades = 9;
  const share = typeof relative === "number" ? 1 + Math.log10(relative) / decades : 1;
  const width = relative === 0 ? 0 : 100 * clamp(share, 0.02, 1);
  return el("div.error-bar", el("div", { style: { width: `${width}%` } }));
}

function modulesSection({ modules, modules_left_out }, reveal) {
  if (!modules?.some((module) => module.differing > 0)) return null;
  const rows = modules.map((module) => [
    el("button.link", { type: "button", onclick: () => reveal(module.launch) }, module.name),
    `${grouped(module.differing)} of ${grouped(module.compared)}`,
    brief(module.absolute),
    brief(module.relative),
    errorBar(module.relative),
  ]);
  return el(
    "section.modules",
    el(
      "div.heading",
      el("h2", "The error by module"),
      el("span.muted", "in the order in which they ran"),
    ),
    el(
      "div.card",
      el(
        "div.body",
        table("table.steps", ["Module", "Differing", "Absolute", "Of its largest value", ""], rows),
      ),
    ),
    modules_left_out > 0 &&
      el("p.muted", `There was no room for ${counted(modules_left_out, "more module")}.`),
  );
}
