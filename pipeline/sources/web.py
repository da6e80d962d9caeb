"""Pages from a URL, which may be that of one page, of an archive or of an mdBook site.

A site can be redeployed while it is being fetched. It is therefore asked again, with conditional requests, until two
passes in a row agree: only then are the pages known to be of one deployment.
"""

import hashlib
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from html.parser import HTMLParser
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import httpx
import tenacity

from pipeline.core import limits
from pipeline.core.errors import OptraceError, PageError
from pipeline.core.page import Formats, Page, stem_of
from pipeline.core.parallel import CONNECTIONS, in_parallel
from pipeline.core.progress import Progress
from pipeline.core.streams import page_stream
from pipeline.core.text import decoded
from pipeline.core.urls import without_secrets
from pipeline.sources.files import Stager, fetch_archive
from pipeline.sources.http import (
    Download,
    RedirectCheck,
    Session,
    TransientError,
    cannot_fetch,
    download,
    http_time,
    open_client,
    same_origin,
)

_CONTENTS_CHARS = 8 * limits.MIB


class Links(HTMLParser):
    """The links of one page."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.chapters: list[str] = []
        self.others: list[str] = []
        self.sidebar: str | None = None
        self._depth = 0
        self._unclosed: set[str] = set()
        with suppress(AssertionError):  # How HTMLParser refuses a malformed declaration.
            self.feed(html)

    @property
    def is_cut_off(self) -> bool:
        """A sidebar is whole once its list is closed. Another page must close its <html>, lists and last tag."""
        return self._depth > 0 or (bool(self._unclosed or self.rawdata.startswith("<")) and not self.chapters)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag in ("html", "ol", "ul", "table"):
            self._unclosed.add(tag)
        if tag in ("ol", "ul") and (self._depth or "chapter" in given.get("class", "").split()):
            self._depth += 1
        elif tag == "a" and given.get("href"):
            (self.chapters if self._depth else self.others).append(given["href"])
        elif toc := re.fullmatch(r"(.*/)?toc(?:-\w+)?\.(?:html|js)", given.get("src", "")):
            self.sidebar = f"{toc[1] or ''}toc.html"

    def handle_endtag(self, tag: str) -> None:
        self._unclosed = set() if tag == "html" else self._unclosed - {tag}
        if tag in ("ol", "ul") and self._depth:
            self._depth -= 1


@dataclass(frozen=True)
class Book:
    root: httpx.URL
    chapters: dict[str, httpx.URL]

    def contains(self, url: httpx.URL) -> bool:
        # A server may decode `%2e%2e` only after it has matched the folder.
        climbs = ".." in re.split(r"[/\\]", url.path)
        return same_origin(url, self.root) and url.path.startswith(self.root.path) and not climbs

    def check_contains(self, redirect: httpx.URL) -> None:
        if not self.contains(redirect):
            raise PageError("it redirects to outside the site")


def head_of_page(file: Path) -> str:
    with file.open("rb") as page:
        return decoded(page).read(_CONTENTS_CHARS)


def book_of(url: httpx.URL, links: Links, formats: Formats) -> Book:
    """The chapters within the site, by their paths. With no sidebar, the links that name an op."""
    relative = [link for link in links.chapters if not re.match(r"\w+:|/|#", link)]
    # In a page, every sidebar link starts with the way back to the root.
    climbs = [len(list(takewhile(lambda part: part == "..", link.split("/")))) for link in relative] or [0]
    book = Book(url.join("./" + "../" * min(climbs)), {})
    for link in links.chapters or links.others:
        try:
            target = url.join(link).copy_with(fragment=None)
        except (httpx.InvalidURL, ValueError):
            continue
        name = target.path.removeprefix(book.root.path) or "index.html"
        if book.contains(target) and name != "print.html" and (links.chapters or formats.op_in_name(name)):
            book.chapters.setdefault(name, target)
        if len(book.chapters) > limits.PAGES_PER_SITE:
            raise OptraceError(f"The site has more than the limit of {limits.PAGES_PER_SITE:,} pages.")
    return book


FRONT_PAGES = ("", "index.html", "toc.html")

_NO_SUCH_STEM = "no-such-page"


@dataclass
class WebPages:
    source: str
    session: Session
    stager: Stager
    # Set by a page whose Last-Modified is the current second. Whoever asks again must first let that second pass.
    saw_fresh_change: bool = False

    def page(self, name: str, url: httpx.URL, known: Page | None, check_redirect: RedirectCheck | None) -> Page:
        """A failure becomes the page's `problem`."""
        file, copy = self.stager.staging.new_path(), self.usable_copy(url, known)
        try:
            got = download(self.session, url, file, copy, check_redirect)
            self.check_is_same_page(name, url, got.url)
            return replace(copy, source=self.source) if copy and got.is_unchanged else self.staged(name, url, file, got)
        except PageError as error:
            failed = Page(name=name, source=self.source, url=without_secrets(str(url)), problem=str(error))
            return replace(failed, is_transient=isinstance(error, TransientError))
        finally:
            file.unlink(missing_ok=True)

    def twin(self, name: str, url: httpx.URL, known: Page | None, check_redirect: RedirectCheck | None) -> Page | None:
        """None if the site has no such file."""
        twin = self._unless_html(self.page(name, url, known, check_redirect))
        if twin.is_transient or self.stager.formats.mentions_traces(self.stager.head(twin)):
            return twin
        if is_gone(twin):
            return None
        # For a file that it lacks, a host may send a 403 (S3 does), a redirect or a notice instead of a 404.
        absent_url = url.join(_NO_SUCH_STEM + PurePosixPath(name).suffix)
        absent = self._unless_html(self.page(name, absent_url, None, check_redirect))
        return None if (absent.problem, absent.sha256) == (twin.problem, twin.sha256) else twin

    def twin_of(self, name: str, url: httpx.URL) -> tuple[str, httpx.URL] | None:
        """The name and URL that the page's twin would have."""
        twin = self.stager.formats.twin_name(name)
        return (twin, url.join(quote(PurePosixPath(twin).name)).copy_with(query=url.query or None)) if twin else None

    def usable_copy(self, url: httpx.URL, page: Page | None) -> Page | None:
        """The stored copy, if a 304 for this URL can stand for it. A query is not stored, so it may have differed."""
        if page and page.sha256 and not url.query and page.url == without_secrets(str(url)):
            return page if self.stager.staging.holds(page.sha256) else None
        return None

    def staged(self, name: str, url: httpx.URL, file: Path, got: Download) -> Page:
        self.saw_fresh_change |= got.changed_this_second
        page = self.stager.stage_file(name, self.source, file)
        return replace(page, url=without_secrets(str(url)), etag=got.etag, last_modified=got.last_modified)

    def check_is_same_page(self, name: str, asked: httpx.URL, reached: httpx.URL) -> None:
        """An op's page may move or lose its extension, but not turn into another op's page or the front page."""
        op = self.stager.formats.op_in_name(name)
        if op is None or reached.path == asked.path:
            return
        last = PurePosixPath(reached.path.removesuffix("index.html")).name
        reached_op = self.stager.formats.op_in_name(f"{stem_of(last)}.html")
        if reached_op and reached_op.lower() != op.lower():
            raise PageError(f"it redirects to the page of {reached_op}")
        # The front page of an mdBook is a copy of its first chapter.
        if not reached_op and reached.path.rpartition("/")[2] in FRONT_PAGES:
            raise PageError("it redirects to a front page")

    def _unless_html(self, twin: Page) -> Page:
        if self.stager.head(twin).lstrip().startswith("<"):
            return replace(twin, sha256=None, size=None, problem="the server sent a web page in its place")
        return twin


