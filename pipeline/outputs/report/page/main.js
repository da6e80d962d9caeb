// Draws the page that the address names, and moves the focus and the scroll position as a web site would.
import { unpack, valuesOf } from "report/data.js";
import { el, focusOn, joined, notice, webLink } from "report/dom.js";
import { incidentPage, incidentsPage } from "report/incidents.js";
import { modelGrid, modelPage, subjectPage } from "report/models.js";
import { addressOf, hasModel, link, runName, toRun, view } from "report/names.js";
import { failuresPage, historyPage, paddingPage, runPage } from "report/overview.js";
import { FILTERS, listPage } from "report/search.js";

const find = (selector) => document.querySelector(selector);
const [main, picker, search] = ["main", "#feed", "#search"].map(find);
const feeds = await unpack(find("#data").textContent);

// Each with its title, its page, and whether a feed has it.
const SECTIONS = new Map([
  ["run", ["Run", runPage, () => true]],
  ["models", ["Models", () => [el("h1", "Models"), modelGrid(view, 100)], (feed) => feed.models.length]],
  ["incidents", ["Incidents", incidentsPage, (feed) => feed.incidents.length + feed.marks.length]],
  ["history", ["History", historyPage, () => true]],
  ["causes", ["Failures", failuresPage, (feed) => feed.causes.length + feed.suspects.length + feed.flaky.length]],
  ["tests", ["Tests", listPage, (feed) => feed.tests.length]],
  ["configs", ["Configs", listPage, (feed) => feed.configs.length]],
  ["padding", ["Padding", paddingPage, (feed) => feed.padding.length]],
]);
const PARTS_OF_FAILURES = ["suspects", "flaky"];

// For each thing that an address can name, the rows of a feed that fit the name.
const FINDERS = {
  incident: (feed, id) => feed.incidents.filter((one) => one.incident_id.startsWith(id)),
  config: (feed, id) => feed.configs.filter((one) => one.id.startsWith(id)),
  test: (feed, name) => feed.where("subjects", "names", name),
  op: (feed, op) => [...feed.where("ops", "op", op), ...feed.where("subjects", "op", op)],
  model: (feed, model) => (hasModel(feed, model) ? [model] : feed.where("uses", "models", model)),
};

function runsNamed(feed, name = feed.latest.time) {
  const time = name.replace("T", " ").replace(/Z$/, "");
  const exact = feed.runs.filter((run) => [run.time, `${run.time} 00:00:00`].includes(time));
  const hasCommit = (run) => name.length >= 4 && run.commit?.startsWith(name);
  return exact.length ? exact : feed.runs.filter((run) => (time[9] && run.time.startsWith(time)) || hasCommit(run));
}

function pager({ feed, run, place }) {
  const step = (other, text) => (other && other !== run ? link({ ...place, ...toRun(other) }, text) : el("span", text));
  const [previous, next] = [step(feed.runs[run.run - 1], "← Previous"), step(feed.runs[run.run + 1], "Next →")];
  const job = run.link && [" · ", webLink(run.link, "its CI job")];
  const name = el("span", run.is_latest ? "Run " : "As of run ", el("b", runName(run)), job);
  return el("div.pager", name, el("span.steps", previous, next, step(feed.latest, "Latest")));
}

function sectionOf(place) {
  if (PARTS_OF_FAILURES.includes(place.section)) return "causes";
  if (SECTIONS.has(place.section)) return place.section;
  return ["incident", "config", "test", ...FILTERS].some((name) => place[name]) ? null : "run";
}

