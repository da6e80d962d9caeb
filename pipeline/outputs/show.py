"""What `optrace show` says: a config, a test or a model run by run and target by target, or an incident's ticket."""

from collections.abc import Callable, Hashable, Iterator, Sized
from datetime import datetime
from itertools import groupby, zip_longest
from operator import itemgetter
from textwrap import indent

from pipeline.core.errors import DamagedStoreError, PageError
from pipeline.core.streams import decoded
from pipeline.core.text import counted, first_few, for_terminal, shortened
from pipeline.core.times import show_time
from pipeline.core.work import grouped
from pipeline.outputs import wording
from pipeline.outputs.commits import commit_sections
from pipeline.outputs.document import Document, Entry, Fact, Section, render, table_lines
from pipeline.outputs.edits import graph_edits
from pipeline.outputs.findings import Findings, incidents_of_moves, read_events, with_details
from pipeline.outputs.published_row import published_row
from pipeline.outputs.repro import reproducer_of_incident, reproducer_of_test
from pipeline.outputs.wording import RAISED, gist_of, model_of, on_targets, one_line, show_pcc, show_value, value_change
from pipeline.query.runs import runs_of_feed
from pipeline.query.snapshot import Row, Snapshot, with_literals
from pipeline.query.targets import Target, find_target

_SYMBOLS = {"pass": "✓", "fail": "✗", "mixed": "±", "fallback": "h", "unknown": "?", "absent": "·", "page missing": "_"}
_BAR_WIDTH = 20
_RUNS_LISTED_ONE_BY_ONE = 40
# A model with more tables than this has its like runs folded, however few they are.
_TABLES_IN_FULL = 8
_METRICS_SHOWN, _GRAPH_CHANGES_SHOWN, _EDITS_SHOWN, _LISTED = 5, 3, 5, 20
_CHARS_SHOWN = 4000
_METRICS = wording.METRICS | {"kernel_ns": "kernel time"}
_EVENT_WORDS = {"new": "newly failing", "other_cause": "failed in another way", "gap": "missing"}
_RUNS = """
    select run.run_at, run.commit, stored.has_verdicts(run.contents) as has_verdicts,
        coalesce(result.verdict, if(in_full.op is null, 'page missing', 'absent')) as verdict,
        result.worst_pcc as pcc, coalesce(result.traces, 0) as traces,
        flip as note, failure.error, failure.has_raised
    from stored.runs as run
    left join (from stored.results where config_id = {1} and target is not distinct from {4}) as result
        using (feed, run_at)
    left join (from stored.ops_read_in_full where op = {2}) as in_full using (feed, run_at)
    left join (from stored.flips where identity = stored.name_of({1}, {4})) as flip using (feed, run_at)
    left join (
        select feed, run_at, min(error) as error, bool_or(has_raised) as has_raised
        from stored.failures where config_id = {1} and target is not distinct from {4} group by all
    ) as failure using (feed, run_at)
    where run.feed = {0} and run.run_at >= {3}
    order by run.run_at"""

_MEASURES = """
    select subject, model, target, run_at, commit, metric, value, unit, better
    from stored.measures join stored.runs using (feed, run_at)
    where feed = {} and config_id is not distinct from {} and metric <> 'pcc'
    order by subject, model, target, run_at, metric not in ('samples_per_sec', 'inference_ops'),
        contains(metric, 'tensors'), metric"""
_TARGETS = "select distinct target from stored.steps where feed = {} and config_id = {} and test is null order by all"

# Of several traces, the one that fails worst says most.
_SOURCE = """
    with numbered as (
        select feed, run_at, op, config_id, verdict, pcc, models, extra, dialect, page, line,
            row_number() over () as number
        from stored.traces where feed = {0} and op = {2} and date = {3}::date and run_at = {3}
    ), placed as (
        select *, row_number() over (partition by page, line order by number) as place,
            count(*) over (partition by page, line) as traces_on_line
        from numbered
    )
    select run_at, placed.op, placed.dialect, extra, page, line, place, traces_on_line, origin, sha256,
        count(*) over () as traces,
        list_sort(list_distinct(flatten(list(models) over ()))) as models
    from placed join stored.pages using (feed, run_at, page)
    where config_id = {1}
    order by verdict <> 'fail', pcc nulls first, page, line, place limit 1"""

_TEST_NAMES = """
    from stored.test_names where feed = {0}
    qualify bool_or(if({1} = 'test', test, model) = {2}) over (partition by identity)
    order by run_at, test"""