def is_gone(page: Page) -> bool:
    return (page.problem or "").startswith(("HTTP 404", "HTTP 410"))


_PASSES = 4


class _CutContentsError(TransientError):
    pass


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(_CutContentsError), stop=tenacity.stop_after_attempt(2), reraise=True
)
def fetch_contents(web: WebPages, url: httpx.URL) -> tuple[Book, Page]:
    """A cut list of chapters is an error: the pages that it lost could not even be named as missing."""

    def stay_on_host(target: httpx.URL) -> None:
        if target.netloc != url.netloc:
            raise PageError("it redirects to outside the site")

    file = web.stager.staging.new_path()
    got = download(web.session, url, file, check_redirect=stay_on_host)
    name, links = got.url.path.rpartition("/")[2] or "index.html", Links(head_of_page(file))
    if links.is_cut_off:
        raise _CutContentsError(f"its list of pages, {name}, is cut off")
    return book_of(got.url, links, web.stager.formats), web.staged(name, url, file, got)


@dataclass(frozen=True)
class Site:
    web: WebPages
    contents_url: httpx.URL
    progress: Progress

    def fetch(self, known_by_url: Mapping[str, Page]) -> list[Page]:
        book, contents = fetch_contents(self.web, self.contents_url)
        trusted = _times_can_be_trusted(known_by_url.get(contents.url or ""), contents)
        known = {page.name: page for page in known_by_url.values()} if trusted else {}
        pages = self._pass(book, known, {}, "Fetching pages")
        was_redeployed, changed = False, set()
        for _ in range(_PASSES - 1):
            if self.web.saw_fresh_change:
                self.web.saw_fresh_change = False
                time.sleep(1)
            with suppress(PageError):
                book, contents = fetch_contents(self.web, self.contents_url)
            # A page that has used up its retries gets more only from a new deployment.
            given_up = {} if was_redeployed else {name: page for name, page in pages.items() if page.problem}
            again = self._pass(book, pages, given_up, "Checking that the site has not changed")
            changed = {name for name in {*pages, *again} if self._differ(pages.get(name), again.get(name))}
            if not changed:
                # A page that failed only this time is still as it was fetched.
                pages = {name: pages[name] if page.problem else page for name, page in again.items()}
                break
            pages, was_redeployed = again, True
        for name in changed & set(pages):
            problem = "it kept changing while the site was fetched"
            pages[name] = Page(
                name=name, source=self.web.source, url=pages[name].url, problem=problem, is_transient=True
            )
        return list(({contents.name: contents} | pages).values())

    def _pass(self, book: Book, known: Mapping[str, Page], given_up: Mapping[str, Page], stage: str) -> dict[str, Page]:
        twins = dict(twin for name, url in book.chapters.items() if (twin := self.web.twin_of(name, url)))

        def fetch(name: str) -> Page | None:
            if name in given_up:
                return given_up[name]
            if name in book.chapters:
                return self.web.page(name, book.chapters[name], known.get(name), book.check_contains)
            return self.web.twin(name, twins[name], known.get(name), book.check_contains)

        names = list(book.chapters | twins)
        return {page.name: page for page in in_parallel(fetch, names, CONNECTIONS, self.progress, stage) if page}

    def _differ(self, before: Page | None, after: Page | None) -> bool:
        if before is None or after is None:
            return True
        if after.sha256 is None:
            return bool(before.sha256) and is_gone(after)
        if before.sha256 is None:
            return True
        return before.sha256 != after.sha256 and self._tables_hash(before.sha256) != self._tables_hash(after.sha256)

    def _tables_hash(self, sha256: str) -> bytes:
        """A hash that ignores a clock or a nonce in the HTML around the tables."""
        with self.web.stager.staging.open(sha256) as page:
            content = page.read()
        start, end = content.find(b"<table"), content.rfind(b"</table>")
        is_html = b"<html" in content[:1024].lower()
        return hashlib.sha256(content[max(start, 0) : max(end, 0)] if is_html else content).digest()


