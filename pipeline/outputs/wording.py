"""How runs, results, incidents, measures and gaps are put into words, wherever they are shown. Nothing is escaped."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from pipeline.core.text import counted, first_few, shortened
from pipeline.core.times import show_run, show_time
from pipeline.core.work import grouped
from pipeline.outputs.commits import commit_facts
from pipeline.outputs.document import Code, Entry, Fact, Section, table
from pipeline.query.snapshot import Row

RAISED = "the call raised"
UNNAMED = "(unnamed)"

_TESTS_LISTED = 3
_LONGEST_ERROR, _LONGEST_BREAK, _LONGEST_TITLE = 400, 280, 108
# Where the stack that tt-metal appends begins, as in `stored.masked`.
_STACK = re.compile(r"\sbacktrace:")
# The folders of `/build/tree/pool_op.cpp:38` take more room than the message after it.
_FOLDERS_OF_A_SOURCE_LINE = re.compile(r"(?<!\S)[\w./+-]*/(?=[\w+-]+\.[a-z]+:\d)")
_BREAKS = {
    "regressed": "regressed",
    "left_host": "failed on leaving the host",
    "new": "failed when first measured",
    "other_cause": "failed in another way than before",
    "unexpected": "went from an expected failure to a hard one",
}
_MOVES = {"slower": "Slower", "faster": "Faster", "less_accurate": "Less accurate", "more_accurate": "More accurate"}
METRICS = {
    "kernel_ns": "time of a call",
    "model_ns": "kernel time",
    "total_ns": "time with that on the host",
    "samples_per_sec": "throughput",
    "pcc": "PCC",
}
# Of each kind of gap: what the run lacks, given the names of those things.
_GAPS = {
    "nothing_measured": "nothing was measured in this run",
    "unread": "the run is partial, since {} could not be read in full",
    "copy": "the run is a copy of the one before, so its source may have stopped updating",
    "shard": "at least one shard is missing, with {}",
    "page": "the run is partial, with no page for {}",
    "model": "no test ran for {}",
    "benchmark": "there is no benchmark of {}",
    "graph": "graphs are missing of {}",
    "profile": "a profile is missing of {}",
    "times": "kernels have lost their times in {}",
    "tests": "the run measured far fewer tests than those before ({})",
    "configs": "the run measured far fewer configs than those before ({})",
}
_IMPLIED_BY = {"tests": ["shard"], "configs": ["shard", "tests", "page"], "times": ["profile"]}


def describe_run(run: Row) -> str:
    return show_run(run["run_at"], run["commit"])


def on_targets(name: str, *targets: str | None) -> str:
    return f"{name} on {first_few(known, 4)}" if (known := [target for target in targets if target]) else name


def model_of(row: Row) -> str:
    return on_targets(row["model"] or UNNAMED, row["target"])


def show_pcc(pcc: float | None) -> str:
    """Cut, not rounded: 0.98999 must not read as the 0.99 that passes."""
    return "none" if pcc is None else f"{math.floor(round(pcc * 10_000, 6)) / 10_000:.4f}"


def pcc_change(row: Row) -> str:
    """From `pcc_before` to `pcc_after`. Where the row has `has_raised` or `error`, they explain a missing PCC."""
    before, after = row["pcc_before"], row["pcc_after"]
    if after is None and (row.get("has_raised") or row.get("error")):
        ending = RAISED if row.get("has_raised") else "an error"
        return ending if before is None else f"PCC {show_pcc(before)} → {ending}"
    if before is None:
        return "no PCC" if after is None else f"PCC {show_pcc(after)}"
    return f"PCC {show_pcc(before)} → {show_pcc(after)}"


def show_duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("µs", 1e3)):
        if abs(nanoseconds) >= size:
            return f"{nanoseconds / size:,.2f} {unit}"
    return f"{nanoseconds:,.0f} ns"


def show_value(value: float, metric: str = "", unit: str | None = "ns") -> str:
    if metric == "pcc" or unit == "ns":
        return show_pcc(value) if metric == "pcc" else show_duration(value)
    number = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return number + ("/s" if unit == "1/s" else f" {unit}" if unit else "")


def value_change(before: float, after: float, metric: str = "", unit: str | None = "ns") -> str:
    percent = f" ({after / before - 1:+.1%})" if before and after and metric != "pcc" else ""
    return f"{show_value(before, metric, unit)} → {show_value(after, metric, unit)}{percent}"


def one_line(text: str, longest: int) -> str:
    return shortened(" ".join(text.split()), longest)


def gist_of(error: str) -> str:
    """An error's first line is mostly a path in the compiler's source. The last before its stack says what happened."""
    return _STACK.split(error.strip())[0].rstrip().rpartition("\n")[2]


def noun_of(*incidents: Row) -> str:
    configs, subjects = (sum(one[name] for one in incidents) for name in ("configs", "subjects"))
    return "config" if configs == subjects else "case" if configs else "test"


def count_subjects(incidents: Sequence[Row], column: str) -> str:
    """Such as `11 configs and 1 test`."""
    nouns = Counter[str]()
    for one in incidents:
        nouns[noun_of(one)] += one[column]
    return " and ".join(counted(number, noun) for noun, number in sorted(nouns.items()))


def name_of(incident: Row) -> str:
    """Its op, or else its model or its test. Several are only counted, since a model's name can fill a line."""
    noun = next(noun for noun in ("model", "test", "op") if incident[f"{noun}s"])
    first, *others = incident[f"{noun}s"]
    return str(incident["op"] or (counted(len(others) + 1, noun) if others else first.rpartition("::")[2]))