_FAILED_CONFIGS = "select distinct split_part(name, ' ', 1) as id from stored.onsets where feed = {} and model in {}"
_TEST_RUNS = """
    with steps as (
        select
            identity, run_at, verdict_after, pcc_after, is_expected, last(target ignore nulls) over life as target,
            last(if(is_onset, [error], null) ignore nulls) over life[1] as error
        from stored.named_steps left join stored.onsets using (feed, run_at, name)
        where feed = {0} and identity in {1}
        window life as (partition by identity order by run_at)
    )
    select
        identity, run_at, commit, test as subject, steps.target, coalesce(verdict_after, 'absent') as verdict,
        pcc_after as pcc, is_expected, if(verdict = 'fail', error, null) as error
    from (select feed, run_at, commit, unnest({1}) as identity from stored.runs where feed = {0})
    asof join steps using (identity, run_at)
    asof join stored.test_names using (feed, identity, run_at)
    order by run_at, steps.target, subject"""
_EVENTS = """
    select event.*, status from events as event left join incidents using (feed, incident_id)
    where feed = {0} and if(kind in ('gap', 'graph_changed'), stored.name_of(model, target) in {1}, kind <> 'lost')
    order by event.run_at, subject, target, metric <> 'samples_per_sec', metric"""


def describe(snapshot: Snapshot, name: str, format: str, columns: int | None) -> str:
    target = find_target(snapshot, name, ("config", "incident", "test", "model"))
    if target.kind == "incident":
        return render(_ticket(snapshot, target), format)
    lines_of = _config_lines if target.kind == "config" else _story_lines
    text = "\n".join(lines_of(snapshot, target, None if format == "markdown" else columns))
    # An indented block is code, whatever a page's text holds.
    return indent(text, "    ") if format == "markdown" else text


def _config_lines(snapshot: Snapshot, config: Target, columns: int | None) -> Iterator[str]:
    for feed in config.feeds:
        (life,) = snapshot.rows("from configs where feed = {} and config_id = {}", feed, config.name)
        if feed == config.feeds[0]:
            yield f"{config.name}  {for_terminal(life['signature'])}"
        timings = snapshot.rows(_MEASURES, feed, config.name)
        for target in (row["target"] for row in snapshot.rows(_TARGETS, feed, config.name)):
            runs = snapshot.rows(_RUNS, feed, config.name, config.op, life["first_seen"], target)
            heading = "\n" + for_terminal(on_targets(f"Feed {feed}", target))
            if any(run["has_verdicts"] for run in runs):
                yield f"{heading}  {_strip(runs)}"
                yield from _table(_cells(runs, []), itemgetter("verdict", "PCC"), columns)
            elif not timings:
                yield heading
                calls = [(run, f"{run['traces']:,}" if run["traces"] else run["verdict"]) for run in runs]
                yield from _table([_when(run) | {"calls": text} for run, text in calls], itemgetter("calls"), columns)
        for (variant, model), own in groupby(timings, lambda timing: (timing["subject"], model_of(timing))):
            yield "\n" + for_terminal(f"Feed {feed}, variant {variant} in {model}")
            yield from _table(_cells([], list(own)), itemgetter(""), columns)
        with snapshot.narrowed_to([life["last_seen"]]):
            source = snapshot.rows(_SOURCE, feed, config.name, config.op, life["last_seen"])[0]
        yield from _source_lines(snapshot, source)


