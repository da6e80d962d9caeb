// Configs, runs, incidents, ops and models as the links that lead to them.
import { link, toList, toRun } from "./address.js";
import { failuresIn, resultIn } from "./data.js";
import { chip, el, muted, swatch } from "./dom.js";
import { chips } from "./lists.js";
import { LABELS, quoted, shortCommit, shortened, showPcc } from "./words.js";

const SIGNATURE_CHARS = 220;

export function configLink(config) {
  if (!config) return muted("A config that the report has no room for.");
  const { signature, config_id: id } = config;
  const text = shortened(signature, SIGNATURE_CHARS);
  return [el("span", { class: "signature" }, link({ config: id }, text)), " ", el("span", { class: "id" }, id)];
}

export const configColumn = (feed) => ["Config", (row) => configLink(feed.configs[row.config]), "main"];
export const runLink = (run) => el("span", { class: "time" }, link(toRun(run), run.time));
// A long name breaks after a dot or an underscore.
export const breakable = (name) => name.split(/(?<=[._])/).map((piece) => [piece, el("wbr")]);
export const opLink = (op) => link(toList({ op }), breakable(op));
export const modelChips = (models, first) => chips(models, (model) => link(toList({ model }), breakable(model)), first);
export const verdictOf = (verdict) => el("span", { class: "time" }, swatch(verdict), LABELS[verdict]);
export const inRun = (feed, run) => `feed = ${quoted(feed.name)} and run_at = '${run.time}'`;

export function incidentLink(incident, text = incident.op) {
  return [link({ incident: incident.incident_id }, text), " ", el("span", { class: "id" }, incident.incident_id)];
}

export function statusChips(incident, status = incident.status) {
  return [
    status && [chip(status, status === "open" && incident.is_news ? "bad" : ""), " "],
    incident.doubtful === incident.configs && [chip("coin toss"), " "],
    incident.marked > 0 && chip("marked"),
  ];
}

export function commitRange(before, after) {
  const commits = [before?.commit, after.commit].filter(Boolean).map(shortCommit);
  return Boolean(after.commit) && el("span", { class: "id" }, commits.join(".."));
}

// The last line before an error's stack, which says what happened. The same as `gist_of` in outputs/wording.py.
export function gistOf(error, most = 200) {
  const [message] = error.trim().split(/\sbacktrace:/);
  return shortened(message.trimEnd().split("\n").at(-1), most);
}

export function errorLine(config, run) {
  const error = config && failuresIn(config.failures, run).find((failure) => failure.error)?.error;
  return error && el("div", { class: "id" }, gistOf(error));
}

// What a config did in a run: its PCC, or why it has none.
export function outcomeIn(config, run) {
  const { pcc, verdict } = resultIn(config, run);
  if (pcc !== null) return showPcc(pcc);
  const failures = failuresIn(config.failures, run);
  if (failures.some((failure) => failure.error)) return "error";
  return failures.some((failure) => failure.has_raised) ? "the call raised" : LABELS[verdict];
}

// `before` is a run's place, or null for a config that is new.
export function changeOf(config, before, run) {
  if (!config) return null;
  const [from, to] = [before, run].map((place) => place !== null && outcomeIn(config, place));
  const hasPcc = (place) => place !== null && resultIn(config, place).pcc !== null;
  const unit = muted("PCC ");
  return [hasPcc(before) && unit, from && `${from} → `, !hasPcc(before) && hasPcc(run) && unit, el("b", {}, to)];
}