def what_broke(incident: Row) -> str:
    noun = noun_of(incident)
    if incident.get("news_at", incident["run_at"]) > incident["run_at"]:
        broke = f"{counted(len(incident['breaks']), noun)} relapsed, having first failed on {incident['run_at'].date()}"
    elif incident["is_of_setup"]:
        broke = f"{counted(incident['subjects'], noun)} failed in setup, so look at the machine or a fixture first"
    elif incident["is_baseline"]:
        broke = f"{counted(incident['subjects'], noun)} failed from the start"
    else:
        (words, number), *others = ((words, incident[kind]) for kind, words in _BREAKS.items() if incident[kind])
        broke = ", ".join([f"{counted(number, noun)} {words}", *(f"{number:,} {words}" for words, number in others)])
    beside = f" (likeliest of {len(incident['ops'])} ops)" if incident["op"] and len(incident["ops"]) > 1 else ""
    return f"{on_targets(name_of(incident) + beside, *incident['targets'])}: {broke}"


def standing(incident: Row) -> str:
    subjects = counted(incident["subjects"], noun_of(incident))
    if incident["status"] == "open":
        again = f", {incident['relapsed']:,} just relapsed" if incident["relapsed"] else ""
        expected = f", {incident['expected_now']:,} as expected" if incident["expected_now"] else ""
        return f"{incident['failing']:,} of {subjects} failing{expected}{again}"
    if incident["status"] == "recovering":
        some = f"{incident['recovered']:,} of " if 0 < incident["recovered"] < incident["subjects"] else ""
        return f"{some}{subjects} {'just ' if incident['recovered'] else ''}stopped failing"
    if incident["fixed_in"]:
        return f"none of {subjects} has failed since {show_time(incident['fixed_in'])}"
    return f"{subjects}, none measured any more, or failing in another way"


def incident_entry(incident: Row, in_full: bool = True) -> Entry:
    """An incident as of the run in which it was news. It needs its details."""
    facts, breaks = [], incident["breaks"]
    if in_full and (rule := describe_rule(incident)):
        facts.append(("Why", rule))
    if incident["cause"]:
        facts.append(("Error", one_line(_FOLDERS_OF_A_SOURCE_LINE.sub("", incident["error"]), _LONGEST_ERROR)))
    if in_full and len(incident["ops"]) > 1:
        facts.append(("Ops", first_few(ops_of(incident))))
    if in_full and incident["configs"]:
        facts.append(("Example", describe_breaks(breaks)[0]))
    elif in_full:
        # Wrong results have no error to speak for them all.
        lines, most = describe_breaks(breaks), _TESTS_LISTED if incident["cause"] else 3 * _TESTS_LISTED
        facts += [("Test", line) for line in lines[:most]]
        facts += [("Test", f"… and {len(lines) - most:,} more")] if len(lines) > most else []
    if in_full and incident["passing_targets"]:
        facts.append(("Passes", f"on {first_few(incident['passing_targets'])}"))
    if incident["models"] and (incident["op"] or len(incident["models"]) > 1):
        facts.append(("Models", first_few(incident["models"], 3 if incident["op"] else 10)))
    facts += edit_facts(incident) + commit_facts(incident) + flakiness(incident) if in_full else []
    return Entry(f"{incident['incident_id']}  {what_broke(incident)}", facts + excuses(incident))


