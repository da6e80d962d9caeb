// The feeds' tables, and ways to look things up in them. `gathering.py` says what they hold.

const TABLES = `runs lists entries marks incidents events subjects failures errors cases reproducers measures models
  flaky commits ops causes blocked uses calls times suspects padding edits time_changes`.split(/\s+/);

export async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const feeds = await new Response(stream).json();
  // A feed is opened once, when it is first asked for.
  return new Map(feeds.map(([name, tables]) => [name, () => (tables.opened ??= opened(name, tables))]));
}

function rowsOf(columns = {}) {
  const names = Object.keys(columns);
  return (columns[names[0]] ?? []).map((_, at) => Object.fromEntries(names.map((name) => [name, columns[name][at]])));
}

function opened(name, tables) {
  const feed = { name, ...Object.fromEntries(TABLES.map((table) => [table, rowsOf(tables[table])])) };
  for (const table of TABLES.filter((one) => one !== "subjects" && tables[one]?.subject)) {
    for (const row of feed[table]) row.subject = feed.subjects[row.subject];
  }
  for (const row of [...feed.entries, ...feed.marks, ...feed.edits]) [row.title, row.facts] = row.words;
  for (const row of feed.errors) [row.gist, row.text, row.cause] = row.words;
  for (const row of feed.failures) row.error = feed.errors[row.error];
  for (const row of feed.subjects) {
    Object.assign(row, { id: row.subject, name: row.signature ?? row.subject, names: [row.subject, ...row.names] });
  }
  [feed.tests, feed.configs] = [true, false].map((isTest) => feed.subjects.filter((one) => one.is_test === isTest));

  const indexes = new Map();
  // The rows of a table that have this value in a column. If the column is a list, in that list.
  feed.where = (table, column, value) => {
    const key = `${table}.${column}`;
    if (!indexes.has(key)) indexes.set(key, groupBy(feed[table], column));
    return indexes.get(key).get(value) ?? [];
  };
  feed.of = (table, subject) => feed.where(table, "subject", subject);
  feed.latest = feed.runs.at(-1);
  feed.joined = (model) => feed.where("models", "model", model)[0]?.joined ?? model;
  feed.namesOf = (model) => distinct([model, ...feed.where("models", "joined", model).map((row) => row.model)]);
  feed.ofModel = (table, model, column = "model") =>
    distinct(feed.namesOf(model).flatMap((one) => feed.where(table, column, one)));
  return feed;
}

// A key is a column's name or a function, and may give several values.
const keysOf = (row, key) => [typeof key === "string" ? row[key] : key(row)].flat();

export function groupBy(rows, by) {
  const groups = new Map();
  for (const row of rows) {
    for (const key of keysOf(row, by)) {
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(row);
    }
  }
  return groups;
}

export const distinct = (values) => [...new Set(values)];
export const valuesOf = (rows, column) => distinct(rows.flatMap((row) => row[column])).sort();
export const sum = (rows, column) => rows.reduce((total, row) => total + row[column], 0);

// The rows that are of a run, or that hold in it.
export function inRun(rows, { run }) {
  return rows.filter((row) =>
    row.since === undefined ? row.run_at === run : row.since <= run && run < (row.until ?? Infinity),
  );
}

export function resultIn(subject, { run, has_numbers }) {
  const step = subject.runs.findLastIndex((since) => since <= run);
  const isKnown = has_numbers || subject.runs[step] === run;
  return { state: subject.states[step] ?? "absent", pcc: isKnown ? (subject.pccs[step] ?? null) : null };
}

// By each key in turn. A row without a value comes last in either direction.
export function sortedBy(rows, by, direction = 1) {
  const compare = (a, b) => (a === null) - (b === null) || direction * ((a > b) - (a < b));
  const keyed = rows.map((row) => ({ row, keys: keysOf(row, by).map((key) => key ?? null) }));
  keyed.sort((a, b) => a.keys.map((key, at) => compare(key, b.keys[at])).find(Boolean) ?? 0);
  return keyed.map(({ row }) => row);
}