def _story_lines(snapshot: Snapshot, named: Target, columns: int | None) -> Iterator[str]:
    """A test is told with its model's benchmarks and graphs, as far as those are of its own targets."""
    yield for_terminal(named.name)
    for feed in named.feeds:
        tests = snapshot.rows(_TEST_NAMES, feed, named.kind, named.name)
        latest = next((row["model"] for row in tests[::-1] if row["model"]), None)
        model = named.name if named.kind == "model" else latest
        members = snapshot.rows("from stored.models where feed = {} and joined = {} order by all", feed, model)
        subjects, names = [row["test"] for row in tests], [row["model"] for row in members]
        if named.kind == "test":
            yield from [for_terminal(f"Model: {model}")] if model else []
            names, targets = list(subjects), {row["target"] for row in tests}
            targets |= {row["arch"] for row in members if row["target"] in targets}
            members = [row for row in members if row["target"] in {*targets, None}]
        else:
            subjects += [row["id"] for row in snapshot.rows(_FAILED_CONFIGS, feed, [model, *names])]
        if others := sorted(set(names) - {named.name}):
            yield for_terminal(f"Also named: {first_few(others, 10)}")
        owners = [" ".join(filter(None, (row["model"], row["target"]))) for row in members]
        is_own = with_literals("concat(model, ' ' || target) in {}", owners)
        with snapshot.narrowed_to(
            steps=with_literals("coalesce(test, config_id) in {}", subjects),
            measures=with_literals("if(metric = 'pcc', subject in {}, ", subjects) + f"{is_own})",
            graphs=is_own,
        ):
            runs = snapshot.rows(_TEST_RUNS, feed, sorted({row["identity"] for row in tests})) if tests else []
            snapshot.keep("stored.spans", "stored.marked_spans", "stored.standings", "stored.parts")
            events = snapshot.rows(_EVENTS, feed, owners)
            yield from _target_lines(feed, runs, snapshot.rows(_MEASURES, feed, None), events, columns)
            yield from _edit_lines(snapshot, [event for event in events if event["kind"] == "graph_changed"], columns)
        yield from _incident_lines([event for event in events if event["incident_id"]], columns)
        if named.kind == "test":
            yield from _error_lines(snapshot, feed, runs)


def _target_lines(
    feed: str, runs: list[Row], measures: list[Row], events: list[Row], columns: int | None
) -> Iterator[str]:
    """A table has a test and a benchmark of one target side by side. A model with more of them gets more tables."""
    happened = grouped(events, itemgetter("subject", "target", "run_at"))
    for row in runs + measures:
        row["note"] = ", ".join(dict.fromkeys(map(_words, happened[row["subject"], row["target"], row["run_at"]])))
    sides = grouped(runs, itemgetter("identity")).values(), grouped(measures, itemgetter("subject", "target")).values()
    tables = [
        pair
        for target in dict.fromkeys(own[-1]["target"] for side in sides for own in side)
        for pair in zip_longest(*([own for own in side if own[-1]["target"] == target] for side in sides), fillvalue=[])
    ]
    for verdicts, values in tables:
        target = (verdicts or values)[-1]["target"]
        yield "\n" + for_terminal(f"{on_targets(f'Feed {feed}', target)}  {_strip(verdicts)}".rstrip())
        labels = "Test", "Graphs" if values and values[0]["metric"] == "inference_ops" else "Measures"
        for label, own in zip(labels, (verdicts, values), strict=True):
            yield from [for_terminal(f"{label}: {own[-1]['subject']}")] if own else []
        # A model's numbers differ a little every night. A change that matters has a note.
        rows, is_long = _cells(verdicts, values), len(tables) > _TABLES_IN_FULL
        yield from _table(rows, lambda row: (row.get("verdict"), row.get("note", "").split(":")[0]), columns, is_long)


def _words(event: Row) -> str:
    return _EVENT_WORDS.get(event["kind"]) or str(event["kind"]).replace("_", " ")


def _edit_lines(snapshot: Snapshot, changes: list[Row], columns: int | None) -> Iterator[str]:
    for change in changes[-_GRAPH_CHANGES_SHOWN:]:
        ends = change["run_at_before"], change["run_at"]
        of_model = graph_edits(snapshot, change["feed"], *ends, [change["model"]])
        edits = [edit for edit in of_model if edit["target"] == change["target"]]
        if rows := [[edit["times"], edit["change"], edit["locations"][0]] for edit in edits[:_EDITS_SHOWN]]:
            heading = f"Edits of {model_of(change)}, {' → '.join(map(show_time, ends))}"
            yield "\n" + for_terminal(heading + _share(rows, edits, "first"))
            yield from table_lines(["times", "edit", "first at"], rows, columns)


def _incident_lines(events: list[Row], columns: int | None) -> Iterator[str]:
    rows = []
    for first, *others in grouped(events, itemgetter("run_at", "incident_id")).values():
        what = on_targets(_words(first), *dict.fromkeys(event["target"] for event in (first, *others)))
        detail = one_line(gist_of(first["error"] or ""), 240)
        if not detail and None not in (values := (first["value_before"], first["value_after"])):
            detail = f"{_METRICS.get(first['metric'], first['metric'])} {value_change(*values, first['metric'], None)}"
        note = ": ".join(filter(None, (first["op"], detail)))
        rows.append([first["incident_id"], show_time(first["run_at"]), what, first["status"] or "", note])
    if shown := rows[-_LISTED:]:
        yield f"\nIncidents{_share(shown, rows, 'last')}"
        yield from table_lines(["incident", "run", "what", "status", "note"], shown, columns)