def _times_can_be_trusted(before: Page | None, now: Page) -> bool:
    """After a rollback, or with frozen file times, If-Modified-Since gets a 304 for a page that changed."""
    old, new = http_time(before.last_modified if before else None), http_time(now.last_modified)
    return not (before and old and new and not now.etag) or old < new or (old == new and before.sha256 == now.sha256)


def fetch_url(url: str, stager: Stager, earlier: Iterable[Page], token: str | None, progress: Progress) -> list[Page]:
    """`earlier` are pages that the store has, so that unchanged ones are not downloaded again."""
    source = without_secrets(url)
    known = {page.url: page for page in earlier if page.url and page.sha256}
    try:
        entry = httpx.URL(url)
        with open_client() as client:
            return _fetch(WebPages(source, Session(client, entry, token), stager), entry, known, progress)
    except httpx.InvalidURL:
        raise OptraceError(f"{source} is not a valid URL.") from None
    except PageError as error:
        raise cannot_fetch(source, error) from None


def _fetch(web: WebPages, entry: httpx.URL, known: Mapping[str, Page], progress: Progress) -> list[Page]:
    formats, name = web.stager.formats, PurePosixPath(entry.path).name or "index.html"
    copy = web.usable_copy(entry, known.get(web.source)) if formats.op_in_name(name) else None
    file = web.stager.staging.new_path()
    got = download(web.session, entry, file, copy, limit=limits.ARCHIVE_BYTES)
    web.check_is_same_page(name, entry, got.url)
    if copy and got.is_unchanged:
        return _with_twin(web, replace(copy, name=name, source=web.source), entry, known)
    if (members := fetch_archive(file, web.source, web.stager)) is not None:
        return members
    is_front = entry.path.rpartition("/")[2] in FRONT_PAGES
    is_one_page = formats.op_in_name(name) or (not is_front and _has_traces(formats, name, file))
    if not is_one_page and (contents_url := _contents_url(web, got.url, Links(head_of_page(file)))):
        return Site(web, contents_url, progress).fetch(known)
    return _with_twin(web, web.staged(name, entry, file, got), entry, known)


def _has_traces(formats: Formats, name: str, file: Path) -> bool:
    with file.open("rb") as content:
        return formats.is_trace_page(name, page_stream(content)) or formats.mentions_traces(head_of_page(file))


def _with_twin(web: WebPages, page: Page, url: httpx.URL, known: Mapping[str, Page]) -> list[Page]:
    if place := web.twin_of(page.name, url):
        name, twin_url = place
        copy = known.get(without_secrets(str(twin_url)))
        if twin := web.twin(name, twin_url, copy, None):
            return [page, replace(twin, name=name)]
    return [page]


def _contents_url(web: WebPages, url: httpx.URL, links: Links) -> httpx.URL | None:
    """Where the list of pages is: in this page, in the sidebar that it names, or in a toc.html beside it."""
    if links.chapters:
        return url
    sidebar = url.join(links.sidebar or "toc.html")
    if links.sidebar and sidebar.netloc == url.netloc:
        return sidebar
    try:
        return url.join("toc.html") if fetch_contents(web, url.join("toc.html"))[0].chapters else None
    except TransientError:
        raise  # There may well be a toc.html, and the links of this page would be only a few of its pages.
    except PageError:
        return url if book_of(url, links, web.stager.formats).chapters else None
