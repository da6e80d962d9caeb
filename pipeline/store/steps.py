"""A run as its differences from the run before. The views in `sql/` judge them; nothing here does.

A subject's `name` is its test or its `config_id`, then its target. A part is something that a run can lack as a whole.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import ceil
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.core.schema import columns
from pipeline.core.vectors import arrow_schema, literal, rows_where, strings, table_of
from pipeline.core.work import grouped
from pipeline.store.parquet import SCHEMAS
from pipeline.store.records import DroppedRun, Manifest

Row = dict[str, Any]
# A model and its target, and what they are called in the later run.
_Renames = dict[tuple[str | None, str | None], tuple[str | None, str | None]]

_STATES = arrow_schema(columns("name op config_id test target model verdict worst_pcc pcc_threshold is_expected page"))
_FAILURES = arrow_schema(columns("name error model is_one_element has_raised"))
_TESTS = pa.unify_schemas([_STATES, _FAILURES])
_MEASURED = strings(["pass", "mixed", "fail"])
_WORST_FIRST = strings(["fail", "pass", "unknown"])
_WITHOUT_TARGET = pc.JoinOptions(null_handling="skip")


class Part(NamedTuple):
    kind: str
    subject: str | None
    target: str | None = None
    model: str | None = None
    graph: str | None = None


@dataclass(frozen=True)
class RunTables:
    # None for the nothing that comes before a feed's first run.
    manifest: Manifest | None
    # Gives the run's rows of a table.
    table: Callable[[str], pa.Table]

    @cached_property
    def tests(self) -> pa.Table:
        """One row per test and target. Of a test that stands in several shards, the worst."""
        cases = self.table("tests")
        if not cases.num_rows:
            return table_of(_TESTS, cases)
        cases = _named(cases, "test").append_column("rank", pc.index_in(cases["verdict"], _WORST_FIRST))
        cases = cases.sort_by([(name, "ascending") for name in ("rank", "is_expected", "pcc", "error")])
        measured = cases.filter(_is_measured(cases))
        pages = measured.group_by("name", use_threads=False).aggregate([("page", "count_distinct")])
        has_one_page = pages["name"].filter(pc.equal(pages["page_count_distinct"], 1))
        worst = cases.take(pc.index_in(cases["name"].unique(), cases["name"].combine_chunks()))
        page = pc.if_else(pc.is_in(worst["name"], has_one_page), worst["page"], None)
        has_raised = pc.invert(worst["is_inaccurate"].fill_null(False))
        return table_of(_TESTS, worst, worst_pcc=worst["pcc"], page=page, has_raised=has_raised)

    @cached_property
    def states(self) -> pa.Table:
        configs = _named(self.table("results"), "config_id")
        if (spared := self.tests.filter(_is_spared(self.tests))).num_rows:
            is_spared = pc.is_in(configs["name"], _named(spared.drop_columns("name"), "config_id")["name"])
            is_spared = pc.and_(is_spared, pc.equal(configs["verdict"], literal("unknown")))
            configs = table_of(_STATES, configs, is_expected=pc.or_kleene(configs["is_expected"], is_spared))
        return pa.concat_tables([table_of(_STATES, configs), table_of(_STATES, self.tests)])

    @cached_property
    def failures(self) -> pa.Table:
        """The errors and models of each subject whose verdict is `fail`."""
        failing = self.states["name"].filter(pc.equal(self.states["verdict"], literal("fail")))
        rows = (_named(self.table("failures"), "config_id"), self.tests)
        both = pa.concat_tables([table_of(_FAILURES, own) for own in rows])
        return both.filter(pc.is_in(both["name"], failing))

    @cached_property
    def parts(self) -> dict[Part, tuple[int, str | None]]:
        """Each with its size, a graph with its digest, and a benchmark with the name that its model has in tests."""
        pages = self.manifest.pages if self.manifest else []
        sizes = Counter({Part("page", page.op): 1 for page in pages if page.op and page.was_read})
        measured = self.states.filter(_is_measured(self.states))
        counts = [("test", "count"), ("page", "count_distinct"), ([], "count_all")]
        for row in measured.group_by("target", use_threads=False).aggregate(counts).to_pylist():
            sizes[Part("tests", None, row["target"])] = row["test_count"]
            sizes[Part("configs", None, row["target"])] = row["count_all"] - row["test_count"]
            sizes[Part("shards", None, row["target"])] = row["page_count_distinct"]
        digests = defaultdict[Part, list[str]](list)
        cut = {page.name for page in pages if page.status != "stored"}
        for row in self.table("graphs").to_pylist():
            if row["page"] not in cut:
                graph = row["graph"] if row["kind"] == "graph" else None
                part = Part(row["kind"], row["model"], row["target"], row["model"], graph)
                sizes[part] += 1
                digests[part] += [row["digest"]] if row["kind"] == "graph" else []
        measures = self.table("measures")
        # Of a whole model, or of a benchmark.
        is_whole = pc.and_(pc.is_null(measures["config_id"]), pc.not_equal(measures["metric"], literal("pcc")))
        for row in measures.filter(pc.and_(is_whole, pc.is_valid(measures["better"]))).to_pylist():
            if row["metric"] == "total_ns":
                # The percentage of its calls that have a time.
                untimed = row["calls"] and ceil(100 * row["calls"] / self._profiled_calls[row["model"], row["target"]])
                sizes[Part("times", row["model"], row["target"], row["model"])] = 100 - untimed
            elif row["metric"] != "model_ns":
                part = Part("benchmark", row["subject"], row["target"], row["model"])
                sizes[part] += 1
                digests[part] += filter(None, [dict(row["extra"] or ()).get("model_name")])
        return {part: (size, " ".join(sorted(set(digests[part]))) or None) for part, size in (+sizes).items()}

    @cached_property
    def _profiled_calls(self) -> dict[tuple[str | None, str | None], int]:
        profiled = self.table("calls").select(["kind", "model", "target", "calls"])
        profiled = profiled.filter(pc.equal(profiled["kind"], literal("profile")))
        sums = profiled.group_by(["model", "target"], use_threads=False).aggregate([("calls", "sum")])
        return {(row["model"], row["target"]): row["calls_sum"] for row in sums.to_pylist()}

    @cached_property
    def raising_models(self) -> set[tuple[str, str | None]]:
        failing = self.tests.filter(pc.and_(pc.equal(self.tests["verdict"], literal("fail")), self.tests["has_raised"]))
        return {(row["model"], row["target"]) for row in failing.select(["model", "target"]).to_pylist()}


def differences(earlier: RunTables, later: RunTables) -> dict[str, pa.Table | list[Row]]:
    """The later run's rows of `steps`, `onsets`, `part_steps` and `renames`."""
    tests, models = _renamed_tests(earlier, later), _renamed_models(earlier, later)
    steps = _steps(_with_names(earlier.states, tests), later.states, earlier.failures, later.failures)
    names = tests | {_name(*old): _name(*new) for old, new in models.items()}
    return {
        "steps": table_of(SCHEMAS["steps"], steps, previous_run_at=earlier.manifest and earlier.manifest.run_at),
        "onsets": later.failures.filter(pc.is_in(later.failures["name"], steps["name"].filter(steps["is_onset"]))),
        "part_steps": list(_part_steps(earlier, later, models)),
        "renames": [{"name": new, "name_before": old} for old, new in names.items()],
    }


