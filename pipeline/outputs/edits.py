"""Graph edits as findings: those of two runs or of one, those that models share, and those behind an incident."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import cache, partial
from operator import itemgetter

from pipeline.core.times import show_time
from pipeline.core.work import CORES, grouped
from pipeline.core.workers import Workers
from pipeline.graphs.edits import edits_of
from pipeline.outputs.why.search import is_lead
from pipeline.outputs.wording import model_of
from pipeline.query.snapshot import Row, Snapshot, with_literals

# Sizes and mappings. Calls that change alike differ in these from model to model, and within one.
_SIZES = re.compile(r"\[[^\]]*\]|\([^)]*\)")
_MANY_TRACES = 100_000
_EVENTS = "from stored.graph_events where feed = {} and run_at > {} and run_at <= {}"
# The tests or measured models of a run, each with its graphs that an earlier run had too.
_WITH_GRAPHS = """
    select own.model, own.target, is_passing, own.joined, graph.model as graph_model, graph.target as graph_target
    from (
        select ['test'] as kinds, model, target, bool_and(verdict = 'pass') as is_passing from stored.tests
        where feed = {0} and run_at = {1} and verdict in ('pass', 'fail') and {2} group by all
        union all
        select distinct ['benchmark', 'profile'], model, target, true from stored.measures
        where feed = {0} and run_at = {1} and better is not null and not {2}
    ) as seen
    join stored.models as own
        on own.feed = {0} and own.kind in kinds
        and (own.model, own.target) is not distinct from (seen.model, seen.target)
    join stored.models as graph
        on (graph.feed, graph.kind, graph.joined) = ({0}, 'graph', own.joined) and coalesce(graph.arch = own.arch, true)
    where (graph.model, graph.target) in (
        select (model, target) from stored.graphs where feed = {0} and kind = 'graph' and run_at <= {1}
        group by model, target having min(run_at) < {1} and max(run_at) = {1}
    )"""


def start_edits(snapshot: Snapshot, runs: Sequence[Row]) -> None:
    """Has other processes compare the first run's graphs with the last's, if that pays, while this one asks on."""
    if len(runs) > 1 and all("graph" in run["contents"] and run["traces"] > _MANY_TRACES for run in runs):
        workers, threads = Workers(), ThreadPoolExecutor(CORES)
        snapshot.ending.callback(workers.close)
        snapshot.ending.callback(threads.shutdown, wait=False, cancel_futures=True)
        for row in _changed(snapshot, runs[0]["feed"], runs[0]["run_at"], runs[-1]["run_at"]):
            row["edits"] = threads.submit(workers.call, edits_of, row.pop("graphs")).result


def _changed(snapshot: Snapshot, feed: str, base_at: datetime, head_at: datetime) -> list[Row]:
    """The rows of `stored.changed_graphs`, each with a function that gives its `edits`."""
    runs = with_literals("({}, {}, {})", feed, show_time(base_at), show_time(head_at))
    if runs not in snapshot.remembered:
        with snapshot.narrowed_to([base_at, head_at]):
            snapshot.remembered[runs] = snapshot.rows(f"from stored.changed_graphs{runs} order by model, target")
        for row in snapshot.remembered[runs]:
            own = {"model": row["model"], "target": row["target"], "run_at_before": base_at, "run_at": head_at}
            row.update(own=own | {"query": f"from graph_edits{runs}"}, edits=cache(partial(edits_of, row["graphs"])))
    return snapshot.remembered[runs]


def graph_edits(
    snapshot: Snapshot, feed: str, base_at: datetime, head_at: datetime, models: Collection[str | None] | None = None
) -> list[Row]:
    """The rows of the macro, with all that `edits_of` gives, both runs, and the `query` that lists them."""
    rows = (row for row in _changed(snapshot, feed, base_at, head_at) if models is None or row["model"] in models)
    return [row["own"] | edit for row in rows for edit in row["edits"]()]


def run_edits(snapshot: Snapshot, events: Iterable[Row]) -> list[Row]:
    """For rows of `stored.graph_events`, such as a `Findings`'s: each graph against the last run that had it.

    A graph that has several of the events is compared from before the first to the last.
    """
    spans: dict[tuple[str, str, str, str], tuple[datetime, datetime]] = {}
    for event in sorted(events, key=itemgetter("run_at")):
        graph = event["feed"], event["model"], event["target"], event["graph"]
        spans[graph] = spans.get(graph, [event["run_at_before"]])[0], event["run_at"]
    return [
        edit
        for feed, span in sorted({(graph[0], span) for graph, span in spans.items()})
        for edit in graph_edits(snapshot, feed, *span, {graph[1] for graph in spans if spans[graph] == span})
        if spans.get((feed, edit["model"], edit["target"], edit["graph"])) == span
    ]


def folded(edits: Iterable[Row], any_sizes: bool = True) -> list[Row]:
    """One finding for the edits that differ only in sizes, in whichever graph. It is the commonest of them, with all
    their `times`, `models` and `graphs`, and the number of times that the sizes are others as `other_sizes`."""
    by_times = sorted(edits, key=lambda edit: -edit["times"])
    alike = grouped(by_times, _kind_of if any_sizes else itemgetter("is_const_eval", "change"))
    findings: list[Row] = [
        own[0]
        | {"times": sum(edit["times"] for edit in own), "rank": min(edit["rank"] for edit in own)}
        | {"other_sizes": sum(edit["times"] for edit in own if edit["change"] != own[0]["change"])}
        | {"models": sorted(set(map(model_of, own))), "graphs": sorted({edit["graph"] for edit in own})}
        for own in alike.values()
    ]
    findings.sort(key=lambda one: (one["rank"], -len(one["models"]), -one["times"]))
    # An op whose calls changed in many ways must not crowd out the other edits.
    seen: Counter[Hashable] = Counter()

    def place(one: Row) -> tuple[bool, bool]:
        seen[ops := (one["is_const_eval"], *one["models"], *one["ops_after"])] += bool(one["differences"])
        return one["is_const_eval"], bool(one["differences"]) and seen[ops] > 1

    return sorted(findings, key=place)


def _kind_of(edit: Row) -> Hashable:
    values = {
        (re.sub(r"^(in|out)put.*", "", one["what"]), *(_SIZES.sub("[]", one[side]) for side in ("before", "after")))
        for one in edit["differences"]
    }
    return edit["is_const_eval"], edit["ops_after"][0] if values else edit["change"], frozenset(values)


def edits_behind(snapshot: Snapshot, incidents: Sequence[Row]) -> list[list[Row]]:
    """For each incident, the `folded` edits of its models' graphs, a lead first.

    Each counts the models that have it, as `failing_with` of `failing` and `healthy_with` of `healthy`.
    """
    if not any(one["models"] for one in incidents) or not snapshot.rows("from stored.graphs limit 1"):
        return [[] for _ in incidents]
    rows = cache(snapshot.rows)

    def behind(incident: Row) -> list[Row]:
        feed, at = incident["feed"], incident.get("news_at") or incident["run_at"]
        if not (incident["models"] and (events := rows(_EVENTS, feed, incident["run_at_before"] or at, at))):
            return []
        with snapshot.narrowed_to([at]):
            seen = rows(_WITH_GRAPHS, feed, at, "moves" not in incident or bool(incident["tests"]))
        moved = {(move["model"], move["target"]) for move in incident.get("moves", ())}
        failing, healthy, others = (defaultdict[str, set[str]](set) for _ in range(3))
        for row in seen:
            has_broken = row["model"] in incident["models"] and row["target"] in (*incident["targets"], None)
            is_own = (row["model"], row["target"]) in moved if moved else has_broken and not row["is_passing"]
            graph = model_of({"model": row["graph_model"], "target": row["graph_target"]})
            (failing if is_own else healthy if row["is_passing"] else others)[row["joined"]].add(graph)
        # A model counts once, however many targets it has.
        healthy_graphs = [healthy[model] for model in healthy.keys() - failing.keys()]
        edits, graphs = run_edits(snapshot, events) if failing else [], set[str]().union(*failing.values())
        everywhere = {_kind_of(one): one["models"] for one in folded(edits)}
        found = folded(edit for edit in edits if model_of(edit) in graphs)
        for one in found:
            having = set(everywhere[_kind_of(one)])
            hit, spared = (sum(bool(own & having) for own in group) for group in (failing.values(), healthy_graphs))
            one.update(failing_with=hit, failing=len(failing), healthy_with=spared, healthy=len(healthy_graphs))
            one["is_lead"] = is_lead(hit, len(failing) - hit, spared, len(healthy_graphs) - spared, len(found))
        return sorted(found, key=lambda one: (not one["is_lead"], one["is_const_eval"], -one["failing_with"]))

    return list(map(behind, incidents))
