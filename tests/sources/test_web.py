import gzip
import os
import zlib
from pathlib import Path

import pytest

from tests import loopback
from tests.loopback import book, reply
from tests.made_up import call, markdown, mdbook, write
from tests.sources.test_files import PAGES, archive
from tests.support import files_of, sized

NIGHT = [call(1), call(2), call(1, op="ttnn.exp")]
ADD, EXP = "/book/ops/ttnn.add.html", "/book/ops/ttnn.exp.html"
PAGE = mdbook(NIGHT[:2]).encode()


@pytest.fixture(autouse=True)
def _published(site, monkeypatch):
    monkeypatch.setenv("OPTRACE_HTTP_TIMEOUT", "5")
    site.publish(book(NIGHT))


def test_a_site_is_found_through_its_table_of_contents_and_dated_now(optrace, site, sql):
    optrace("ingest", site.url)
    assert sql("select pages, traces, abs(epoch(now()) - epoch(run_at)) < 600 from runs") == [(2, 3, True)]


def test_an_older_book_has_its_contents_in_every_page(optrace, site, sql):
    pages = book(NIGHT)
    site.publish(pages | {"guide/intro.html": pages.pop("toc.html").replace('href="', 'href="../')})
    optrace("ingest", f"{site.url}guide/intro.html")
    assert sql("select traces from runs") == [(3,)]


def test_a_page_or_an_archive_by_its_url(optrace, site, sql):
    site.publish({"ttnn.add.md": markdown([call(1)]), "2025-01-02.zip": Path(archive("a.zip", PAGES)).read_bytes()})
    optrace("ingest", f"{site.url}ttnn.add.md", "--date", "2025-01-01")
    optrace("ingest", f"{site.url}2025-01-02.zip")
    assert sql("select day(date), traces from runs order by all") == [(1, 1), (2, 2)]


def test_an_unchanged_page_is_not_downloaded_again(optrace, site, sql):
    optrace("ingest", site.url, "--date", "2025-01-01")
    site.publish(book([*NIGHT[:2], call(9, op="ttnn.exp")]))
    optrace("ingest", site.url, "--date", "2025-01-02")
    assert (site.downloads.count(ADD), site.downloads.count(EXP)) == (1, 2)
    assert sql("select op, unchanged from pages where day(date) = 2 and traces > 0 order by all") == [
        ("ttnn.add", True),
        ("ttnn.exp", False),
    ]


def test_file_times_spare_a_download_but_not_after_a_rollback(optrace, sql, tmp_path):
    def deploy(traces, modified):
        pages = book(traces)
        for path in write("www", {name or "index.html": page for name, page in pages.items()}).rglob("*.html"):
            os.utime(path, (modified, modified))

    deploy(NIGHT, 2_000_000)
    with loopback.serving_folder(tmp_path / "www") as (url, log):
        optrace("ingest", url, "--date", "2025-01-01")
        optrace("ingest", url, "--date", "2025-01-02")
        assert log.count(("/ops/ttnn.add.html", 200)) == 1
        deploy([call(1, 0.5), *NIGHT[1:]], 1_000_000)
        optrace("ingest", url, "--date", "2025-01-03")
    assert sql("select day(date) from regressions") == [(3,)]


def stall(request):
    reply(request, 200, PAGE[:200], Content_Length=len(PAGE))
    request.rfile.read()


def cut_gzip(request):
    stream = zlib.compressobj(wbits=31)
    reply(request, 200, stream.compress(PAGE) + stream.flush(zlib.Z_SYNC_FLUSH), Content_Encoding="gzip")


LASTING_FAULTS = {
    "HTTP 404": lambda request: reply(request, 404),
    "HTTP 503": lambda request: reply(request, 503),
    "a wait of 3600 s": lambda request: reply(request, 429, Retry_After=3600),
    "timed out": stall,
    "without sending complete message body": lambda request: reply(request, 200, PAGE[:-99], Content_Length=len(PAGE)),
    "connection was cut": lambda request: reply(request, 200, PAGE[:-20], Content_Length=None),
    "the page is cut off": lambda request: reply(request, 200, PAGE[:-99]),
    "redirects more than": lambda request: reply(request, 302, Location=ADD),
    "redirects to outside": lambda request: reply(request, 302, Location="/login"),
    "redirects to the page of ttnn.exp": lambda request: reply(request, 302, Location=EXP),
    "redirects to a front page": lambda request: reply(request, 302, Location="/book/"),
    "compressed stream is cut off": cut_gzip,
    "compressed stream is damaged": lambda request: reply(request, 200, PAGE, Content_Encoding="gzip"),
    "no trace table": lambda request: reply(request, 200, "<html><form>Sign in</form></html>"),
}


@pytest.mark.parametrize("reason", LASTING_FAULTS)
def test_a_page_that_fails_is_missing_and_the_others_are_stored(optrace, site, sql, monkeypatch, reason):
    if reason == "timed out":
        monkeypatch.setenv("OPTRACE_HTTP_TIMEOUT", "0.3")
    site.faults[ADD] = [LASTING_FAULTS[reason]] * 100
    assert reason in optrace("ingest", site.url, status=3).err
    assert sql("select op, status, traces from pages where op is not null order by op") == [
        ("ttnn.add", "missing", 0),
        ("ttnn.exp", "stored", 1),
    ]
    assert sql("select distinct op from traces") == [("ttnn.exp",)]


