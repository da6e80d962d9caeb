from datetime import date, timedelta
from pathlib import Path

import pytest

from pipeline.cli.main import run
from pipeline.cli.terminal import Exit
from pipeline.sources import samples
from pipeline.sources.samples.nights import night
from tests.corpus_stores import shared
from tests.docs.examples import blocks, commands, is_excerpt
from tests.made_up import write

LAST_NIGHT = date(2026, 3, 10)


def _store_samples(folder):
    days = [LAST_NIGHT - timedelta(back) for back in reversed(range(samples.NIGHTS))]
    sources = [write(folder / str(day), night(day, LAST_NIGHT)) for day in days]
    assert run(["ingest", *map(str, sources), "--feed", samples.FEED, "--store", str(folder / "store")]) == 0


@pytest.fixture(scope="session")
def sample_store(tmp_path_factory):
    return shared(tmp_path_factory, "samples", _store_samples, keep_in=None)


@pytest.fixture
def sample_nights(sample_store):
    """Makes ./store hold the demo's nights, without the cost of its Dagster job. Tests only read it."""
    Path("store").symlink_to(sample_store)


@pytest.fixture
def run_examples(optrace, sql):
    """Runs a page's commands and queries. Each text block must be an excerpt of an output. `rows` has the queries'."""

    def run_page(page):
        outputs = [optrace(*command, status=None) for command in commands(page)]
        assert [result for result in outputs if result.status not in (Exit.DONE, Exit.FOUND) or not result.out] == []
        for block in blocks(page, "text"):
            assert any(is_excerpt(block, result.out) for result in outputs), (block, outputs)
        run_page.rows = [sql(query) for query in blocks(page, "sql")]
        assert all(run_page.rows), run_page.rows
        return outputs

    return run_page