def _steps(before: pa.Table, after: pa.Table, failed: pa.Table, failing: pa.Table) -> pa.Table:
    """A row for each subject that came or went, or has another name, verdict, error or PCC, to four decimals."""
    gone = without(before, after, "name")
    old = pa.concat_tables([before.take(pc.index_in(after["name"], before["name"])), gone])
    new = pa.concat_tables([after, table_of(_STATES, gone.drop_columns(["verdict", "worst_pcc", "is_expected"]))])
    known = _errors_by_name(failed)
    other_errors = [name for name, errors in _errors_by_name(failing).items() if errors != known.get(name)]
    is_onset = pc.or_(
        pc.is_in(new["name"], strings(other_errors)),
        pc.and_(_differ(old["is_expected"], new["is_expected"]), pc.is_in(new["name"], failing["name"])),
    )
    pccs = (pc.floor(pc.round(pc.multiply(rows["worst_pcc"], 10_000), 6)) for rows in (old, new))
    is_step = reduce(
        pc.or_, [*(_differ(old[name], new[name]) for name in ("verdict", "test")), _differ(*pccs), is_onset]
    )
    sides = {"verdict_before": old["verdict"], "verdict_after": new["verdict"], "is_onset": is_onset}
    sides |= {"pcc_before": old["worst_pcc"], "pcc_after": new["worst_pcc"], "lost_with": _lost_with(old, new)}
    return rows_where(table_of(SCHEMAS["steps"], new, **sides).append_column("name", new["name"]), is_step)


