// An entry of the triage, commits, an incident's page, and the timeline of all incidents.
import { axis, chart, legend, strip } from "report/charts.js";
import { groupBy, inRun, sortedBy } from "report/data.js";
import { column, commands, el, facts, folded, part, tablePart } from "report/dom.js";
import * as names from "report/names.js";

const { chip, factOf, link, modelLink, outcomeIn, runLink, view } = names;
const LIFE = { open: "fail", recovering: "mixed", fixed: "blank", unmeasured: "unknown" };
const KEY = { fail: "failing", mixed: "recovering", unknown: "no longer measured" };
// An incident's page has all of these, where its entry has a few.
const LISTED = ["Example", "Test", "Kernel", "Model", "Models", "Commit"];

export function entryOf({ incident_id: id, title, list = "", facts: own }) {
  const heading = id ? [link({ incident: id }, title), " ", el("span.aside", id)] : names.linked(title);
  return el(`article.${list}`, { "data-incident": id }, el("h3", heading), facts(own.map(factOf)));
}

export const marksPart = (marks) => part("Marks", marks, () => folded(marks, entryOf, 10, "div.rows"));

// Each stands under the uplift that brought it in.
export function commitList(commits, reasons = new Map()) {
  const listed = groupBy(commits, "commit");
  const under = groupBy(commits, (one) => (listed.has(one.uplift) ? one.uplift : null));
  function item(one) {
    const reason = reasons.get(one.commit) ?? (one.is_removed && "taken out");
    return el("li", names.commitLink(one), " ", one.title, reason && el("div.muted", reason), list(one.commit));
  }
  const list = (uplift) => folded(under.get(uplift) ?? [], item, uplift && !reasons.size ? 3 : 10, "ul.commits");
  return list(null);
}

// What the triage first said of it.
export function firstEntryOf({ incident_id: id }) {
  const entry = sortedBy(view.feed.where("entries", "incident_id", id), "since")[0] ?? { title: id, facts: [] };
  return entry.list === "gaps" ? { ...entry, title: `A gap ${entry.title}` } : entry;
}

const statusIn = (incident, { run }) => incident.life.findLast(([since]) => since <= run)?.[1];
const lifeOf = (one) => strip((run) => LIFE[statusIn(one, run)] ?? (run.run === one.run_at ? "incident" : "blank"));

export function incidentsPart(title, incidents, sql) {
  const status = (one) => one.status && chip(one.status, one.status === "open" && one.is_news ? "bad" : "");
  const columns = [
    column("Incident", "main", (one) => link({ incident: one.incident_id }, firstEntryOf(one).title)),
    column("Began", "fit", (one) => runLink(one.run_at), "run_at"),
    column("Today", "fit", status, "status"),
    column("History", "history", lifeOf),
  ];
  return tablePart(title, incidents, columns, { sql, order: "-Began" });
}

function eventsPart({ feed, run }, { incident_id: id, run_at: at, life, is_baseline }) {
  const own = inRun(feed.where("events", "incident_id", id), feed.runs[at]).filter((one) => one.kind !== "gap");
  const before = (one) => one.run_at_before !== null && [outcomeIn(one.subject, feed.runs[one.run_at_before]), " → "];
  const change = (one) => one.text ?? (one.subject && [before(one), outcomeIn(one.subject, feed.runs[at])]);
  const columns = [
    column("Subject", "main", (one) => (one.subject || !one.text) && names.subjectLink(one.subject)),
    column("Model", "", (one) => one.text && [modelLink(one.model), names.onTarget("", one.target)]),
    column("Change", life.length ? "fit" : "", change),
    column("In this run", "fit", (one) => !one.text && one.subject && outcomeIn(one.subject, run)),
  ];
  const sql = !is_baseline && `from events where ${names.ofRun(feed.runs[at])} and incident_id = '${id}'`;
  return tablePart(life.length ? "What broke" : "What moved", own, columns, { sql });
}

function commitParts({ feed }, { run_at: at, run_at_before: before, likely, ranges }) {
  const all = feed.commits.filter((one) => (before ?? at - 1) < one.run_at && one.run_at <= at);
  const byHash = new Map(all.map((one) => [one.commit, one]));
  const withUplifts = (hash) => (byHash.has(hash) ? [...withUplifts(byHash.get(hash).uplift), byHash.get(hash)] : []);
  const shortlist = [...new Set(likely.flatMap(([hash]) => withUplifts(hash)))];
  const reasons = new Map(likely.map(([hash, reason], place) => [hash, `${place + 1}. ${reason}`]));
  const bisect = facts((ranges ?? []).map((one) => [one.repository || "To bisect", el("code", one.bisect)]));
  return [
    part("Likely commits", likely, () => [commitList(shortlist, reasons), bisect]),
    all.length > likely.length && part("All commits", all, commitList),
  ];
}

export function incidentPage({ feed }, [incident]) {
  const { title, facts: told } = firstEntryOf(incident);
  const options = `${incident.incident_id} --feed ${feed.name}`;
  const steps = [`optrace show ${options} --format markdown`, `optrace mark ${options} --reason TEXT`];
  return [
    el("h1", title, " ", el("span.aside", incident.incident_id)),
    chart(el("b", "History"), lifeOf(incident), (run) => statusIn(incident, run) ?? ""),
    axis(incident.life.length ? KEY : {}),
    facts([
      ["Began", runLink(incident.run_at)],
      ["Today", [incident.status, incident.standing].filter(Boolean).join(": ")],
      ...told.filter(([label]) => !LISTED.includes(label)).map(factOf),
      ["Models", names.chips(incident.models, modelLink, 8)],
    ]),
    eventsPart(view, incident),
    commitParts(view, incident),
    !incident.is_baseline && commands(incident.life.length && `optrace why ${options}`, ...steps),
  ];
}

export function incidentsPage({ feed }) {
  const kinds = groupBy(feed.incidents, (one) => (one.is_baseline ? "baseline" : one.life.length ? "break" : "other"));
  return [
    el("h1", "Incidents"),
    legend(KEY),
    incidentsPart("Breaks", kinds.get("break") ?? [], `from incidents where ${names.ofFeed()}`),
    incidentsPart("Moves and gaps", kinds.get("other") ?? []),
    incidentsPart("Failing from the start", kinds.get("baseline") ?? []),
    marksPart(feed.marks),
  ];
}