@pytest.mark.parametrize("status", [403, 429, 503])
def test_passing_faults_are_retried_and_retry_after_is_obeyed(optrace, site, waits, status):
    site.faults[ADD] = [
        lambda request: reply(request, status, Retry_After=20),
        lambda request: reply(request, 500),
        lambda request: request.connection.close(),
    ]
    assert "3 traces" in optrace("ingest", site.url).out
    assert (waits[0], len(waits)) == (20, 3)


def test_a_page_may_be_compressed_or_have_moved(optrace, site):
    halves = gzip.compress(PAGE[:500]) + gzip.compress(PAGE[500:])
    site.faults[ADD] = [lambda request: reply(request, 200, halves, Content_Encoding="gzip")] * 2
    site.faults[EXP] = [lambda request: reply(request, 308, Location="/book/new/ttnn.exp")] * 2
    site.pages["/book/new/ttnn.exp"] = site.pages[EXP]
    assert "3 traces" in optrace("ingest", site.url).out


@pytest.mark.parametrize("entry", ["", "toc.html"])
def test_a_contents_page_that_is_cut_anywhere_in_its_list_is_refused(optrace, site, store, entry):
    whole = site.pages["/book/toc.html"]
    for end in range(0, whole.index("</ol>") + len("</ol"), sized(29, 7)):
        site.pages["/book/toc.html"] = whole[:end]
        error = optrace("ingest", site.url + entry, status=2).err
        assert "is cut off" in error or end < len("<html>"), end
    assert not store.exists()


def test_a_plain_list_of_links_that_ends_within_a_tag_is_cut(optrace, site):
    site.publish({"ttnn.add.html": PAGE, "": '<!DOCTYPE html><a href="ttnn.add.html">add</a><a href="ttnn.e'})
    assert "is cut off" in optrace("ingest", site.url, status=2).err


def test_a_site_that_is_redeployed_during_the_fetch_gives_one_deployment(optrace, site, sql):
    def answer_then_redeploy(request):
        old = site.pages[ADD]
        site.publish(book([call(7), call(7, op="ttnn.exp"), call(7, op="ttnn.neg")]))
        reply(request, 200, old, ETag='"old"')

    site.faults[ADD] = [answer_then_redeploy]
    optrace("ingest", site.url)
    assert sql("select inputs[1].shape[1], count(*) from traces group by all") == [(7, 3)]


def test_a_page_that_never_settles_is_missing_but_a_clock_in_its_frame_is_no_change(optrace, site):
    site.faults[ADD] = [lambda request, size=size: reply(request, 200, mdbook([call(size)])) for size in range(9)]
    site.faults[EXP] = [
        lambda request, n=n: reply(request, 200, site.pages[EXP].replace("A book", str(n))) for n in range(9)
    ]
    result = optrace("ingest", site.url, status=3)
    assert "ttnn.add.html is missing: it kept changing" in result.err
    assert "1 page, 1 trace" in result.out


def test_a_site_that_is_down_or_asks_for_a_login_is_refused(optrace, site, store):
    assert "HTTP 404" in optrace("ingest", f"{site.origin}/elsewhere/", status=2).err
    site.publish({"": "<html><form>Sign in</form></html>"})
    assert "no trace page" in optrace("ingest", site.url, status=2).err
    assert not store.exists()


def test_a_token_goes_only_to_its_origin_and_links_stay_within_the_site(optrace, site, store, monkeypatch):
    monkeypatch.setenv("OPTRACE_TOKEN", "made-up-secret")
    other = loopback.Site()
    with loopback.serving(other.handler()) as elsewhere:
        links = [
            f"{elsewhere}/book/ttnn.neg.html",
            "../private.html",
            "/private.html",
            "%2e%2e/private.html",
            "file:///made-up",
        ]
        site.publish(book(NIGHT, links))
        site.faults[EXP] = [lambda request: reply(request, 302, Location=f"{elsewhere}{EXP}")]
        first = optrace("ingest", site.url, status=3)
        assert other.requests == []
        assert not [path for path, _ in site.requests if "private" in path]
        assert {headers["Authorization"] for _, headers in site.requests} == {"Bearer made-up-secret"}

        other.publish({"ttnn.add.md": markdown([call(1)])})
        site.faults["/moved/ttnn.add.md"] = [
            lambda request: reply(request, 302, Location=f"{elsewhere}/book/ttnn.add.md")
        ]
        second = optrace("ingest", f"{site.origin}/moved/ttnn.add.md", "--feed", "moved")
    assert [headers.get("Authorization") for _, headers in other.requests] == [None]
    assert "made-up-secret" not in f"{first}{second}{files_of(store)}"


def test_a_password_or_a_signature_in_a_url_is_never_shown_or_stored(optrace, site, store):
    url = site.url.replace("://", "://someone:made-up-secret@") + "?signature=made-up-secret"
    stored, refused = optrace("ingest", url), optrace("ingest", url.replace("/book/", "/none/"), status=2)
    assert all(headers["Authorization"].startswith("Basic ") for _, headers in site.requests)
    assert "made-up-secret" not in f"{stored}{refused}{files_of(store)}"
