// The pages that look over a whole run or feed: the triage, the heat map, the failures and the padding.
import { axis, box, chart, dot, strip } from "report/charts.js";
import { groupBy, inRun, sortedBy, valuesOf } from "report/data.js";
import { column, counted, el, figure, folded, notice, number, part, remark, table, tablePart } from "report/dom.js";
import { commitList, entryOf } from "report/incidents.js";
import { editsPart, modelGrid, timesPart } from "report/models.js";
import * as names from "report/names.js";

const { STATES, changeName, chips, countsOf, link, modelLink, ofRun, opLink, spaced, swatch, toRun, view } = names;
const CARDS = ["news", "worse", "gaps", "known"];
const SECTIONS = ["tests", "configs"];
const MOST_CARDS = 5;
const HEAT = { heat0: "none fails", heat1: "under 5%", heat2: "under 25%", heat3: "under 75%", heat4: "75% or more" };
const isSetback = (one) => one.incident_id && !["baseline", "faster", "more_accurate"].includes(one.kind);
const dotsOf = (events) => valuesOf(events.filter(isSetback), "run_at").map((run) => dot("mark", run));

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
    editsPart(inRun(feed.where("edits", "is_shared", true), run)),
    timesPart("Where the time goes", feed.times, "profile", 5),
    feed.lists.filter(({ name }) => !CARDS.includes(name)).map(list),
    part("Commits", feed.where("commits", "run_at", run.run), commitList),
  ];
}

// `events` are those of the row's op or model.
function heatRow({ label, cellIn, events, place }) {
  function describe(run) {
    const cell = cellIn(run);
    const counts = cell && (cell.op && cell.unknown === cell.configs ? counted(cell.traces, "trace") : countsOf(cell));
    const kinds = [...groupBy(inRun(events, run), "kind")].map(([kind, own]) => `${own.length} ${changeName(kind)}`);
    return [counts || "not in this run", ...kinds].join("; ");
  }
  const boxes = strip((run) => cellIn(run)?.state ?? "absent", dotsOf(events));
  return chart(label, boxes, describe, () => place);
}

function heatMap(title, rows, key) {
  const concern = ({ cellIn, events }) => [
    inRun(events, view.run).some((one) => one.is_news),
    cellIn(view.run)?.fail ?? 0,
    events.filter(isSetback).length,
  ];
  const meanings = { ...key, unknown: "not measured", absent: "absent", mark: "an incident" };
  return part(title, sortedBy(rows, concern, -1), (all) => el("div.heat", folded(all, heatRow, 20), axis(meanings)));
}

export function historyPage({ feed }) {
  const ops = [...groupBy(feed.ops, "op")].map(([op, cells]) => {
    const cellIn = (run) => inRun(cells, run)[0];
    return { label: opLink(op), cellIn, events: feed.where("events", "op", op), place: { section: "configs", op } };
  });
  const tested = sortedBy(feed.tests, (test) => [test.model, test.target]).filter((test) => test.model);
  const models = [...groupBy(tested, (test) => `${test.model} ${test.target}`).values()].map((tests) => {
    const [[{ model, target }], cellIn] = [tests, (run) => names.tallyIn(tests, run)];
    const events = feed.ofModel("events", model).filter((one) => one.target === target);
    return { label: [modelLink(model), names.onTarget("", target)], cellIn, events, place: names.toModel(model) };
  });
  const dots = dotsOf(feed.incidents.filter((one) => !one.is_baseline));
  const boxes = strip((run) => (run.needs_a_person ? "heat2" : "blank"), dots);
  const all = chart(el("b", "All incidents"), boxes, (run) => run.headline);
  return [
    el("h1", "History"),
    remark("A cell leads to its run. With the keyboard, use the arrow keys and Enter."),
    el("div.heat", all),
    heatMap("Models", models, { pass: "pass", fail: "fail", xfail: "expected to fail" }),
    heatMap("Ops", ops, { ...HEAT, edited: feed.ops.some((one) => one.state === "edited") && "more or fewer calls" }),
  ];
}

export function failuresPage({ feed, run }) {
  const toCause = (cause, model) =>
    el("div", link({ section: "configs", cause, model }, el("code", cause.slice(0, 300))));
  const cause = column("Error, with its numbers masked", "main", (row) => [toCause(row.cause), chips(row.ops, opLink)]);
  const causes = column("Causes", "main", (row) => folded(row.causes, (one) => toCause(one, row.model), 2));
  const model = column("Model", "wide", ({ model }) => link({ section: "configs", model, change: "failing" }, model));
  const models = column("Models", "wide", (row) => chips(row.models, modelLink));
  const [configs, flips] = [figure("Configs", (row) => row.configs), figure("Flips", (row) => row.flips)];
  const subject = column("Name", "main", (row) => names.subjectIn(row.subject, run));
  const result = column("Result", "fit", (row) => row.subject && names.outcomeIn(row.subject, run));
  const from = (name, where = ofRun()) => ({ sql: `from ${name} where ${where}`, order: "-Configs" });
  const parts = [
    tablePart("Causes", inRun(feed.causes, run), [cause, configs, models], from("failure_causes")),
    tablePart("Blocked models", inRun(feed.blocked, run), [model, configs, causes], from("blocked_models")),
    run.is_latest && tablePart("Suspects", feed.suspects, [subject, result, models], from("suspects")),
    run.is_latest &&
      tablePart("Flaky", feed.flaky, [subject, flips], from("flaky", `${names.ofFeed()} and is_current`)),
  ];
  const none = remark("No config of this run names an error or a model.");
  return [el("h1", "Failures"), parts.some(Boolean) ? parts : none];
}

export function paddingPage({ feed }) {
  const bytes = (value) => names.showValue(value, "B");
  const columns = [
    column("Tensor", "main", (row) => link({ config: row.config_id }, el("code", `${row.dtype ?? ""}[${row.shape}]`))),
    column("Of", "", (row) => [opLink(row.op), ` ${row.role} ${row.position}`]),
    figure("Holds", (row) => row.logical_bytes, bytes),
    figure("Takes", (row) => row.allocated_bytes, bytes),
  ];
  const order = `order by wasted_bytes desc, variant_id, role, position limit ${feed.padding.length}`;
  const sql = `from padding_waste_in(${names.quoted(feed.name)}, '${feed.latest.time}') ${order}`;
  const about = remark(`The tensors that waste most in the latest run, ${feed.latest.time}.`);
  return [el("h1", "Memory lost to padding"), about, table(columns, feed.padding, { first: 15, sql })];
}