def _share(shown: Sized, everything: Sized, end: str) -> str:
    return f" (the {end} {len(shown)} of {len(everything):,})" if len(shown) < len(everything) else ""


def _error_lines(snapshot: Snapshot, feed: str, runs: list[Row]) -> Iterator[str]:
    """A test's latest error, and the command that runs it under its latest name."""
    for run in [run for run in runs if run["error"]][-1:]:
        yield "\n" + for_terminal(on_targets(f"Error in run {show_time(run['run_at'])}", run["target"]))
        yield indent(for_terminal(shortened(run["error"].strip(), _CHARS_SHOWN), keep="\n"), "  ")
    last = [run for run in runs if run["verdict"] != "absent"][-1]
    with snapshot.narrowed_to([last["run_at"]]):
        command = reproducer_of_test(snapshot, feed, last["subject"]).script
    yield from ["\nRun it with", f"  {for_terminal(command.rstrip())}"] if command else []


def _table(
    rows: list[Row], likeness: Callable[[Row], Hashable], columns: int | None, is_long: bool = False
) -> list[str]:
    """Of cells by their columns' names. In a long history, a stretch of like runs is shown by its first and last."""
    names, shown = sorted({name: None for row in rows for name in row}, key="note".__eq__), []
    for _, stretch in groupby(rows, likeness):
        own = list(stretch)
        if len(own) > 3 and (is_long or len(rows) > _RUNS_LISTED_ONE_BY_ONE):
            own[1:-1] = [{"run": f"… {len(own) - 2} more like it"}]
        shown += [[row.get(name, "") for name in names] for row in own]
    return table_lines(names, shown, columns)


def _when(run: Row) -> Row:
    return {"run": show_time(run["run_at"]), "commit": (run["commit"] or "")[:10]}


def _strip(runs: list[Row]) -> str:
    return "".join(_SYMBOLS[run["verdict"]] for run in runs)


def _cells(runs: list[Row], measures: list[Row]) -> list[Row]:
    """Of one subject's verdicts and one's measures. The bar is of the PCC, or else of the first metric."""
    rows: dict[datetime, Row] = {}
    for run in runs:
        error = RAISED if run.get("has_raised") and not run["error"] else one_line(run["error"] or "", 240)
        verdict = "xfail" if run["verdict"] == "fail" and run.get("is_expected") else run["verdict"]
        rows[run["run_at"]] = _when(run) | {
            "verdict": f"{_SYMBOLS[run['verdict']]} {verdict}",
            "PCC": "" if run["pcc"] is None else show_pcc(run["pcc"]),
            "": "" if run["pcc"] is None else _bar(run["pcc"]),
            "note": ": ".join(filter(None, (run["note"], error))),
        }
    by_metric = grouped([one for one in measures if one["better"]] or measures, itemgetter("metric"))
    for place, own in enumerate(list(by_metric.values())[:_METRICS_SHOWN]):
        largest = max(one["value"] for one in own) or 1
        for one in own:
            row = rows.setdefault(one["run_at"], _when(one))
            row[_METRICS.get(one["metric"]) or one["metric"]] = show_value(one["value"], one["metric"], one["unit"])
            if not (place or runs):
                row[""] = _bar(one["value"] / largest)
            if not place and one.get("note"):
                row["note"] = ", ".join(filter(None, (one["note"], row.get("note"))))
    return [rows[run_at] for run_at in sorted(rows)]


def _bar(share: float) -> str:
    filled = int(max(0, min(1, share)) * _BAR_WIDTH)
    return "█" * filled + "░" * (_BAR_WIDTH - filled)


def _source_lines(snapshot: Snapshot, source: Row) -> Iterator[str]:
    yield ""
    if source["models"]:
        yield for_terminal(f"Models: {first_few(source['models'], 10)}")
    among = f" (one of its {counted(source['traces'], 'row')})" if source["traces"] > 1 else ""
    yield f"As published in run {show_time(source['run_at'])}{among}"
    yield for_terminal(f"  {source['page']}, line {source['line']}, from {source['origin']}")
    try:
        with snapshot.store.open_page(source["sha256"]) as page:
            row = published_row(decoded(page), source)
        text = shortened(row, _CHARS_SHOWN) if row else "The row cannot be told from the others on that line."
    except (DamagedStoreError, PageError) as error:
        # The history does not need the page, and is still worth showing.
        text = f"The stored page cannot be read: {error}. Run `optrace verify`."
    yield from (f"  {for_terminal(line.expandtabs())}" for line in text.splitlines())