def _lost_with(old: pa.Table, new: pa.Table) -> pa.Array | None:
    """Of each subject that is no longer measured: `shard` or `model`, if all the rest of that went too."""
    is_lost = pc.and_not(_is_measured(old), _is_measured(new))
    if not pc.any(is_lost).as_py():
        return None
    old_model, new_model = (_named(rows.select(["model", "target"]), "model")["name"] for rows in (old, new))
    # A test that crashed names no model, and still stands for the one that it named before.
    models_left = pc.if_else(pc.is_valid(new["model"]), new_model, old_model).filter(pc.is_valid(new["verdict"]))
    has_no_model = pc.and_not(pc.is_valid(old["model"]), pc.is_in(old_model, models_left))
    has_no_shard = pc.and_not(pc.is_valid(old["page"]), pc.is_in(old["page"], old["page"].filter(pc.invert(is_lost))))
    return pc.if_else(is_lost, pc.if_else(has_no_shard, "shard", pc.if_else(has_no_model, "model", None)), None)


def _errors_by_name(failures: pa.Table) -> dict[str, set[tuple[str | None, bool]]]:
    errors = defaultdict(set)
    for name, *error in zip(*failures.select(["name", "error", "has_raised"]).to_pydict().values(), strict=True):
        errors[name].add(tuple(error))
    return errors


def _part_steps(earlier: RunTables, later: RunTables, models: _Renames) -> Iterator[Row]:
    def renamed(part: Part) -> Part:
        new = models.get((part.model, part.target)) if part.kind in ("graph", "profile", "times") else None
        return part._replace(subject=new[0], model=new[0], target=new[1]) if new else part

    before = {renamed(part): state for part, state in earlier.parts.items()}
    for part in before | later.parts:
        old, new = (parts.get(part, (0, None)) for parts in (before, later.parts))
        if old != new:
            # A test that raises writes no timings. The step keeps its model's name to say so.
            if part.kind == "benchmark" and not new[0] and (old[1], part.target) in later.raising_models:
                new = 0, old[1]
            yield part._asdict() | {"size_before": old[0], "size": new[0], "digest": new[1]}


def _renamed_tests(earlier: RunTables, later: RunTables) -> dict[str, str]:
    """The new name of each test that went, and came again under another."""
    if not (went := {row["name"]: row for row in without(earlier.tests, later.tests, "name").to_pylist()}):
        return {}
    came = {row["name"]: row for row in without(later.tests, earlier.tests, "name").to_pylist()}
    renamed = {}
    likenesses: list[Callable[[Row], Hashable]] = [
        # A test that crashed has no properties, and so may have no target.
        lambda row: row["test"],
        lambda row: row["model"] and (row["model"], row["op"], row["target"], row["test"].partition("[")[2]),
        # It moved to another file or class.
        lambda row: (row["test"].rpartition("::")[2], row["target"], row["model"]),
    ]
    for likeness in likenesses:
        for old, new in _pairs(went.values(), came.values(), likeness):
            renamed[old["name"]] = new["name"]
            del went[old["name"]], came[new["name"]]
    return renamed


def _renamed_models(earlier: RunTables, later: RunTables) -> _Renames:
    """A file that is ingested without --model is named after its path, and an old one may not name its chip."""
    renamed = {}
    for kind in ("graph", "profile"):
        old, new = ({(part.model, part.target) for part in run.parts if part.kind == kind} for run in (earlier, later))
        went, came = ([{"model": model, "target": at} for model, at in own] for own in (old - new, new - old))
        is_one_model = len(old) == len(new) == len(went) == 1 and _are_alike(earlier, later, kind)
        for before, after in _pairs(went, came, (lambda _: True) if is_one_model else lambda row: (row["model"],)):
            renamed[before["model"], before["target"]] = after["model"], after["target"]
    return renamed