def earlier_entry(incident: Row) -> Entry:
    """An incident of an earlier run, by how it stands now."""
    cause = f": {one_line(incident['cause'], 160)}" if incident["cause"] else ""
    doubtful = ", doubtful" if incident["doubtful"] == incident["subjects"] else ""
    flaky = ", flaky" if incident["relapses"] > 1 else ""
    name = f"{on_targets(name_of(incident), *incident['targets'])} of {incident['run_at'].date()}{doubtful}{flaky}"
    return Entry(f"{incident['incident_id']}  {name}: {standing(incident)}{cause}", mark_facts(incident))


def baseline_entry(incident: Row) -> Entry:
    name = on_targets(name_of(incident), *incident["targets"])
    title = f"{name}: {counted(incident['unexpected_now'], noun_of(incident))}"
    if incident["op"] and not incident["cause"]:
        return Entry(title)
    return Entry(f"{incident['incident_id']}  {title}: {one_line(incident['cause'] or 'a wrong result', 160)}")


def excuses(incident: Row) -> list[Fact]:
    """Why some or all of its breaks are no news."""
    of_all = f"of {counted(incident['subjects'], noun_of(incident))}"
    facts = {
        "Doubtful": f"{incident['doubtful']:,} {of_all} failed by the PCC of a single element. That is a coin toss.",
        "Expected": f"The project has marked {incident['expected']:,} {of_all} as xfail.",
    }
    return [(label, text) for label, text in facts.items() if incident[label.lower()]] + mark_facts(incident)


def ops_of(incident: Row) -> list[str]:
    """Each with its number of breaks. The incident's own op comes first, then those with most."""
    counts = Counter(row["op"] for row in incident["breaks"] if row["op"])
    return [f"{op} ({counts[op]:,})" for op in sorted(counts, key=lambda op: (op != incident["op"], -counts[op], op))]


def flakiness(incident: Row) -> list[Fact]:
    flaky = sum(row["is_flaky"] for row in incident["breaks"])
    share = f"{flaky:,} of {counted(len(incident['breaks']), noun_of(incident))}"
    return [("Flaky", f"{share} flipped three times within ten passes and fails.")] if flaky else []


def describe_rule(incident: Row) -> str:
    """Empty if not worth showing: a coin toss needs no rule, and an error says more than that there is none."""
    rule = incident["why"]
    if not rule or incident["doubtful"] == incident["subjects"]:
        return ""
    if not rule.rule and (not incident["op"] or (incident["error"] and not rule.passing)):
        return ""
    # The search covers the incident's own op alone, so its counts can be lower than the incident's.
    only = f" Only {incident['op']} was searched." if incident["op"] and incident["ops"][1:] else ""
    return f"{rule.summary}{only}"


def describe_breaks(breaks: Sequence[Row]) -> list[Code]:
    """A line for each config or test, however many targets it broke on."""
    lines = []
    for row, *others in grouped(breaks, lambda row: row["test"] or row["config_id"]).values():
        if row["error"] and (row["pcc_after"] or 0) >= (row["pcc_threshold"] or math.inf):
            row = row | {"pcc_after": None}
        # Early ATen pages say only whether the result was right.
        is_unexplained = row["pcc_after"] is None and not (row["has_raised"] or row["error"])
        needs = f" (needs {row['pcc_threshold']:g})" if row["pcc_threshold"] and row["pcc_after"] is not None else ""
        outcome = "a wrong result" if is_unexplained else pcc_change(row) + needs
        outcome = on_targets(outcome, *(one["target"] for one in (row, *others)))
        line = f"{outcome}  {row['test']}" if row["test"] else f"{row['config_id']}  {outcome}  {row['signature']}"
        lines.append(Code(shortened(line, _LONGEST_BREAK)))
    return lines


def describe_mark(mark: Row) -> str:
    notes = [*filter(None, [mark["ticket"], mark["until"] and f"until {mark['until']}"])]
    return str(mark["reason"]) + (f" ({', '.join(notes)})" if notes else "")


