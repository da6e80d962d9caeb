// The tests and configs of a run that match the search and the filters, and whatever else matches the search.
import { strip } from "report/charts.js";
import { distinct, inRun, resultIn, sortedBy, sum, valuesOf } from "report/data.js";
import { column, el, figure, notice, number, part, remark, tablePart } from "report/dom.js";
import { firstEntryOf, incidentsPart } from "report/incidents.js";
import * as names from "report/names.js";

const { FAILING, STATES, quoted, showValue, spaced, view } = names;
const TAGS = ["dtype", "layout", "input_memory", "input_sharding", "output_memory", "output_sharding"];
export const FILTERS = ["op", "target", "model", "verdict", "change", ...TAGS, "q", "cause"];

const searchable = (texts) => texts.flat(3).join(" ").toLowerCase().replaceAll(", ", ",");
const isIn = (subject, run) => resultIn(subject, run).state !== "absent";
const lastRunOf = (subject) => view.feed.runs.findLast((run) => isIn(subject, run));

function matcher(search = "") {
  const words = searchable([search]).split(/\s+/).filter(Boolean);
  return (...texts) => {
    const text = searchable(texts);
    return words.every((word) => text.includes(word));
  };
}

function changesOf(subject, run) {
  const changes = inRun(view.feed.of("events", subject), run).map((one) => spaced(one.kind));
  if (FAILING.includes(resultIn(subject, run).state)) changes.push("failing");
  return subject.states.some((state) => FAILING.includes(state)) ? [...changes, "ever failed"] : changes;
}

// Whether a subject matches as of a run. What is asked of a config's tensors and model must be true of one use.
function filterOf({ feed, place }) {
  const { q, op, target, verdict, change, model, cause } = place;
  const tags = TAGS.filter((name) => place[name]).map((name) => `${name}=${place[name]}`);
  const [matches, models] = [matcher(q), feed.namesOf(model)];
  const isOfModel = (row) => !model || row.models.some((one) => models.includes(one));
  return (subject, run) => {
    if ((op && subject.op !== op) || (target && subject.target !== target)) return false;
    // A run's totals count a config as failing even if that is expected.
    const states = [verdict, !subject.is_test && `x${verdict}`];
    if (verdict && !states.includes(resultIn(subject, run).state)) return false;
    if (change && !changesOf(subject, run).includes(change)) return false;
    const failures = inRun(feed.of("failures", subject), run).filter(isOfModel);
    if (cause && !failures.some(({ error }) => error?.cause === cause)) return false;
    if (model && change === "failing" && !failures.length) return false;
    const all = subject.is_test ? [{ tags: [], models: [subject.model] }] : inRun(feed.of("uses", subject), run);
    const uses = all.filter((use) => isOfModel(use) && tags.every((tag) => use.tags.includes(tag)));
    if (!uses.length && (tags.length || (model && !failures.length))) return false;
    const words = ({ models, tags = [], error }) => [models, tags.map((tag) => tag.split("=")[1]), error?.text];
    return !q || matches(subject.signature, subject.names, [...uses, ...failures].map(words));
  };
}

function form({ feed, run, place }, isTest) {
  const [subjects, uses] = [isTest ? feed.tests : feed.configs, isTest ? [] : inRun(feed.uses, run)];
  const tags = valuesOf(uses, "tags").map((tag) => tag.split("="));
  const events = feed.where("events", "run_at", run.run).filter((one) => one.subject?.is_test === isTest);
  const hasVerdicts = isTest || run.has_verdicts;
  const choices = {
    op: valuesOf(subjects, "op"),
    model: (isTest ? valuesOf(subjects, "model") : valuesOf(uses, "models")).map(feed.joined),
    target: valuesOf(subjects, "target"),
    verdict: hasVerdicts ? Object.keys(STATES).slice(0, -1) : [],
    change: [...valuesOf(events, "kind").map(spaced), ...(hasVerdicts ? ["failing", "ever failed"] : [])],
  };
  function select(name) {
    const values = choices[name] ?? tags.map(([key, value]) => key === name && value);
    const textOf = (value) => (name === "verdict" && Object.hasOwn(STATES, value) ? STATES[value] : value);
    const option = (value) => el("option", { value, selected: value === place[name] }, textOf(value));
    const options = distinct([...values, place[name]].filter(Boolean)).map(option);
    const any = el("option", { value: "" }, `Any ${spaced(name)}`);
    return options.length > 0 && el("select", { name, "aria-label": spaced(name) }, any, options);
  }
  const change = ({ target }) => (location.hash = names.addressOf({ ...place, [target.name]: target.value }));
  return el("div.filters", { change }, [...Object.keys(choices), ...TAGS].map(select));
}

// Where the filters are no columns of the view, it names the rows.
function queryOf({ run, place }, rows, isTest) {
  const conditions = ["op", "target"].filter((name) => place[name]).map((name) => `${name} = ${quoted(place[name])}`);
  if (FILTERS.slice(2).some((name) => place[name])) {
    const listed = rows.flatMap((row) => row.names.map((name) => quoted(name + (row.target ? ` ${row.target}` : ""))));
    conditions.push(`concat_ws(' ', ${isTest ? "test" : "config_id"}, target) in (${listed.join(", ")})`);
  }
  const query = `from ${isTest ? "tests" : "results"} where ${[names.ofRun(), ...conditions].join(" and ")}`;
  return rows.every((row) => isIn(row, run)) && query;
}

