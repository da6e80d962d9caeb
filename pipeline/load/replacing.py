"""What a run would lose by being ingested again."""

from collections import Counter
from typing import Literal

from pipeline.core.errors import OptraceError
from pipeline.core.phrases import counted, first_few
from pipeline.core.staging import Staging
from pipeline.core.times import show_time
from pipeline.load.identity import is_cut_copy, is_shard, ops_of
from pipeline.store.records import Manifest, PageRecord

# What to do if the run is already stored.
#   keep_pages: replace it, unless that would drop a page, the end of one, or its errors.
#   repeat: the same, but a page that the source no longer lists may go. For a nightly job that runs again.
#   replace: replace it in any case.
#   append: add the pages to it.
Mode = Literal["keep_pages", "repeat", "replace", "append"]

_FAR_FEWER = 0.75


def check_replacement(stored: Manifest, new: Manifest, mode: Mode, staging: Staging) -> None:
    """Refuses to drop a page, its end or its errors, as far as the mode forbids that."""
    if mode == "replace":
        return
    before, after = _pages_by_op(stored), _pages_by_op(new)
    ops = [op for op in before if op not in after]
    shards = _dropped_shards(stored, new, staging)
    kept = {op: (page, after[op]) for op, page in before.items() if op in after}
    cut = {now.name for then, now in kept.values() if now.is_cut_off and not then.is_cut_off}
    errors = {then.name for then, now in kept.values() if then.errors and now.errors is None}
    if mode == "repeat":
        ops = [op for op in ops if any(page.op in (op, None) for page in new.missing)]
        shards = shards if new.missing or any(page.is_cut_off for page in new.pages) else []
    if dropped := sorted([*ops, *shards]):
        loss = f"drop {len(dropped)} of its pages: {first_few(dropped, 8)}"
        advice = "Use --replace to drop them, or --append to add to the run."
    elif cut:
        loss = f"replace whole pages with ones that are cut off: {first_few(sorted(cut), 8)}"
        advice = "Use --replace to store them as they are."
    elif errors and mode != "append":
        loss = f"drop the errors that only these pages have: {first_few(sorted(errors), 8)}"
        advice = "Ingest those pages too, or use --replace to drop the errors."
    else:
        return
    raise refusal(stored, f"{loss}." if mode == "repeat" else f"{loss}. {advice}")


def refusal(stored: Manifest, consequence: str) -> OptraceError:
    run = f"Run {show_time(stored.run_at)} of feed '{stored.feed}'"
    return OptraceError(f"{run} is already stored, and this would {consequence}")


def shrunken_pages(stored: Manifest, new: Manifest) -> list[str]:
    """Warnings. A page that is cut between two rows looks whole, and only its length gives it away."""
    after = _pages_by_op(new)
    warnings = []
    for page in stored.read_pages:
        successors = {after[op].name: after[op].traces for op in ops_of(page) if op in after}
        if successors:
            warnings += _if_far_fewer(first_few(list(successors), 3), sum(successors.values()), page.traces)
    return warnings or _if_far_fewer("The run", new.traces, stored.traces)


def _if_far_fewer(subject: str, now: int, before: int) -> list[str]:
    if now >= _FAR_FEWER * before:
        return []
    return [f"{subject} has {counted(now, 'row')}, far fewer than the {before:,} that it replaced. Is it cut short?"]


def _pages_by_op(manifest: Manifest) -> dict[str, PageRecord]:
    return {op: page for page in manifest.read_pages for op in ops_of(page)}


def _dropped_shards(stored: Manifest, new: Manifest, staging: Staging) -> list[str]:
    # Counted, since two models can compile to the same graph.
    copies = Counter(page.sha256 for page in new.pages)
    dropped = []
    for shard in filter(is_shard, stored.read_pages):
        copies[shard.sha256] -= 1
        if copies[shard.sha256] < 0 and not any(is_cut_copy(shard, page, staging) for page in new.pages):
            dropped.append(shard.name)
    return dropped