def mark_facts(incident: Row) -> list[Fact]:
    marked, subjects = incident.get("marked", 0), incident.get("subjects", 0)
    part = f" (marks cover {marked:,} of {subjects:,})" if marked < subjects else ""
    return [("Marked", text + part) for text in dict.fromkeys(map(describe_mark, incident["marks"]))]


def mark_entry(mark: Row) -> Entry:
    """Of a row of `mark_states`."""
    noun = "test" if mark["target_kind"] == "test" else "config"
    failing = f"{counted(mark['failing'], noun)} failing"
    state = {
        "active": failing,
        "expired": f"the mark expired after {mark['until']}" + (f", with {failing}" if mark["failing"] else ""),
        "passing": f"{'it now passes' if noun == 'test' else 'its configs now pass'}, so the mark can be removed",
        "orphaned": "the feed's runs have changed and no longer have this incident, so the mark can be removed",
    }[mark["state"]]
    return Entry(f"{mark['target']}: {state}", [("Marked", describe_mark(mark))])


def describe_edit(edit: Row) -> str:
    """Of a row of `graph_edits`, or of several that were `folded`."""
    notes = ["in const-eval"] * edit["is_const_eval"] + [f"{edit['times']:,} times"] * (edit["times"] > 1)
    notes += [f"{edit['other_sizes']:,} with other sizes"] if edit.get("other_sizes") else []
    return str(edit["change"]) + (f" ({', '.join(notes)})" if notes else "")


def place_of(edit: Row) -> str:
    """The dump's file and line, and then the model's own names for its first few places."""
    file = edit["page"].rpartition("/")[2]
    names = [shortened(name, 80) for name in edit["locations"] if not name.startswith(f"{file}:")]
    where = f"{file}:{edit['line']}" + (" of the earlier run" if edit["ops_before"] and not edit["ops_after"] else "")
    graphs = f" ({first_few(edit['graphs'])} have it)" if len(edit.get("graphs", ())) > 1 else ""
    return where + graphs + (f", in {', '.join(names)}" if names else "")


def edit_entry(edit: Row, with_models: bool) -> Entry:
    """A title is cut, so a long edit is told below it."""
    title, facts = describe_edit(edit), [("At", place_of(edit))]
    if len(title) > _LONGEST_TITLE:
        sides = (first_few(edit[side], 1) for side in ("ops_before", "ops_after") if edit[side])
        ops = edit["ops_after"][0] if edit["differences"] else " became ".join(sides)
        ops += "" if edit["ops_before"] and edit["ops_after"] else " came" if edit["ops_after"] else " went"
        title = describe_edit(edit | {"change": ops})
        facts.insert(0, ("Change", edit["change"].removeprefix(f"{ops}: ")))
    return Entry(title, facts + [("Models", first_few(edit["models"], 8))] * with_models)


def edit_facts(incident: Row, most: int = 3) -> list[Fact]:
    facts = []
    for edit in incident["edits"][:most]:
        models = f"{edit['failing_with']:,} of its {counted(edit['failing'], 'model')}"
        healthy = f", and {edit['healthy_with']:,} of {edit['healthy']:,} healthy ones," if edit["healthy"] else ""
        counts = f" {models}{healthy} got it." if healthy or edit["failing"] > 1 else ""
        text = f"{shortened(describe_edit(edit), _LONGEST_BREAK)}, at {place_of(edit)}.{counts}"
        facts.append(("Lead" if edit["is_lead"] else "Edit", text))
    return facts + [("Edit", f"… and {len(incident['edits']) - most:,} more")] * (len(incident["edits"]) > most)


def count_slowdowns(moves: Sequence[Row]) -> int:
    """Each kernel counts, and each model or benchmark whose kernels do not."""
    kernels = [move for move in moves if move["config_id"]]
    return len(kernels) + len({move["owner"] for move in moves} - {move["owner"] for move in kernels})


def describe_move(move: Row) -> str:
    change = value_change(move["value_before"], move["value"], move["metric"], move["unit"])
    return change + (", over several runs" if move.get("is_drift") else "")


def describe_measure(move: Row) -> str:
    return f"{METRICS.get(move['metric'], move['metric'])} {describe_move(move)}"


def runs_around(move: Row) -> str:
    before = show_run(move["run_at_before"], move["commit_before"])
    return f"{before} → {show_run(move['run_at'], move['commit_after'])}"


