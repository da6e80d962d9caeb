// How things are named and linked. The address says what is shown, and `view` is what it says now.
import { groupBy, inRun, resultIn } from "report/data.js";
import { el, folded, number, shape, webLink } from "report/dom.js";

export const view = { feed: null, run: null, place: {} };

// Worst first.
export const STATES = {
  fail: "fail",
  mixed: "mixed",
  xfail: "expected to fail",
  pass: "pass",
  fallback: "on the host",
  unknown: "not measured",
  absent: "absent",
};
export const rankOf = (state) => Object.keys(STATES).indexOf(state);
export const FAILING = ["fail", "mixed", "xfail"];
const LONGEST_NAME = 200;

export const spaced = (name) => name.replaceAll("_", " ");
const CHANGES = { new: "newly failing", other_cause: "failing otherwise", unexpected: "no longer expected" };
export const changeName = (kind) => CHANGES[kind] ?? spaced(kind);
export const onTarget = (name, target) => (target ? `${name} on ${target}` : name);
export const runName = (run) => run.time + (run.commit ? ` (${run.commit.slice(0, 10)})` : "");
export const showPcc = (pcc) => pcc?.toFixed(4);
export const quoted = (text) => (text === null ? "null" : `'${text.replaceAll("'", "''")}'`);
export const inShell = (text) => (/^[\w.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
export const ofFeed = () => `feed = ${quoted(view.feed.name)}`;
export const ofRun = (run = view.run) => `${ofFeed()} and run_at = '${run.time}'`;
const statesOf = (counts) => Object.keys(STATES).filter((state) => counts[state]);
const countOf = (counts) => (state) => `${number(counts[state])} ${STATES[state]}`;
export const countsOf = (counts) => statesOf(counts).map(countOf(counts)).join(", ");

// How many of the tests that a run has are in each state, with the worst `state`. Nothing if it has none.
export function tallyIn(tests, run) {
  const states = tests.map((test) => resultIn(test, run).state).filter((state) => state !== "absent");
  const counts = Object.fromEntries([...groupBy(states, String)].map(([state, own]) => [state, own.length]));
  return states.length > 0 && { ...counts, tests: states.length, state: statesOf(counts)[0] };
}

const SCALES = { ns: [1000, "ns", "µs", "ms", "s"], B: [1024, "B", "KiB", "MiB", "GiB"] };

export function showValue(value, unit = "ns") {
  if (value === null || value === undefined) return null;
  const [step, ...units] = Object.hasOwn(SCALES, unit) ? SCALES[unit] : [1, unit ?? ""];
  const power = units.findLastIndex((_, at) => at === 0 || Math.abs(value) >= step ** at);
  const digits = (value / step ** power).toLocaleString("en-US", { maximumSignificantDigits: 4 });
  return unit === "1/s" ? `${digits}/s` : `${digits} ${units[power]}`.trim();
}

// A link keeps the feed and the run, unless it names others.
export function addressOf(place) {
  const whole = { feed: view.feed?.name, run: view.place.run, ...place };
  return `#${new URLSearchParams(Object.entries(whole).filter(([, value]) => value))}`;
}

export const link = (place, ...children) => el("a", { href: addressOf(place) }, children);
export const toRun = (run) => ({ run: run.time.replace(" ", "T") });
export const toModel = (model) => ({ section: "models", model: view.feed.joined(model) });
export const toSubject = (subject) => ({ [subject.is_test ? "test" : "config"]: subject.id });
export const runLink = (at) => el("span.fit", link(toRun(view.feed.runs[at]), view.feed.runs[at].time));
export const opLink = (op, model, target) => link({ section: "configs", op, model, target }, el("code", op));
export const modelLink = (model) => (model ? link(toModel(model), model) : "(unnamed)");
export const chip = (text, kind = "") => el(`span.chip.${kind}`, text);
export const chips = (names, draw, first = 3) => folded(names, (name) => chip(draw(name)), first, "span");
export const swatch = (kind) => el("svg.swatch", { "aria-hidden": "true" }, shape("rect", kind));
export const stateOf = (state) => el("span.fit", swatch(state), STATES[state]);

export function subjectLink(subject) {
  if (!subject) return el("span.muted", "A config that the report has no room for.");
  const { name } = subject;
  const short = name.length > LONGEST_NAME && !subject.is_test ? `${name.slice(0, LONGEST_NAME)}…` : name;
  return [link(toSubject(subject), el("code", short)), subject.target && [" ", chip(subject.target)]];
}

export function outcomeIn(subject, run) {
  const { state, pcc } = resultIn(subject, run);
  return [stateOf(state), pcc !== null && ` ${showPcc(pcc)}`];
}

export function errorsIn(subject, run) {
  const gistOf = ({ error }) => error?.gist ?? "the call raised";
  const failures = inRun(view.feed.of("failures", subject), run);
  return failures.filter((one) => one.error || one.has_raised).map((one) => el("div.aside", gistOf(one)));
}

export const subjectIn = (subject, run) => [subjectLink(subject), errorsIn(subject, run)];

export const hasModel = (feed, name) =>
  feed.ofModel("models", name).length + feed.where("blocked", "model", name).length > 0;

function placeOf(name) {
  const [subject] = view.feed.where("subjects", "names", name);
  if (subject) return toSubject(subject);
  if (hasModel(view.feed, name)) return toModel(name);
  return view.feed.where("ops", "op", name).length > 0 && { section: "configs", op: name };
}

export function commitLink({ commit, link, uplift, repository }) {
  const name = el("code", uplift && `${repository.split("/").at(-1)}@`, commit.slice(0, 10));
  return link ? webLink(link + commit, name) : name;
}

// The triage's words, in which each id, test, model and op of the feed becomes a link.
export function linked(text, separators = [/( {2})/, /(, |: | on | and | of | \(|\))/]) {
  const place = placeOf(text);
  if (place) return link(place, text);
  return separators.length ? text.split(separators[0]).map((piece) => linked(piece, separators.slice(1))) : text;
}

export function factOf([label, text, isCode]) {
  const hash = label === "Commit" && text.match(/[0-9a-f]{10}/)?.[0];
  const commit = hash && view.feed.commits.find((one) => one.commit.startsWith(hash));
  if (commit) return [label, [commitLink(commit), text.slice(text.indexOf(" "))]];
  if (label === "Marked") return [label, text.split(/(https?:\/\/[^\s,)]+)/).map((piece) => webLink(piece))];
  return [label, label === "Error" ? el("code", text) : el(isCode ? "code" : "span", linked(text))];
}
