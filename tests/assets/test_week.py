"""A week of made-up nights of tt-xla, from the GitHub stand-in to the webhook."""

from datetime import date, timedelta

import pytest

from tests.assets.support import HOOKED
from tests.github import REPOSITORY, WORKFLOW, serving_github
from tests.made_up_nightly import CHIPS, Faults, Sizes, model_name, nightly

THURSDAY = date(2026, 8, 6)
FEED = f"""
[feeds.night]
github = "{REPOSITORY}"
workflow = "{WORKFLOW}"
start = {THURSDAY}
artifacts = ["test-reports-*", "perf-reports-*", "ttnn-mlir-*", "ir-dumps-*", "op-by-op-report-*", "unique-ops-*"]"""
ERROR = "RuntimeError: TT_FATAL: made up"
BROKEN, SLOWER, DEAD = 2, 4, 5


def faults_of(night):
    """The break and the loss last. The job is back the next night."""
    return Faults(
        errors={(301, chip): ERROR for chip in CHIPS if night >= BROKEN},
        speeds={7: 0.94} if night >= SLOWER else {},
        dead_jobs=[("p150", 9)] if night == DEAD else [],
    )


@pytest.mark.slow
def test_a_break_a_loss_and_a_dead_job_are_each_announced_once(declare, run_job, posts, sql, monkeypatch):
    # Otherwise nights of a fixed week would be too old to be news.
    monkeypatch.setattr("pipeline.outputs.alerts.NEWS_FOR", timedelta(days=36_500))
    sizes, told = Sizes(), {}
    with serving_github(monkeypatch) as hub:
        definitions = declare(FEED + HOOKED)
        for night in range(7):
            day = THURSDAY + timedelta(night)
            run = hub.add_run(f"{day}T02:00:00", nightly(day, sizes, faults_of(night)))
            assert 210 < len(run.artifacts) < 250
            run_job(definitions)
            told[night], posts[:] = list(posts), []
    assert {night: len(own) for night, own in told.items() if own} == {BROKEN: 1, SLOWER: 1, DEAD: 1}, told
    assert all(text in told[BROKEN][0] for text in (ERROR, model_name(301), *CHIPS))
    assert "toy_3b on p150: throughput" in told[SLOWER][0]
    assert "shard is missing" in told[DEAD][0]
    news = sql(
        f"select date - date '{THURSDAY}', kind, count(distinct incident_id) from events where is_news group by all"
    )
    assert sorted(news) == [(BROKEN, "regressed", 1), (SLOWER, "slower", 1), (DEAD, "gap", 1)]
    assert sql("select count(*), sum(missing_pages + rejects) from runs") == [(7, 0)]
    # Each dump is also in a `perf-reports-*`, and in both as the runtime's copy. Sunday has those of the tests too.
    usual, of_a_model = sizes.benchmarks - 1, sizes.graphs_per_model * sizes.ops_per_graph
    dumped = [(of_a_model * (usual + 2 * sizes.dumped_models * (night == 3)),) for night in range(7)]
    assert sql("select count(*) from traces where dialect = 'mlir' group by run_at order by run_at") == dumped
