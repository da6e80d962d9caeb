// The pages that look over a whole feed or run: the heat map, the failures and the padding.
import { axis, chart, dot, strip } from "report/charts.js";
import { groupBy, inRun, sortedBy, valuesOf } from "report/data.js";
import { column, counted, el, figure, folded, part, remark, table, tablePart } from "report/dom.js";
import * as names from "report/names.js";

const { chips, link, modelLink, ofRun, opLink, view } = names;
const HEAT = { heat0: "none fails", heat1: "under 5%", heat2: "under 25%", heat3: "under 75%", heat4: "75% or more" };
const isSetback = (one) => one.incident_id && !["baseline", "faster", "more_accurate"].includes(one.kind);
const dotsOf = (events) => valuesOf(events.filter(isSetback), "run_at").map((run) => dot("mark", run));

// `cells` are stretches of runs, and `events` those of the row's op or model.
function heatRow({ label, cells, events, place }) {
  const cellIn = (run) => inRun(cells, run)[0];
  function describe(run) {
    const cell = cellIn(run);
    const counts = cell && (cell.unknown === cell.configs ? counted(cell.traces, "trace") : names.countsOf(cell));
    const kinds = [...groupBy(inRun(events, run), "kind")].map(
      ([kind, own]) => `${own.length} ${names.changeName(kind)}`,
    );
    return [counts || "not in this run", ...kinds].join("; ");
  }
  const boxes = strip((run) => cellIn(run)?.state ?? "absent", dotsOf(events));
  return chart(label, boxes, describe, () => place);
}

function heatMap(title, rows, key) {
  const concern = ({ cells, events }) => [
    inRun(events, view.run).some((one) => one.is_news),
    inRun(cells, view.run)[0]?.fail ?? 0,
    events.filter(isSetback).length,
  ];
  const meanings = { ...key, unknown: "not measured", absent: "absent", mark: "an incident" };
  return part(title, sortedBy(rows, concern, -1), (all) => el("div.heat", folded(all, heatRow, 20), axis(meanings)));
}

export function historyPage({ feed }) {
  const ops = [...groupBy(feed.ops, "op")].map(([op, cells]) => {
    return { label: opLink(op), cells, events: feed.where("events", "op", op), place: { section: "configs", op } };
  });
  const models = [...groupBy(feed.grid, (cell) => `${cell.model} ${cell.target}`).values()].map((cells) => {
    const [{ model, target }] = cells;
    const events = feed.ofModel("events", model).filter((one) => one.target === target);
    return { label: [modelLink(model), names.onTarget("", target)], cells, events, place: names.toModel(model) };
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
  return [
    el("h1", "Failures"),
    parts.some(Boolean) ? parts : remark("No config of this run names an error or a model."),
  ];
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
