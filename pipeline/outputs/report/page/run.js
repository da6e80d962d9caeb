// A run's page: its triage, its models and its commits.
import { axis, box, chart, dot } from "report/charts.js";

import { groupBy, inRun, sortedBy } from "report/data.js";
import { el, folded, notice, number, part, remark } from "report/dom.js";
import { commitList, entryOf } from "report/incidents.js";
import { modelGrid, workloadParts } from "report/models.js";
import { STATES, countsOf, link, spaced, swatch, toRun, view } from "report/names.js";

const CARDS = ["news", "worse", "gaps", "known"];
const MOST_CARDS = 5;

// A run of tests is told by its tests, and any other by its configs.
function totalsOf(run) {
  const { passing_tests: pass, failing_tests: fail, expected_failures: xfail, tests, mixed, fallback, unknown } = run;
  if (view.feed.latest.tests) return { fail: fail - xfail, xfail, pass, unknown: tests - pass - fail };
  return { fail: run.fail, mixed, pass: run.pass, fallback, unknown };
}

function tiles({ feed, run }) {
  const tile = (count, label, place) => link(place, el("b", number(count)), label);
  const section = feed.latest.tests ? "tests" : "configs";
  const totals = Object.entries(totalsOf(run)).filter(([state, count]) => count || state === "fail");
  const events = feed.where("events", "run_at", run.run).filter((one) => one.subject && one.kind !== "baseline");
  const changes = groupBy(events, (one) => `${one.subject.is_test ? "tests" : "configs"} ${spaced(one.kind)}`);
  const changeTile = ([label, own]) => {
    const place = { section: label.split(" ")[0], change: spaced(own[0].kind) };
    return tile(new Set(own.map((one) => one.subject)).size, label, place);
  };
  const totalTile = ([verdict, count]) => tile(count, [swatch(verdict), STATES[verdict]], { section, verdict });
  return el("div.tiles", (run.has_verdicts || run.tests > 0) && totals.map(totalTile), [...changes].map(changeTile));
}

function trend({ feed }) {
  const hasVerdicts = feed.runs.some((run) => run.has_verdicts || run.tests);
  const partsOf = (run) => (hasVerdicts ? totalsOf(run) : { heat0: run.traces });
  const most = Math.max(1, ...feed.runs.map((run) => Object.values(partsOf(run)).reduce((a, b) => a + b)));
  function bar(run) {
    let top = 1;
    const boxes = Object.entries(partsOf(run)).map(([state, count]) => {
      const height = (0.85 * count) / most;
      return count > 0 && box(state, run.run, 1, (top -= height), height);
    });
    return [boxes, run.needs_a_person && dot("incident", run.run, 0.05)];
  }
  const noun = feed.latest.tests ? "Tests" : hasVerdicts ? "Configs" : "Calls";
  const describe = (run) => `${run.headline}\n${hasVerdicts ? countsOf(totalsOf(run)) : `${number(run.traces)} calls`}`;
  const label = [el("b", `${noun} by run`), el("div", `up to ${number(most)}`)];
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
    run.is_latest && run.about.includes("With the news") && remark(run.about),
    run.warnings.map((warning) => notice(warning)),
    !run.in_full && notice("The report has no rules, edits or likely commits of a run this old. Run ", command, "."),
    tiles(view),
    feed.runs.length > 1 && trend(view),
    feed.lists.filter(({ name }) => CARDS.includes(name)).map(list),
    modelGrid(view, 8),
    workloadParts(view),
    feed.lists.filter(({ name }) => !CARDS.includes(name)).map(list),
    part("Commits", feed.where("commits", "run_at", run.run), commitList),
  ];
}