// If the address names what the report lacks, nothing else is shown: it could be taken for what was asked for.
function refusalOf({ feed, run, place }) {
  const refusal = (text, choices = []) => notice(el("h1", text), el("p", joined(choices)));
  const allFeeds = [...feeds.keys()].map((name) => link({ feed: name, run: "" }, name));
  if (!feed) return refusal(`Unknown feed: this report has no feed '${place.feed}'. It has:`, allFeeds);
  const unknown = (name) => `Unknown ${name}: this report of feed ${feed.name} has no ${name} '${place[name]}'.`;
  const offered = (runs) => runs.map((one) => link({ ...place, ...toRun(one) }, runName(one)));
  const runs = runsNamed(feed, place.run);
  if (runs.length > 1) return refusal(`'${place.run}' fits ${runs.length} runs:`, offered(runs));
  if (!run) return refusal(`${unknown("run")} Its latest are:`, offered(feed.runs.slice(-6)));
  for (const name of Object.keys(FINDERS).filter((one) => place[one])) {
    const rows = FINDERS[name](feed, place[name]);
    const ids = { incident: rows, config: valuesOf(rows, "id") }[name] ?? [];
    if (!rows.length) return refusal(unknown(name));
    if (ids.length > 1) return refusal(`'${place[name]}' starts ${ids.length} ids. Give more of it.`);
  }
}

function pageOf({ feed, place }) {
  const named = ["config", "test", "incident"].find((name) => place[name]);
  if (named) return (named === "incident" ? incidentPage : subjectPage)(view, FINDERS[named](feed, place[named]));
  if (place.model && place.section === "models") return modelPage(view, feed.joined(place.model));
  return (SECTIONS.get(sectionOf(place))?.[1] ?? listPage)(view);
}

// A link need not name its feed: the first that has what it names is taken.
function readAddress() {
  const place = Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value));
  const named = Object.keys(FINDERS).filter((name) => place[name]);
  const fits = (opened) => named.every((name) => FINDERS[name](opened(), place[name]).length);
  const feed = (place.feed ? feeds.get(place.feed) : ([...feeds.values()].find(fits) ?? [...feeds.values()][0]))?.();
  const runs = feed ? runsNamed(feed, place.run) : [];
  Object.assign(view, { feed, run: runs.length === 1 ? runs[0] : null, place });
}

function drawHeader({ feed, run, place }) {
  const sections = [...SECTIONS].filter(([, [, , isThere]]) => run && isThere(feed));
  const item = ([section, [title]]) => link({ section }, { "aria-current": section === sectionOf(place) }, title);
  find("nav").replaceChildren(...sections.map(item));
  picker.value = feed?.name ?? "";
  if (search.value !== (place.q ?? "")) search.value = place.q ?? "";
  document.title = run ? `optrace: ${feed.name}, ${run.time}` : "optrace";
}

// The pages that Back can return to stay as they were left, with their lists unfolded.
const MOST_VISITS = 20;
const visits = new Map();
let visit = {};

function follow() {
  const focused = document.activeElement;
  visit.top = scrollY;
  readAddress();
  drawHeader(view);
  const earlier = visits.get(history.state);
  visit = earlier ?? { page: el("div", refusalOf(view) ?? [pager(view), pageOf(view)]), top: 0 };
  if (!earlier) history.replaceState(Math.random(), "");
  visits.set(history.state, visit);
  if (visits.size > MOST_VISITS) visits.delete(visits.keys().next().value);
  main.replaceChildren(visit.page);
  scrollTo(0, visit.top);
  const { section } = view.place;
  const part = !earlier && PARTS_OF_FAILURES.includes(section) && find(`[data-part=${section} i] h2`);
  if (part) part.scrollIntoView();
  const sameField = focused.matches("select[name]") && find(`select[name=${focused.name}]`);
  if (focused !== picker && focused !== search) focusOn(sameField || visit.focused || part || find("h1"));
  find("#tip").hidden = true;
}

main.addEventListener("focusin", ({ target }) => (visit.focused = target));
find("#skip").addEventListener("click", (event) => {
  event.preventDefault();
  focusOn(find("h1"));
});
picker.addEventListener("change", () => (location.hash = addressOf({ feed: picker.value, run: "" })));
search.addEventListener("input", () => {
  const address = addressOf({ ...(find(".filters") && view.place), q: search.value });
  // Back should undo a search, and not each of its letters.
  history[view.place.q ? "replaceState" : "pushState"](null, "", address);
  follow();
});
history.scrollRestoration = "manual";
addEventListener("hashchange", follow);
find("header").hidden = false;
follow();
