// The page of a config or a test, and the plots that a model's page shares.
import { axis, chart, plot, strip } from "report/charts.js";
import { distinct, inRun, resultIn, sortedBy, valuesOf } from "report/data.js";
import { column, commands, counted, el, facts, folded, joined, table } from "report/dom.js";
import { incidentsPart, marksPart } from "report/incidents.js";
import * as names from "report/names.js";

const { STATES, chips, modelLink, showPcc, showValue, spaced, view } = names;
const METRICS = new Map([
  ["kernel_ns", "Median time of a call"],
  ["model_ns", "Kernel time"],
  ["total_ns", "Time with that on the host"],
  ["samples_per_sec", "Throughput"],
]);
const labelOf = (title, ...lines) => [el("b", title), lines.map((line) => line && el("div", line))];

export function resultCharts(subject, marks = () => null) {
  const results = view.feed.runs.map((run) => resultIn(subject, run));
  const [states, pccs] = [results.map(({ state }) => state), results.map(({ pcc }) => pcc)];
  const describe = ({ run }) => [STATES[states[run]], showPcc(pccs[run])].filter(Boolean).join(", PCC ");
  const boxes = strip(({ run }) => states[run], marks());
  const verdicts = chart(labelOf("Verdict"), boxes, describe);
  if (pccs.every((pcc) => pcc === null)) return verdicts;
  const threshold = subject.is_test ? view.feed.of("cases", subject)[0]?.threshold : view.feed.latest.pcc_threshold;
  const [svg, low, high] = plot(pccs, { kindOf: (run) => states[run], threshold, marks: marks() });
  const label = labelOf("PCC", `axis: ${showPcc(low)} to ${showPcc(high)}`, threshold && `dashed: ${threshold} passes`);
  return [verdicts, chart(label, svg, describe)];
}

export const valueIn = (series, { run }) => series.values[series.runs.indexOf(run)] ?? null;

export function measureChart(series, marks) {
  const values = view.feed.runs.map((run) => valueIn(series, run));
  const [svg, low, high] = plot(values, { marks });
  const shown = (value) => showValue(value, series.unit);
  function describe({ run }) {
    const calls = series.calls?.[series.runs.indexOf(run)];
    return (shown(values[run]) ?? "not measured") + (calls ? `, of ${counted(calls, "call")}` : "");
  }
  const whose = series.subject ? modelLink(series.model) : series.name !== series.model && series.name;
  const lines = [`in this run: ${describe(view.run)}`, `axis: ${shown(low)} to ${shown(high)}`, whose];
  return chart(labelOf(METRICS.get(series.metric) ?? spaced(series.metric), ...lines), svg, describe);
}

function failureOf({ error, has_raised, models, since, until }) {
  const unexplained = has_raised ? "The call raised, and its page gives no error." : "A wrong result, with no error.";
  const gist = error ? el("code", error.gist) : unexplained;
  const what = error?.text === error?.gist ? gist : el("details", el("summary", gist), el("pre", error.text));
  const runs = joined(distinct([since, until - 1]).map(names.runLink), " to ");
  return el("div", what, el("div", runs, " ", chips(models, modelLink)));
}

function targetPart({ feed, run }, subject) {
  const of = (table) => feed.of(table, subject);
  const hasVerdicts = subject.is_test || feed.runs.some((one) => one.has_verdicts);
  const uses = subject.is_test ? [{ tags: [], models: subject.model ?? [] }] : inRun(of("uses"), run);
  const time = (one) => one.kernel_ns !== null && `, ${showValue(one.kernel_ns)} in all`;
  const calls = (one) => el("div", modelLink(one.model), `: ${counted(one.calls, "call")}`, time(one));
  const presence = (one) => (resultIn(subject, one).state === "absent" ? "absent" : "called");
  const event = (one) => el("div", el("b", names.changeName(one.kind)), " ", one.text);
  const columns = [
    column("Run", "fit", (one) => names.link(names.toRun(one), names.runName(one))),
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
    subjects.map((subject) => targetPart(view, subject)),
    incidentsPart("Incidents", incidents),
    marksPart(feed.marks.filter((mark) => [id, op, ...ids].includes(mark.covers))),
  ];
}
