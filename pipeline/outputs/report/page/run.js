// A run's page: its triage, its models and its commits.
import { axis, box, chart, dot } from "report/charts.js";

import { groupBy, inRun, sortedBy } from "report/data.js";
import { el, folded, notice, number, part, remark } from "report/dom.js";
import { commitList, entryOf } from "report/incidents.js";
import { modelGrid, workloadParts } from "report/models.js";
import { STATES, changeName, countsOf, link, spaced, swatch, toRun, view } from "report/names.js";

const CARDS = ["news", "worse", "gaps", "known"];
const SECTIONS = ["tests", "configs"];
const MOST_CARDS = 5;

function totalsOf(run, section) {
  const { passing_tests: pass, failing_tests: fail, expected_failures: xfail, tests } = run;
  if (section === "tests") return { fail: fail - xfail, xfail, pass, unknown: tests - pass - fail };
  return { fail: run.fail, mixed: run.mixed, pass: run.pass, fallback: run.fallback, unknown: run.unknown };
}

const hasResults = (run, section) => (section === "tests" ? run.tests > 0 : run.pass + run.mixed + run.fail > 0);

function tiles({ feed, run }, section) {
  const tile = (count, label, place) => link({ section, ...place }, el("b", number(count)), label);
  const total = ([verdict, count]) =>
    count > 0 && tile(count, el("span", swatch(verdict), STATES[verdict]), { verdict });
  const change = ([kind, own]) => tile(groupBy(own, "subject").size, changeName(kind), { change: spaced(kind) });
  const isOwn = (one) => one.subject?.is_test === (section === "tests") && one.kind !== "baseline";
  const changes = [...groupBy(feed.where("events", "run_at", run.run).filter(isOwn), "kind")].map(change);
  const totals = hasResults(run, section) ? Object.entries(totalsOf(run, section)).map(total) : [];
  return totals.length + changes.length > 0 && el("div.tiles", el("b", section), totals, changes);
}

function trend({ feed }) {
  const section = SECTIONS.find((one) => feed.runs.some((run) => hasResults(run, one)));
  const partsOf = (run) => (section ? totalsOf(run, section) : { heat0: run.traces });
  const most = Math.max(1, ...feed.runs.map((run) => Object.values(partsOf(run)).reduce((a, b) => a + b)));
  function bar(run) {
    let top = 1;
    const boxes = Object.entries(partsOf(run)).map(([state, count]) => {
      const height = (0.85 * count) / most;
      return count > 0 && box(state, run.run, 1, (top -= height), height);
    });
    return [boxes, run.needs_a_person && dot("incident", run.run, 0.05)];
  }
  const describe = (run) => `${run.headline}\n${section ? countsOf(partsOf(run)) : `${number(run.traces)} traces`}`;
  const label = [el("b", "Run by run"), el("div", `up to ${number(most)} ${section ?? "traces"}`)];
  return [chart(label, el("svg.trend", feed.runs.map(bar)), describe), axis({ incident: "needed a person" })];
}

export function runPage({ feed, run }) {
  const entries = groupBy(sortedBy(inRun(feed.entries, run), "rank"), "list");
  const command = el("code", `optrace triage ${toRun(run).run} --feed ${feed.name}`);
  function list({ name, title, most }) {
    const isCard = CARDS.includes(name);
    const draw = (rows) => folded(rows, entryOf, Math.min(most, MOST_CARDS), isCard ? "div.cards" : "div.rows");
    return part(title, entries.get(name) ?? [], draw);
  }
  return [
    el(run.needs_a_person ? "h1.bad" : "h1", run.headline),
    run.workloads && el("p.lead", run.workloads),
    run.earlier_news && remark(run.about),
    run.warnings.map((warning) => notice(warning)),
    !run.in_full && notice("The report has no rules, edits or likely commits of a run this old. Run ", command, "."),
    SECTIONS.map((section) => tiles(view, section)),
    feed.runs.length > 1 && trend(view),
    modelGrid(view, 5),
    feed.lists.filter(({ name }) => CARDS.includes(name)).map(list),
    workloadParts(view),
    feed.lists.filter(({ name }) => !CARDS.includes(name)).map(list),
    part("Commits", feed.where("commits", "run_at", run.run), commitList),
  ];
}
