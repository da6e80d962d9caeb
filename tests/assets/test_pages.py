"""The asset `pages`: what it accepts, what it tries again, and which fetch of a night it keeps."""

import tarfile
from datetime import timedelta
from types import SimpleNamespace

import dagster as dg
import pytest

from assets.failures import STEP_RETRIES, retried
from pipeline.core.errors import SourceError
from pipeline.core.times import now
from pipeline.dialects.reading import Reading
from tests.assets.support import DATED, RETRIES, day, failure, only, unavailable
from tests.loopback import book, reply, serving_folder
from tests.made_up import call, write
from tests.made_up_ci import kernel, profile

NOTICE = "<html><body><h1>We will be back soon</h1></body></html>"
ADD, EXP = "/book/ops/ttnn.add.html", "/book/ops/ttnn.exp.html"
NIGHT = [call(1), call(1, op="ttnn.exp")]


def notice(request):
    reply(request, 200, NOTICE)


@pytest.fixture
def run_job(run_job):
    """These tests need no history."""
    return lambda *arguments, **options: run_job(*arguments, **only("pages", "traces") | options)


@pytest.fixture
def live(declare, site):
    site.publish(book(NIGHT))
    return declare(f'[feeds.night]\nsource = "{site.url}"', RETRIES)


def test_a_live_site_is_never_stamped_on_a_past_date(declare, run_job, site, store):
    site.publish(book([call(1)]))
    result = run_job(declare(f'[feeds.night]\nsource = "{site.url}"'), now().date() - timedelta(1), succeeds=False)
    assert "can be backfilled" in failure(result)
    assert (site.requests, store.exists()) == ([], False)


def test_a_repeat_replaces_its_run_but_not_with_a_failed_page(declare, run_job, site, sql):
    definitions = declare(f'[feeds.night]\nsource = "{site.url}"')
    for traces in ([call(1), call(1, op="ttnn.neg")], [call(2), call(1, op="ttnn.exp")]):
        site.publish(book(traces))
        run_job(definitions, now().date())
    site.faults["/book/ops/ttnn.exp.html"] = [lambda request: reply(request, 404)]
    assert "would drop" in failure(run_job(definitions, now().date(), succeeds=False))
    assert sql("select op, inputs[1].shape[1] from traces order by op") == [("ttnn.add", 2), ("ttnn.exp", 1)]


def test_kept_pages_can_be_stored_after_their_source_is_gone(declare, run_job, site, sql):
    site.publish(book([call(1)]))
    definitions = declare(f'[feeds.night]\nsource = "{site.url}"')
    run_job(definitions, now().date(), asset_selection=[dg.AssetKey(["night", "pages"])])
    site.publish({})
    run_job(definitions, now().date(), asset_selection=[dg.AssetKey(["night", "traces"])])
    assert sql("select traces from runs") == [(1,)]


def test_only_a_fault_that_may_pass_is_retried(declare, run_job, site):
    site.publish(book([call(1)]))
    site.faults["/book/"] = [lambda request: reply(request, 404)]
    definitions = declare(f'[feeds.night]\nsource = "{site.url}"', dg.RetryPolicy(max_retries=1))
    assert run_job(definitions, now().date()).retry_attempts_for_node("night__pages") == 1
    assert run_job(definitions, "2025-01-01", succeeds=False).retry_attempts_for_node("night__pages") == 0


def test_a_maintenance_page_is_retried_and_never_replaces_the_night(live, run_job, site, sql):
    site.publish({"": NOTICE})
    result = run_job(live, day(0), succeeds=False, **only("pages"))
    assert result.retry_attempts_for_node("night__pages") == RETRIES.max_retries
    site.publish(book(NIGHT))
    run_job(live, day(0), **only("pages"))
    site.publish({"": NOTICE})
    assert "has no trace page" in failure(run_job(live, day(0), succeeds=False))
    run_job(live, day(0), **only("traces"))
    assert sql("select traces, status from runs") == [(2, "stored")]


@pytest.mark.parametrize("fault", [unavailable, notice])
def test_a_page_that_failed_for_a_passing_reason_is_tried_again(live, run_job, site, sql, fault):
    def fail_until_next_attempt(request):
        if [path for path, _ in site.requests].count("/book/") == 1:
            site.faults[EXP].append(fail_until_next_attempt)
            return fault(request)
        return site.answer(request, EXP)

    site.faults[EXP] = [fail_until_next_attempt]
    assert run_job(live, day(0)).retry_attempts_for_node("night__pages") == 1
    assert sql("select traces, status from runs") == [(2, "stored")]


