// Charts with a column for each run. They are laid out in percent, and so fit any width.
import { el, setAll, shape } from "report/dom.js";
import { addressOf, runName, swatch, toRun, view } from "report/names.js";

const MOST_COLUMNS_WITH_GAPS = 60;
const percent = (share) => `${100 * share}%`;
const total = () => view.feed.runs.length;
const middle = (run) => percent((run + 0.5) / total());
const isDense = () => total() > MOST_COLUMNS_WITH_GAPS;

export function box(kind, run, length = 1, top = 0, height = 1) {
  const width = percent(length / total() - (isDense() ? 0 : Math.min(0.06 / total(), 0.002)));
  return shape("rect", kind, { x: percent(run / total()), width, y: percent(top), height: percent(height) });
}

export function dot(kind, run, y = 0.5) {
  return shape("circle", kind, { cx: middle(run), cy: percent(y), r: isDense() ? 2.4 : 3.2 });
}

export const rule = (kind, run) => el(`line.${kind}`, { x1: middle(run), x2: middle(run), y1: 0, y2: "100%" });

// A class for each run. In a long history, neighbours of one class become one box.
export function strip(kindOf, ...marks) {
  const kinds = view.feed.runs.map(kindOf);
  const starts = [...kinds.keys()].filter((run) => !isDense() || kinds[run] !== kinds[run - 1]);
  const boxes = starts.map((run, at) => box(kinds[run], run, (starts[at + 1] ?? kinds.length) - run));
  return el("svg.strip", boxes, marks);
}

// A value for each run, or null. Returns the chart, and the ends of its axis.
export function plot(values, { kindOf = () => "point", threshold = null, marks } = {}) {
  const known = [...values, threshold].filter((value) => value !== null);
  const [least, high] = [Math.min(...known), Math.max(...known)];
  // An axis that spanned only the noise would make it look like a change.
  const low = threshold === null ? Math.min(least, 0.8 * high) : least;
  const y = (value) => 0.9 - (0.8 * (value - low)) / (high - low || 1);
  const line = (kind, x1, from, x2, to) => el(`line.${kind}`, { x1, x2, y1: percent(y(from)), y2: percent(y(to)) });
  const runs = [...values.keys()].filter((run) => values[run] !== null);
  const made = el(
    "svg.plot",
    marks,
    threshold !== null && line("threshold", 0, threshold, "100%", threshold),
    runs.slice(1).map((run, at) => line("", middle(runs[at]), values[runs[at]], middle(run), values[run])),
    runs.map((run) => dot(kindOf(run), run, y(values[run]))),
  );
  return [made, low, high];
}

// A chart beside its label. The pointer, a finger or the keyboard picks a run, which `describe` puts into words.
export function chart(label, svg, describe, leadsTo = () => ({})) {
  const { runs } = view.feed;
  const tip = document.getElementById("tip");
  let current = view.run.run;
  const cursor = box("cursor", current);
  const side = el("div.label", label);

  function point(run) {
    current = Math.max(0, Math.min(runs.length - 1, run));
    tip.textContent = `${runName(runs[current])}\n${describe(runs[current])}`;
    tip.hidden = false;
    cursor.setAttribute("x", percent(current / runs.length));
    setAll(svg, { "aria-valuenow": current, "aria-valuetext": tip.textContent });
    const { left, width, bottom } = svg.getBoundingClientRect();
    const wanted = left + ((current + 0.5) / runs.length) * width - tip.offsetWidth / 2;
    tip.style.left = `${Math.max(4, Math.min(wanted, document.body.clientWidth - tip.offsetWidth - 4))}px`;
    tip.style.top = `${scrollY + bottom + 6}px`;
  }
  function pointermove({ clientX }) {
    const { left, width } = svg.getBoundingClientRect();
    point(Math.floor(((clientX - left) / width) * runs.length));
  }
  const open = () => (location.hash = addressOf({ ...toRun(runs[current]), ...leadsTo(runs[current]) }));
  function keydown(event) {
    const run = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity }[event.key];
    if (event.key === "Enter") open();
    if (run === undefined || event.altKey) return;
    event.preventDefault();
    point(run);
  }
  const [focus, blur] = [() => point(current), () => (tip.hidden = true)];
  setAll(svg, { tabindex: 0, role: "slider", "aria-label": side.textContent, "aria-valuemax": runs.length - 1 });
  setAll(svg, { pointermove, click: pointermove, keydown, focus, blur, pointerleave: blur });
  setAll(svg, { click: open, "aria-valuenow": current });
  svg.append(cursor);
  return el("div.chart", side, svg);
}

export function legend(key) {
  const items = Object.entries(key).map(([kind, text]) => text && el("span", swatch(kind), text));
  return el("p.legend", items);
}

// The dates below some charts, with a pointer to the chosen run, and what the charts' classes mean.
export function axis(key = {}) {
  const dates = [view.feed.runs[0], view.feed.latest].map((run) => el("span", run.time.slice(0, 10)));
  const chosen = el("svg", { "aria-hidden": "true" }, box("chosen", view.run.run));
  return [el("div.chart", el("div"), el("div.axis", chosen, dates)), legend({ ...key, chosen: "this run" })];
}
