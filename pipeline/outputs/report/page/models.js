// The pages of a model, a config and a test, which share their plots, and the grid of models by target.
import { axis, chart, plot, rule, strip } from "report/charts.js";
import { distinct, groupBy, inRun, resultIn, sortedBy, sum, valuesOf } from "report/data.js";
import { column, commands, counted, el, facts, figure, folded, joined, part } from "report/dom.js";
import { remark, table, tablePart } from "report/dom.js";
import { incidentsPart, marksPart } from "report/incidents.js";
import * as names from "report/names.js";

const { STATES, chips, link, modelLink, onTarget, quoted, rankOf, showPcc, showValue, spaced, view } = names;
const labelOf = (title, ...lines) => [el("b", title), lines.map((line) => line && el("div", line))];

// A graph names only the architecture, and so is of each machine that has it.
const isOn = (row, target) => [target, view.feed.where("models", "target", target)[0]?.arch].includes(row.target);
const seriesOf = (model) => view.feed.ofModel("measures", model).filter((series) => !series.calls);

function cellOf({ feed, run }, { model, events }, target) {
  const here = (row) => row.target === target;
  const tests = names.tallyIn(feed.ofModel("tests", model).filter(here), run);
  const series = seriesOf(model).find((one) => here(one) && valueIn(one, run) !== null);
  const own = feed.ofModel("models", model).some(here) ? events.filter((one) => isOn(one, target)) : [];
  const change = ([kind, rows]) => names.chip(names.changeName(kind), rows.some((one) => one.is_news) ? "bad" : "");
  const parts = [
    tests && (tests.tests > 1 ? [names.swatch(tests.state), names.countsOf(tests)] : names.stateOf(tests.state)),
    series && el("span.fit", tests && "· ", showValue(valueIn(series, run), series.unit)),
    ...[...groupBy(own, "kind")].map(change),
  ];
  return parts.some(Boolean) && parts.map((one) => one && [one, " "]);
}

// What is news comes first, and then what fails.
export function modelGrid({ feed, run }, first) {
  const changes = feed.where("events", "run_at", run.run).filter((one) => one.model && one.kind !== "baseline");
  const byModel = groupBy(changes, (one) => feed.joined(one.model));
  const rows = valuesOf(feed.models, "joined").flatMap((model) => {
    const [tests, events] = [names.tallyIn(feed.ofModel("tests", model), run), byModel.get(model) ?? []];
    const worst = rankOf(names.FAILING.includes(tests.state) ? tests.state : "pass");
    const isMeasured = seriesOf(model).some((one) => valueIn(one, run) !== null);
    const isThere = isMeasured || tests || events.length + inRun(feed.ofModel("times", model), run).length;
    const order = [!events.some((one) => one.is_news), worst > 0, !events.length, worst];
    return isThere ? { model, events, order } : [];
  });
  const measured = [...feed.tests, ...feed.measures].filter((one) => one.model && !one.calls);
  const targets = valuesOf(measured.length ? measured : feed.models, "target");
  const columns = targets.map((target) => column(target ?? "Result", "", (row) => cellOf(view, row, target)));
  const name = column("Model", "main", (row) => modelLink(row.model), "model");
  return tablePart("Models", sortedBy(rows, "order"), [name, ...columns], { first });
}

function timesCard({ feed, run }, rows, first) {
  const [{ model, target, kind }] = rows;
  const changes = inRun(feed.where("time_changes", "model", model), run).filter((one) => one.target === target);
  const changeOf = (row) => changes.find((one) => one.op === row.op)?.change_ns;
  const percent = (share) => `${(100 * share).toFixed(1)}%`;
  const columns = [
    column("Op", "main", (row) => names.opLink(row.op, model, target), "op"),
    figure("Calls", (row) => row.calls),
    figure("Time of all calls", (row) => row.kernel_ns, showValue),
    figure("Share", (row) => row.share, percent),
    figure("Change", changeOf, (change) => (change > 0 ? "+" : "") + showValue(change)),
    figure("On the host", (row) => row.host_ns, showValue),
  ];
  const where = `(model, target) is not distinct from (${quoted(model)}, ${quoted(target)})`;
  const sql = kind === "profile" && `from model_times(${quoted(feed.name)}, '${run.time}') where ${where}`;
  const gone = changes.filter((one) => !rows.some((row) => row.op === one.op));
  const total = sql ? showValue(sum(rows, "kernel_ns")) : counted(sum(rows, "calls"), "call");
  return el(
    "article",
    el("h3", modelLink(model), onTarget("", target), `: ${total}`),
    table(columns, rows, { first, sql, order: sql ? "-Share" : "-Calls" }),
    gone.map((one) => remark(`${one.op} is no longer called, and took ${showValue(-one.change_ns)}.`)),
  );
}