def test_two_attempts_at_one_deployment_fill_each_others_gaps(live, run_job, site, sql):
    def break_the_other_page(request):
        site.faults |= {ADD: [unavailable] * 99, EXP: []}
        site.answer(request, "/book/")

    site.faults = {
        EXP: [unavailable] * 99,
        "/book/": [lambda request: site.answer(request, "/book/"), break_the_other_page],
    }
    assert run_job(live, day(0)).retry_attempts_for_node("night__pages") == 1
    assert sql("select traces, status from runs") == [(2, "stored")]


def test_a_worse_fetch_of_another_deployment_is_not_kept(live, run_job, site, sql):
    run_job(live, day(0), **only("pages"))
    site.publish(book([call(2), NIGHT[1]]))
    site.faults[EXP] = [unavailable] * 99
    assert f"{site.origin}{EXP} (HTTP 503" in failure(run_job(live, day(0), succeeds=False))
    run_job(live, day(0), **only("traces"))
    assert sql("select op, inputs[1].shape[1] from traces order by op") == [("ttnn.add", 1), ("ttnn.exp", 1)]


@pytest.mark.parametrize("site_goes_down", [False, True])
def test_a_night_that_stays_partial_is_stored_in_the_end(live, run_job, site, sql, site_goes_down):
    site.faults[EXP] = [unavailable] * 99
    if site_goes_down:
        site.faults["/book/"] = [lambda request: site.answer(request, "/book/"), *[unavailable] * 99]
    result = run_job(live, day(0))
    assert result.retry_attempts_for_node("night__pages") == RETRIES.max_retries
    assert sql("select traces, missing_pages from runs") == [(1, 1)]


def test_a_404_is_final_for_a_past_day_but_not_for_today(declare, run_job, site):
    definitions = declare(f'[feeds.night]\nsource = "{site.origin}/{{date}}.tar.gz"', RETRIES)
    for back, retries in ((1, 0), (0, RETRIES.max_retries)):
        result = run_job(definitions, day(back), succeeds=False)
        assert result.retry_attempts_for_node("night__pages") == retries
        assert f"{site.origin}/{day(back)}.tar.gz: HTTP 404" in failure(result)


def test_the_feeds_model_is_that_of_its_pages(declare, run_job, sql):
    write("pages/2025-01-01", {"ops_perf_results.csv": profile(kernel())})
    run_job(declare(f'{DATED}\nmodel = "toy"'), "2025-01-01")
    assert sql("select distinct unnest(models) from traces") == [("toy",)]


def test_the_real_site_with_its_twins_gives_its_failures(declare, run_job, sql, corpus, tmp_path):
    with tarfile.open(corpus / "site/2025-04-29.tar.gz") as archive:
        archive.extractall("site")
    pages = {page.stem: page for page in (tmp_path / "site").rglob("*.html")}
    with tarfile.open(corpus / "tt-torch/2025-04-29.tar.gz") as archive:
        for twin in archive:
            if twin.name.endswith(".json") and (page := pages.get(twin.name.rpartition("/")[2].removesuffix(".json"))):
                page.with_suffix(".json").write_bytes(archive.extractfile(twin).read())
    with serving_folder(pages["toc"].parent) as (url, _):
        run_job(declare(f'[feeds.night]\nsource = "{url}/"'), day(0))
    assert sql("select count(*) from traces where verdict = 'fail'") == [(787,)]
    assert sql("select count(distinct model) from blocked_models") == [(10,)]


def test_a_job_parses_each_page_once(live, run_job, monkeypatch):
    parsed, start = [], Reading.__init__
    monkeypatch.setattr(
        Reading, "__init__", lambda one, page, *more: parsed.append(page.name) or start(one, page, *more)
    )
    for _ in range(2):
        run_job(live, day(0))
    assert [parsed.count(f"ops/{op}.html") for op in ("ttnn.add", "ttnn.exp")] == [2, 2]


def test_a_step_is_repeated_after_one_two_and_four_minutes():
    waits = []
    for number in range(STEP_RETRIES.max_retries):
        with pytest.raises(dg.RetryRequested) as request, retried(SimpleNamespace(retry_number=number), STEP_RETRIES):
            raise SourceError("Made up")
        waits.append(request.value.seconds_to_wait)
    assert waits == [60, 120, 240]