def _ticket(snapshot: Snapshot, target: Target) -> Document:
    """Of an incident of breaks, of measures or of gaps, as it stands in the feed's latest run."""
    runs = runs_of_feed(snapshot, target.feeds[0])
    named = {run["run_at"]: wording.describe_run(run) for run in runs}
    assert target.run_at
    events = read_events(snapshot, runs, target.run_at, with_closed=True)
    found = Findings(events, runs, runs[-1], [])
    facts = [("Incident", f"{target.name} of feed {found.feed}"), ("Since", named[target.run_at])]
    facts[1:1] = [("Job", run["link"]) for run in runs if run["run_at"] == target.run_at and run["link"]]
    if gaps := [gap for gap in events.gaps if gap["incident_id"] == target.name]:
        ends = [gap["ended_at"] for gap in gaps]
        status = f"closed in {named[max(ends)]}" if all(ends) else f"open in {named[runs[-1]['run_at']]}"
        facts.append(("Status", status))
        return Document("A gap", facts=[*facts, *wording.gap_entry(gaps, events.marks_of(gaps)).facts])
    if target.name in events.incidents:
        (incident,) = with_details(snapshot, [found.incident(target.name) | {"news_at": target.run_at}])
        return _of_breaks(snapshot, incident, facts, named, found.run)
    moves = [move for move in events.by_run["moves", found.feed, target.run_at] if move["incident_id"] == target.name]
    (incident,) = with_details(snapshot, incidents_of_moves(moves, events))
    facts += wording.edit_facts(incident, _LISTED)
    measures = wording.moves_section("Measures", moves).cut(_LISTED, _listing("events", incident))
    sections = [*commit_sections(incident, _LISTED), measures]
    return Document(wording.what_moved(incident), sections=sections, facts=facts + wording.mark_facts(incident))


def _of_breaks(snapshot: Snapshot, incident: Row, facts: list[Fact], named: dict[object, str], latest: Row) -> Document:
    noun = wording.noun_of(incident)
    if incident["passed_at"]:
        worked = f"the last run in which any of its {noun}s worked is {named[incident['passed_at']]}"
        facts[-1] = "Since", f"{facts[-1][1]}; {worked}"
    elif incident["left_host"]:
        facts[-1] = "Since", f"{facts[-1][1]}; in {named[incident['run_at_before']]} it still ran on the host"
    status = f"{incident['status']} in {named[incident['fixed_in'] or latest['run_at']]}: {wording.standing(incident)}"
    optional = {
        "Why": wording.describe_rule(incident),
        "Ops": ", ".join(wording.ops_of(incident)) if len(incident["ops"]) > 1 else "",
        "Models": first_few(incident["models"], _LISTED),
    }
    facts += [("Status", status), *(fact for fact in optional.items() if fact[1])]
    breaks = Section(f"{noun.title()}s", list(map(Entry, wording.describe_breaks(incident["breaks"]))))
    sections = [
        *commit_sections(incident, _LISTED),
        Section("Error", verbatim=shortened((incident["error"] or "").strip(), _CHARS_SHOWN)),
        breaks.cut(_LISTED, _listing("breaks", incident)),
        _reproducer(snapshot, incident),
    ]
    facts += wording.edit_facts(incident, _LISTED) + wording.flakiness(incident) + wording.excuses(incident)
    return Document(wording.what_broke(incident), sections=sections, facts=facts)


def _listing(view: str, incident: Row) -> str:
    return f'''optrace sql "from {view} where incident_id = '{incident["incident_id"]}'"'''


def _reproducer(snapshot: Snapshot, incident: Row) -> Section:
    found = reproducer_of_incident(snapshot, incident["feed"], incident["run_at"], incident["op"], incident["breaks"])
    if not found.script:
        return Section("Reproducer", [Entry(f"It has none: {found.reason}.")])
    subject = on_targets(f"test {found.test}" if found.test else f"config {found.config_id}", found.target)
    language = "sh" if found.test else "python"
    return Section(f"Reproducer of {subject}", verbatim=found.script.rstrip(), language=language)