function columnsOf({ feed, run, place }, hasVerdicts) {
  const isWanted = (row) => !place.model || feed.joined(row.model) === feed.joined(place.model);
  const total = (name) => (one) => sum(inRun(feed.of("calls", one), run).filter(isWanted), name) || null;
  const shade = (state) => (hasVerdicts || state === "absent" ? state : "heat0");
  const rank = (one) => names.rankOf(resultIn(one, run).state);
  return [
    column("Name", "main", (one) => names.subjectIn(one, run), "name"),
    column("Verdict", "fit", (one) => hasVerdicts && names.stateOf(resultIn(one, run).state), rank),
    figure("PCC", (one) => resultIn(one, run).pcc, names.showPcc),
    figure("Calls", total("calls")),
    figure("Mean of a call", (one) => total("kernel_ns")(one) / total("timed_calls")(one) || null, showValue),
    figure("Time of all calls", total("kernel_ns"), showValue),
    column("History", "history", (one) => strip((each) => shade(resultIn(one, each).state))),
  ];
}

function subjectParts({ feed, run, place }, isTest) {
  const [subjects, matches] = [isTest ? feed.tests : feed.configs, filterOf(view)];
  const found = subjects.filter((one) => (isIn(one, run) || place.change) && matches(one, run));
  const isOpenEnded = !place.run && !place.change && FILTERS.some((name) => place[name]);
  const gone = isOpenEnded ? subjects.filter((one) => !isIn(one, run) && matches(one, lastRunOf(one))) : [];
  const [noun, hasVerdicts] = [isTest ? "Tests" : "Configs", isTest || run.has_verdicts];
  const byCost = feed.calls.some((one) => one.kernel_ns) ? "-Time of all calls" : "-Calls";
  const order = place.sort ?? (hasVerdicts ? "Verdict" : byCost);
  const onSort = (sort) => history.replaceState(history.state, "", names.addressOf(Object.assign(place, { sort })));
  const goneColumns = [
    column("Name", "main", (one) => names.subjectIn(one, lastRunOf(one))),
    column("Last result", "fit", (one) => hasVerdicts && names.outcomeIn(one, lastRunOf(one))),
    column("Last run", "fit", (one) => names.runLink(lastRunOf(one).run)),
  ];
  return [
    tablePart(noun, found, columnsOf(view, hasVerdicts), { order, onSort, sql: queryOf(view, found, isTest) }),
    tablePart(`${noun} that only earlier runs have`, gone, goneColumns, { first: 3 }),
  ];
}

function otherMatches({ feed, place: { q } }) {
  const [matches, hash] = [matcher(q), q.trim().toLowerCase().slice(0, 12)];
  // Three digits of a shape are in many hashes.
  const hasHash = ({ commit }) => hash.length > 3 && commit?.startsWith(hash);
  const commits = feed.commits.filter((one) => hasHash(one) || matches(one.title));
  const told = ({ title, facts }) => [title, facts.map(([, text]) => text)];
  const isTold = (one) => matches(one.incident_id, told(firstEntryOf(one)), one.ops, one.models);
  const incidents = feed.incidents.filter((one) => isTold(one) || hasHash(feed.runs[one.run_at]));
  const models = feed.models.filter((one) => matches(one.model));
  const newest = sortedBy(commits.length ? commits : feed.runs.filter(hasHash), "run_at", -1);
  const inWhich = column("Run", "fit", (one) => names.runLink(one.run_at));
  const commit = column("Commit", "main", (one) => [names.commitLink(one), " ", one.title]);
  return [
    part("Models", valuesOf(models, "joined"), (rows) => names.chips(rows, names.modelLink, 10)),
    incidentsPart("Incidents", incidents),
    tablePart("Commits", newest, [commit, inWhich]),
  ];
}

export function listPage({ feed, run, place }) {
  const kinds = place.section === "tests" ? [true] : place.section === "configs" ? [false] : [true, false];
  const isTest = kinds.length > 1 ? !feed.configs.length : kinds[0];
  const begun = place.op ? inRun(feed.where("incidents", "ops", place.op), run).filter((one) => !one.is_baseline) : [];
  const parts = [
    incidentsPart(`Incidents of ${place.op} in this run`, begun),
    kinds.map((kind) => subjectParts(view, kind)),
    place.q?.trim() && otherMatches(view),
  ];
  // A short list must never be taken for the store's answer.
  const listed = feed.configs.filter((one) => isIn(one, run)).length;
  const lacksUses = !isTest && !run.has_details && ["q", "model", ...TAGS].some((name) => place[name]);
  return [
    el("h1", place.q ? `Search for “${place.q}”` : isTest ? "Tests" : "Configs"),
    form(view, isTest),
    place.cause && el("p", "That fail with ", el("code", place.cause)),
    listed < run.configs && notice(`The report has room for only ${number(listed)} of this run's configs.`),
    lacksUses && notice("Of a run this old, the report knows no tensors, and only the models in which a config fails."),
    parts.flat(2).some(Boolean) ? parts : remark(`Nothing in run ${run.time} matches.`),
  ];
}