def _are_alike(earlier: RunTables, later: RunTables, kind: str) -> bool:
    """Whether half the calls of the smaller have the same op and input shapes in the other."""
    old, new = Counter[Hashable](), Counter[Hashable]()
    for counts, run in ((old, earlier), (new, later)):
        for row in run.table("calls").select(["kind", "op", "shapes", "calls"]).to_pylist():
            counts[row["op"], row["shapes"]] += row["calls"] if row["kind"] == kind else 0
    return 2 * (old & new).total() >= max(1, min(old.total(), new.total()))


def _pairs(went: Iterable[Row], came: Iterable[Row], likeness: Callable[[Row], Hashable]) -> Iterator[tuple[Row, Row]]:
    """One that went and one that came, if they are alike, have no rival, and do not name two targets."""
    newcomers = grouped(came, likeness)
    for key, old in grouped(went, likeness).items():
        new = newcomers[key]
        if key and len(old) == len(new) == 1 and len({old[0]["target"], new[0]["target"]} - {None}) < 2:
            yield old[0], new[0]


def with_identities(renames: pa.Table) -> list[Row]:
    """Each name, from its run on, stands for an `identity`: the first name of its subject."""
    identities: dict[str, str] = {}
    rows = []
    for row in renames.sort_by("run_at").to_pylist():
        new, old = row["name"], row["name_before"]
        if old is not None:
            # Whatever takes the old name later is another subject.
            identities[new], identities[old] = identities.get(old, old), f"{old} since {row['run_at']}"
            rows.append(row | {"identity": identities[new]})
            rows.append(row | {"name": old, "name_before": None, "identity": identities[old]})
    return rows


def commits_between(
    earlier: Manifest | None, later: Manifest, dropped: Callable[[], Sequence[DroppedRun]]
) -> list[Row]:
    """A manifest has the commits since the run that came before it when it was stored, which may have changed."""
    if earlier is None:
        return []
    commits, since = later.commits, later.since_commit
    if since and since != earlier.commit:
        by_commit = {run.commit: run for run in dropped() if run.commits and run.run_at > earlier.run_at}
        while since != earlier.commit and (run := by_commit.pop(since, None)):
            commits, since = run.commits + commits, run.since_commit
    hashes = [one.commit for one in commits]
    if since != earlier.commit and earlier.commit in hashes:
        commits = commits[hashes.index(earlier.commit) + 1 :]
    ends = {"commit_before": earlier.commit or since, "commit_after": later.commit}
    return [one._asdict() | {"sequence": at} | ({} if one.uplift else ends) for at, one in enumerate(commits, 1)]


def without(rows: pa.Table, others: pa.Table, key: str) -> pa.Table:
    """The rows whose key the others lack."""
    if not rows.num_rows or not others.num_rows:
        return rows
    return rows_where(rows, pc.invert(pc.is_in(rows[key], others[key])))


def _name(subject: str | None, target: str | None) -> str:
    return (subject or "") + (f" {target}" if target else "")


def _named(rows: pa.Table, subject: str) -> pa.Table:
    names = rows[subject].fill_null("")
    if rows["target"].null_count < rows.num_rows:
        names = pc.binary_join_element_wise(names, rows["target"], literal(" "), options=_WITHOUT_TARGET)
    return rows.append_column("name", names)


def _with_names(rows: pa.Table, renamed: dict[str, str]) -> pa.Table:
    if not renamed:
        return rows
    new = strings(renamed.values()).take(pc.index_in(rows["name"], strings(renamed)))
    return table_of(rows.schema, rows, name=pc.coalesce(new, rows["name"]))


def _is_measured(rows: pa.Table) -> pa.ChunkedArray:
    """What its project has spared the run is accounted for, and so counts too."""
    return pc.or_(pc.is_in(rows["verdict"], _MEASURED), _is_spared(rows))


def _is_spared(rows: pa.Table) -> pa.ChunkedArray:
    return pc.and_kleene(rows["is_expected"], pc.equal(rows["verdict"], literal("unknown"))).fill_null(False)


def _differ(one: pa.ChunkedArray, other: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.coalesce(pc.not_equal(one, other), pc.xor(pc.is_valid(one), pc.is_valid(other)))
