"""The share of a store's configs that `optrace export repro` gives a script for, by dialect.

Usage: python -m scripts.repro_coverage STORE
"""

import re
import sys
from collections import Counter, defaultdict

from pipeline.outputs.repro import first_script, variants_of
from pipeline.query import ask
from pipeline.query.snapshot import Row, Snapshot
from pipeline.store import open_store

_REASONS_SHOWN = 6


def _variants(snapshot: Snapshot) -> dict[str, list[Row]]:
    feeds = snapshot.rows("select feed, list(config_id) as ids from configs group by feed")
    return {name: own for row in feeds for name, own in variants_of(snapshot, row["feed"], row["ids"]).items()}


def main(location: str) -> None:
    reasons: dict[str, Counter[str | None]] = defaultdict(Counter)
    for variants in ask(open_store(location), _variants).values():
        reason = first_script(variants, cpu_only=True).reason
        reasons[variants[0]["dialect"]][reason and re.sub(r"\[.*?\]|\b\d+\b", "…", reason)] += 1
    for dialect, counts in sorted(reasons.items()):
        total, covered = counts.total(), counts.pop(None, 0)
        print(f"{dialect}: {covered:,} of {total:,} configs ({covered / total:.1%})")
        for reason, count in counts.most_common(_REASONS_SHOWN):
            print(f"    {count:>6,}  {reason}")


if __name__ == "__main__":
    main(sys.argv[1])
