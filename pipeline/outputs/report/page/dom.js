// Elements and widgets. Text from a page only ever becomes a text node.
import { sortedBy } from "report/data.js";

const SVG_TAGS = ["svg", "rect", "line", "circle"];
// Characters that could hide or reorder text are spelt out.
const UNSAFE = /[^\P{Cc}\n\t]|[\u2028-\u202e\u2066-\u2069]/gu;
const spelt = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
const MOST_AT_ONCE = 200;

// `kind` is a tag and its classes, as in `p.muted`. Children may be nested, and empty ones are left out.
export function el(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  for (const child of children.flat(Infinity).filter(Boolean)) {
    if (child.constructor === Object) setAll(made, child);
    else made.append(child instanceof Node ? child : String(child).replace(UNSAFE, spelt));
  }
  return made;
}

export function setAll(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value || value === 0 || value === "") element.setAttribute(name, value);
  }
}

// Its kind is its class, and names its paint in `page.css`.
export const shape = (tag, kind, place) => el(`${tag}.${kind}`, { fill: `var(--${kind})` }, place);
export const number = (value) => value.toLocaleString("en-US");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const joined = (parts, between = ", ") => parts.map((part, at) => [at > 0 && between, part]);
export const remark = (...children) => el("p.muted", children);
export const notice = (...children) => el("div.notice", { role: "note" }, children);
export const commands = (...lines) => el("pre.commands", lines.filter(Boolean).join("\n"));

// Only a web address becomes a link: a ticket is whatever somebody typed.
export function webLink(address, text = address) {
  return /^https?:\/\//i.test(address) ? el("a", { href: address, rel: "noreferrer" }, text) : text;
}

export function focusOn(target) {
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
}

// Pairs of a label and its content. Those without content are left out, and a label is not repeated.
export function facts(pairs) {
  const given = pairs.filter((pair) => pair && [pair[1]].flat(Infinity).some(Boolean));
  const pair = ([label, content], at) => [el("dt", label !== given[at - 1]?.[0] && label), el("dd", content)];
  return given.length > 0 && el("dl.facts", given.map(pair));
}

// A heading over some rows, or nothing if there are none.
export function part(title, rows, draw) {
  const heading = el("h2", title, " ", el("small", number(rows.length)));
  return rows.length > 0 && el("section", { "data-part": title }, heading, draw(rows));
}

// Draws the first rows into `box`, and returns the button that draws more.
function unfolder(box, rows, draw, first) {
  const button = el("button.more", { click: () => focusOn(show(MOST_AT_ONCE)) });
  function show(count) {
    const made = rows.slice(box.children.length, box.children.length + count).map((row) => draw(row));
    box.append(...made);
    button.textContent = `and ${number(rows.length - box.children.length)} more`;
    button.hidden = box.children.length === rows.length;
    return made[0];
  }
  show(rows.length === first + 1 ? rows.length : first);
  return button;
}

export function folded(rows, draw, first = 5, kind = "div") {
  const box = el(kind);
  return rows.length > 0 && [box, unfolder(box, rows, draw, first)];
}

// `kind` is its class, and `key` what it can be sorted by. A column that no row fills is left out.
export const column = (title, kind, cell, key) => ({ title, kind, cell, key });

export function figure(title, key, show = number) {
  return column(title, "number", (row) => Number.isFinite(key(row)) && show(key(row)), key);
}

// `order` is a column's title, after a minus for the largest first.
export function table(given, rows, { first = 10, sql, order = "", onSort } = {}) {
  const columns = given.filter((one) => one && rows.some((row) => one.cell(row)));
  const cells = (row) => columns.map(({ title, kind, cell }) => el(`td.${kind}`, { "data-label": title }, cell(row)));
  const made = el("div");

  function heading({ title, kind, key }) {
    const state = { [title]: "ascending", [`-${title}`]: "descending" }[order];
    function click() {
      order = (state ? state === "ascending" : kind === "number") ? `-${title}` : title;
      onSort?.(order);
      draw();
      made.querySelector("[aria-sort] button").focus();
    }
    return el(`th.${kind}`, { "aria-sort": state }, key ? el("button", { click }, title) : title);
  }

  function draw() {
    const key = columns.find(({ title }) => title === order.replace(/^-/, ""))?.key;
    const shown = key ? sortedBy(rows, key, order.startsWith("-") ? -1 : 1) : rows;
    const [head, body] = [el("thead", el("tr", columns.map(heading))), el("tbody")];
    const more = unfolder(body, shown, (row) => el("tr", cells(row)), first);
    const note = sql && el("details.sql", el("summary", "SQL"), el("pre", sql));
    made.replaceChildren(el("table", head, body), el("div.under", more, note));
  }
  draw();
  return made;
}

export const tablePart = (title, rows, columns, options) => part(title, rows, () => table(columns, rows, options));