def moves_section(title: str, moves: Sequence[Row]) -> Section:
    rows = [
        (
            move["config_id"] or "",
            METRICS.get(move["metric"]) or move["metric"],
            describe_move(move),
            runs_around(move) if move["run_at_before"] else "",
            model_of(move) if move["model"] or move["target"] else "",
            move["reason"] or "",
            move["signature"] or (move["subject"] if move["subject"] != move["model"] else ""),
        )
        for move in moves
    ]
    return table(title, ("config", "measure", "change", "between runs", "model", "mark", "subject"), rows)


def what_moved(incident: Row) -> str:
    """Led by the time that was lost or won, where that is known."""
    moves, kind = incident["moves"], _MOVES[incident["kind"]]
    if incident["tests"]:
        return f"{on_targets(kind, *incident['targets'])}: the PCC of {counted(len(incident['tests']), 'test')}"
    wholes = [(move, 1) for move in moves if move["metric"] in ("model_ns", "total_ns")]
    kernels = [(move, move["calls"]) for move in moves if move["metric"] == "kernel_ns"]
    lost = sum(abs(move["value"] - move["value_before"]) * calls for move, calls in wholes or kernels)
    names = first_few(list(dict.fromkeys(map(model_of, moves))), 3)
    return f"{kind}{f' by {show_duration(lost)}' if lost else ''}: {names}"


def moves_entry(incident: Row, most: int = 5) -> Entry:
    """One with details also has its commits."""
    facts: list[Fact] = []
    alike = Counter((model_of(move), move["metric"]) for move in incident["moves"])
    for move in incident["moves"][:most]:
        if move["config_id"]:
            calls = f" in each of {move['calls']:,} calls" if move["calls"] > 1 else ""
            line = f"{move['config_id']}  {describe_move(move)}{calls}  {move['signature']}"
            facts.append(("Kernel", Code(shortened(line, _LONGEST_BREAK))))
        elif move["metric"] == "pcc":
            facts.append(("Test", Code(f"{on_targets(describe_measure(move), move['target'])}  {move['subject']}")))
        else:
            subject = f" ({move['subject']})" if alike[model_of(move), move["metric"]] > 1 else ""
            facts.append(("Model", f"{model_of(move)}: {describe_measure(move)}{subject}"))
    if len(incident["moves"]) > most:
        facts.append(("", f"… and {len(incident['moves']) - most:,} more"))
    if "commits" in incident:
        facts += [("Runs", runs_around(incident["moves"][0])), *edit_facts(incident), *commit_facts(incident)]
    return Entry(f"{incident['incident_id']}  {what_moved(incident)}", facts + mark_facts(incident))


def describe_gaps(gaps: Sequence[Row], most: int = 3) -> list[str]:
    """A phrase for each kind of gap."""
    told = {(gap["kind"], gap["target"]) for gap in gaps}
    gaps = [gap for gap in gaps if not any((kind, gap["target"]) in told for kind in _IMPLIED_BY.get(gap["kind"], ()))]
    names = {kind: list(dict.fromkeys(_lacking(gap, gaps) for gap in gaps if gap["kind"] == kind)) for kind in _GAPS}
    return [_GAPS[kind].format(first_few(own, most)) for kind, own in names.items() if own]


def gap_entry(gaps: Sequence[Row], marks: Sequence[Row]) -> Entry:
    """Those that began in one run."""
    facts = [("", phrase[0].upper() + phrase[1:] + ".") for phrase in describe_gaps(gaps, 10)]
    facts += [("", f"{gap['subject']}: {gap['reason']}") for gap in gaps if gap["kind"] == "unread"][:3]
    facts += mark_facts({"marks": marks})
    return Entry(f"{gaps[0]['incident_id']}  since {show_time(gaps[0]['run_at'])}", facts)


def _lacking(gap: Row, gaps: Sequence[Row]) -> str:
    match gap["kind"]:
        case "shard":
            alike = (one for one in gaps if all(one[name] == gap[name] for name in ("kind", "target", "reason")))
            return on_targets(counted(sum(one["lacking"] for one in alike), gap["reason"]), gap["target"])
        case "tests" | "configs":
            return on_targets(f"{gap['usual'] - gap['lacking']:,} of {gap['usual']:,}", gap["target"])
        case "graph" | "model" | "profile" | "times" | "benchmark":
            return model_of(gap)
    return str(gap["subject"])