export function timesPart(title, times, kind, first) {
  const rows = inRun(times, view.run).filter((row) => row.kind === kind);
  const models = [...groupBy(rows, (row) => `${row.model} ${row.target}`).values()];
  return part(title, models, () => folded(models, (own) => timesCard(view, own, first), 3, "div.cards"));
}

// The ops before and after, between those that feed them and those that read them.
function drawingOf({ before, after, makers, readers, differences }) {
  function op({ op, line, inputs, outputs }, ...more) {
    const tensors = el("div.aside", inputs.join(", "), " → ", outputs.join(", "));
    return el("div.op", el("code", op), el("span.aside", ` line ${line}`), tensors, more);
  }
  function side(ops, name) {
    const changed = differences.map((one) => el("div", `${one.what}: `, el("mark", one[name])));
    return el(`div.${name}`, folded(ops, (one) => op(one, changed)) || el("span.muted", "nothing"));
  }
  const [above, below] = [makers, readers].map((ops) => folded(ops, (one) => op(one), 2));
  const sides = [el("b", "Before"), el("b", "After"), side(before, "before"), side(after, "after")];
  return el("div.edit", above && el("div.beside", above, el("div", "↓")), sides, below && el("div.beside", "↓", below));
}

export function editsPart(edits) {
  function card({ title, facts: own, drawing, is_shared, run_at, target }) {
    const when = !is_shared && ["Run", [names.runLink(run_at), onTarget("", target)]];
    return el("article", el("h3", title), facts([when, ...own.map(names.factOf)]), drawing && drawingOf(drawing));
  }
  return part("Graph edits", edits, () => folded(edits, card, 3, "div.cards"));
}

function targetPart({ feed, run }, model, target) {
  const changed = feed.ofModel("events", model).filter((one) => one.kind === "graph_changed" && isOn(one, target));
  const marks = () => valuesOf(changed, "run_at").map((at) => rule("edited", at));
  const tests = feed.ofModel("tests", model).filter((one) => one.target === target);
  const worstFirst = sortedBy(tests, (test) => rankOf(resultIn(test, run).state));
  const series = seriesOf(model).filter((one) => one.target === target);
  return el(
    "section",
    { "data-target": target },
    target && el("h2", `On ${target}`),
    folded(worstFirst, (test) => el("div.test", names.subjectIn(test, run), resultCharts(test, marks)), 3),
    folded(series, (one) => measureChart(one, marks()), 4),
    axis({ edited: changed.length && "its graph changed" }),
  );
}

export function modelPage({ feed, run }, model) {
  const [tests, times, others] = [feed.ofModel("tests", model), feed.ofModel("times", model), feed.namesOf(model)];
  const lists = [
    others.length > 1 && el("span", `Also named ${others.slice(1).join(", ")}`),
    tests.length > 0 && link({ section: "tests", model }, "Its tests"),
    link({ section: "configs", model }, "Its configs"),
  ];
  return [
    el("h1.name", model),
    el("p.steps", lists),
    valuesOf([...tests, ...seriesOf(model)], "target").map((target) => targetPart(view, model, target)),
    incidentsPart("Incidents", feed.ofModel("incidents", model, "models")),
    editsPart(sortedBy(feed.ofModel("edits", model), "run_at", -1)),
    timesPart("Where its time goes", times, "profile", 10),
    timesPart("The calls of its graphs", times, "graph", 5),
    feed.runs.some((one) => !one.in_full) && remark("The report has the edits of only the newest runs."),
    !run.has_details && remark("The report does not have the calls of a run this old."),
  ];
}

function resultCharts(subject, marks = () => null) {
  const results = view.feed.runs.map((run) => resultIn(subject, run));
  const [states, pccs] = [results.map(({ state }) => state), results.map(({ pcc }) => pcc)];
  const describe = ({ run }) => [STATES[states[run]], showPcc(pccs[run])].filter(Boolean).join(", PCC ");
  const boxes = strip(({ run }) => states[run], marks());
  const verdicts = chart(labelOf("Verdict"), boxes, describe);
  if (pccs.every((pcc) => pcc === null)) return verdicts;
  const threshold = subject.is_test ? view.feed.of("cases", subject)[0]?.threshold : view.run.pcc_threshold;
  const [svg, low, high] = plot(pccs, { kindOf: (run) => states[run], threshold, marks: marks() });
  const label = labelOf("PCC", `axis: ${showPcc(low)} to ${showPcc(high)}`, threshold && `dashed: ${threshold} passes`);
  return [verdicts, chart(label, svg, describe)];
}

