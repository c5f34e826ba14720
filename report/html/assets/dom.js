// Building the page. Strings only ever become text nodes, so nothing from a snapshot is markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(node.style, value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  return put(node, children);
}

/** Replaces a node's children. Lists are flattened, and what is absent is skipped. */
function put(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

/** el("p.note", {title: "…"}, "text"). The attributes may be left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  return fill(node, children[0]?.constructor === Object ? children.shift() : {}, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function button(label, onclick, title) {
  return el("button", { type: "button", onclick, title, "aria-label": title }, label);
}

/** Buttons of which one is pressed, at first the one at `chosen`. */
function switcher(labels, choose, chosen = 0) {
  const press = (place) =>
    buttons.forEach((each, i) => each.setAttribute("aria-pressed", i === place));
  const buttons = labels.map((label, place) =>
    button(label, () => {
      press(place);
      choose(place);
    }),
  );
  press(chosen);
  return el("div.group", buttons);
}

function table(selector, headings, rows) {
  return el(
    "div.scrolls",
    el(
      selector,
      headings &&
        el(
          "thead",
          el(
            "tr",
            headings.map((heading) => el("th", heading)),
          ),
        ),
      el(
        "tbody",
        rows.map((row) =>
          el(
            "tr",
            row.map((cell) => el("td", cell)),
          ),
        ),
      ),
    ),
  );
}

/** It wraps between words, and not after an option's dashes. */
function commandText(command) {
  return el(
    "code",
    command.split(/( )/).map((word) => (word.startsWith("-") ? el("span.word", word) : word)),
  );
}

function commandBox(command) {
  const code = commandText(command);
  const copy = button("Copy", () => {
    getSelection().selectAllChildren(code);
    navigator.clipboard?.writeText(command).then(
      () => put(copy, "Copied"),
      () => {},
    );
  });
  return el("div.command", code, copy);
}

const darkScheme = matchMedia("(prefers-color-scheme: dark)");

/** Calls `draw` when the node gets a width, when that changes, and when the theme does. */
function keepDrawn(node, draw) {
  let width = 0;
  new ResizeObserver(() => {
    if (node.clientWidth !== width && node.clientWidth !== 0) {
      width = node.clientWidth;
      requestAnimationFrame(() => node.isConnected && draw());
    }
  }).observe(node);
  const redraw = () => {
    if (!node.isConnected) darkScheme.removeEventListener("change", redraw);
    else if (node.clientWidth !== 0) draw();
  };
  darkScheme.addEventListener("change", redraw);
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const grouped = (whole) => whole.toLocaleString("en-US");
const counted = (count, one, many = `${one}s`) => `${grouped(count)} ${count === 1 ? one : many}`;
const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A few significant digits. What is not finite comes as a string, and stays one. */
function brief(value, digits = 4) {
  if (typeof value === "string") return value;
  return realText(Number(value.toPrecision(digits)), 1e6);
}

/** As the terminal writes it: with an exponent below 1e-4, and from `large` up. */
function realText(value, large = 1e16) {
  if (Number.isNaN(value)) return "nan";
  const sign = value < 0 || Object.is(value, -0) ? "-" : "";
  const magnitude = Math.abs(value);
  if (magnitude === Infinity) return `${sign}inf`;
  if (magnitude === 0 || (magnitude >= 1e-4 && magnitude < large)) return sign + magnitude;
  return sign + magnitude.toExponential().replace(/e([+-])(\d)$/, "e$10$2");
}

function shellQuoted(word) {
  return /^[\w/.+=:,@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
