from datetime import timedelta

import pytest

from pipeline.core.times import now
from scripts.cluster import CLUSTER_SETTINGS, PROGRAMS, demonstrate
from tests.docs.examples import blocks
from tests.support import need_program


@pytest.mark.slow
def test_a_backfill_on_killed_celery_workers_answers_as_a_local_one(tmp_path, quick_starts):
    for program in PROGRAMS:
        need_program(program)
    outcome = demonstrate(tmp_path, [now().date() - timedelta(back) for back in (1, 0)])
    assert outcome.answers == outcome.local_answers
    assert all(outcome.answers[:4])
    assert outcome.workers_used >= {"first", "second"}
    assert outcome.retried_runs >= 1
    assert outcome.reports_drawn_by_days == 0
    assert outcome.problems == outcome.files_passed_locally == []
    assert (outcome.run_storage, [CLUSTER_SETTINGS]) == ("PostgresRunStorage", blocks("docs/deployment.md", "yaml"))