const valueIn = (series, { run }) => series.values[series.runs.indexOf(run)] ?? null;

function measureChart(series, marks) {
  const values = view.feed.runs.map((run) => valueIn(series, run));
  const [svg, low, high] = plot(values, { marks });
  const shown = (value) => showValue(value, series.unit);
  function describe({ run }) {
    const calls = series.calls?.[series.runs.indexOf(run)];
    return (shown(values[run]) ?? "not measured") + (calls ? `, the median of ${counted(calls, "call")}` : "");
  }
  const whose = series.subject ? modelLink(series.model) : series.name !== series.model && series.name;
  const lines = [`in this run: ${describe(view.run)}`, `axis: ${shown(low)} to ${shown(high)}`, whose];
  return chart(labelOf(series.title || spaced(series.metric), ...lines), svg, describe);
}

function failureOf({ error, has_raised, models, since, until }) {
  const unexplained = has_raised ? "The call raised, and its page gives no error." : "A wrong result, with no error.";
  const gist = error ? el("code", error.gist) : unexplained;
  const what = error?.text === error?.gist ? gist : el("details", el("summary", gist), el("pre", error.text));
  const runs = joined(distinct([since, until - 1]).map(names.runLink), " to ");
  return el("div", what, el("div", runs, " ", chips(models, modelLink)));
}

function subjectOnTarget({ feed, run }, subject) {
  const of = (table) => feed.of(table, subject);
  const hasVerdicts = subject.is_test || feed.runs.some((one) => one.has_verdicts);
  const uses = subject.is_test ? [{ tags: [], models: subject.model ?? [] }] : inRun(of("uses"), run);
  const time = (one) => one.kernel_ns !== null && `, ${showValue(one.kernel_ns)} in all`;
  const calls = (one) => el("div", modelLink(one.model), `: ${counted(one.calls, "call")}`, time(one));
  const presence = (one) => (resultIn(subject, one).state === "absent" ? "absent" : "called");
  const event = (one) => el("div", el("b", names.changeName(one.kind)), " ", one.text);
  const columns = [
    column("Run", "fit", (one) => link(names.toRun(one), names.runName(one))),
    column("Result", "fit", (one) => (hasVerdicts ? names.outcomeIn(subject, one) : presence(one))),
    column("", "main", (one) => [inRun(of("events"), one).map(event), names.errorsIn(subject, one)]),
  ];
  return el(
    "section",
    subject.target && el("h2", `On ${subject.target}`),
    hasVerdicts && resultCharts(subject),
    folded(of("measures"), (series) => measureChart(series), 3),
    (hasVerdicts || of("measures").length > 0) && axis(),
    facts([
      ["In this run", hasVerdicts && [names.outcomeIn(subject, run), of("flaky").length > 0 && ", flaky"]],
      ["Failures", folded(sortedBy(of("failures"), "until", -1), failureOf, 3)],
      ["Models", chips(valuesOf(uses, "models"), modelLink, 8)],
      ["Calls", folded(inRun(of("calls"), run), calls)],
      ["Tensors", spaced(valuesOf(uses, "tags").join(", ")).replaceAll("=", " ")],
    ]),
    table(columns, feed.runs.slice(subject.runs[0]).reverse()),
  );
}

// `subjects` are one config or test, on each of its targets.
export function subjectPage({ feed }, subjects) {
  const [{ id, name, op, is_test }] = subjects;
  const of = (table) => subjects.flatMap((subject) => feed.of(table, subject));
  const ids = valuesOf(of("events"), "incident_id");
  const incidents = ids.flatMap((one) => feed.where("incidents", "incident_id", one));
  const options = `${names.inShell(id)} --feed ${feed.name}`;
  const script = feed.where("reproducers", "config_id", id).length && `optrace export repro ${options}`;
  return [
    el("h1.name", name),
    !is_test && el("p.aside", id, " of ", names.opLink(op)),
    commands(of("cases")[0]?.command, script, `optrace show ${options}`, `optrace mark ${options} --reason TEXT`),
    subjects.map((subject) => subjectOnTarget(view, subject)),
    incidentsPart("Incidents", incidents),
    marksPart(feed.marks.filter((mark) => [id, op, ...ids].includes(mark.covers))),
  ];
}
