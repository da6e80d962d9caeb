"""Pages from a URL, which may be that of one page, of an archive or of an mdBook site.

A site can be redeployed while it is being fetched. It is therefore asked again, with conditional requests, until two
passes in a row agree: only then are the pages known to be of one deployment.
"""

import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from html.parser import HTMLParser
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import quote

import httpx

from pipeline.core import limits
from pipeline.core.errors import OptraceError, PageError
from pipeline.core.page import Page, stem_of
from pipeline.core.staging import Staging
from pipeline.core.streams import decoded, page_stream
from pipeline.core.text import without_secrets
from pipeline.core.work import CONNECTIONS, Progress, in_parallel
from pipeline.dialects.reading import TRACE_TEXT, is_trace_page, op_in_name, twin_name
from pipeline.sources import http
from pipeline.sources.files import fetch_archive, head_of, stage_file
from pipeline.sources.http import RedirectCheck, Session, TransientError

_CONTENTS_CHARS = 8 * limits.MIB
_FRONT_PAGES = ("", "index.html", "toc.html")
_PASSES = 4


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


class Book:
    """The chapters within the site, by their paths. With no sidebar, the links that name an op."""

    def __init__(self, url: httpx.URL, links: Links) -> None:
        relative = [link for link in links.chapters if not re.match(r"\w+:|/|#", link)]
        # In a page, every sidebar link starts with the way back to the root.
        climbs = [len(list(takewhile(lambda part: part == "..", link.split("/")))) for link in relative] or [0]
        self.root, self.chapters = url.join("./" + "../" * min(climbs)), dict[str, httpx.URL]()
        for link in links.chapters or links.others:
            try:
                target = url.join(link).copy_with(fragment=None)
            except (httpx.InvalidURL, ValueError):
                continue
            name = target.path.removeprefix(self.root.path) or "index.html"
            if self.contains(target) and name != "print.html" and (links.chapters or op_in_name(name)):
                self.chapters.setdefault(name, target)
            if len(self.chapters) > limits.PAGES_PER_SITE:
                raise OptraceError(f"The site has more than the limit of {limits.PAGES_PER_SITE:,} pages.")

    def contains(self, url: httpx.URL) -> bool:
        # A server may decode `%2e%2e` only after it has matched the folder.
        climbs = ".." in re.split(r"[/\\]", url.path)
        return http.same_origin(url, self.root) and url.path.startswith(self.root.path) and not climbs


def head_of_page(file: Path) -> str:
    with file.open("rb") as page:
        return decoded(page).read(_CONTENTS_CHARS)


def fetch_url(url: str, staging: Staging, earlier: Iterable[Page], token: str | None, progress: Progress) -> list[Page]:
    """`earlier` are pages that the store has, so that unchanged ones are not downloaded again."""
    source, known = without_secrets(url), {page.url: page for page in earlier if page.url and page.sha256}
    try:
        with http.open_client() as client:
            return _Fetch(source, Session(client, httpx.URL(url), token), staging, known, progress).of(httpx.URL(url))
    except httpx.InvalidURL:
        raise OptraceError(f"{source} is not a valid URL.") from None
    except PageError as error:
        raise http.cannot_fetch(source, error) from None


@dataclass
class _Fetch:
    source: str
    session: Session
    staging: Staging
    # The store's pages, by their URLs.
    known: Mapping[str, Page]
    progress: Progress
    # Last-Modified counts whole seconds, so one of this second cannot yet tell its version from the next.
    saw_fresh_change: bool = False

    def of(self, entry: httpx.URL) -> list[Page]:
        name = PurePosixPath(entry.path).name or "index.html"
        copy = self._usable(entry, self.known.get(self.source)) if op_in_name(name) else None
        file = self.staging.new_path()
        got = self._download(entry, file, copy, None, limits.ARCHIVE_BYTES)
        _check_is_same_page(name, entry, got.url)
        if got.is_success:
            if (members := fetch_archive(file, self.source, self.staging)) is not None:
                return members
            is_front = entry.path.rpartition("/")[2] in _FRONT_PAGES
            is_one_page = op_in_name(name) or (not is_front and _has_traces(name, file))
            if not is_one_page and (contents_url := self._contents_url(got.url, Links(head_of_page(file)))):
                return self._site(contents_url)
        page, others = self._staged(name, entry, file, got, copy), _twins({name: entry}).items()
        twins = (self._twin(other, url, self.known.get(without_secrets(str(url))), None) for other, url in others)
        return [page, *filter(None, twins)]

    def _contents_url(self, url: httpx.URL, links: Links) -> httpx.URL | None:
        """Where the list of pages is: in this page, in the sidebar that it names, or in a toc.html beside it."""
        if links.chapters:
            return url
        sidebar = url.join(links.sidebar or "toc.html")
        if links.sidebar and sidebar.netloc == url.netloc:
            return sidebar
        try:
            return url.join("toc.html") if self._contents(url.join("toc.html"))[0].chapters else None
        except TransientError:
            raise  # There may well be a toc.html, and the links of this page would be only a few of its pages.
        except PageError:
            return url if Book(url, links).chapters else None

    def _contents(self, url: httpx.URL) -> tuple[Book, Page]:
        """A cut list of chapters is an error: the pages that it lost could not even be named as missing."""
        for _ in range(2):
            got = self._download(url, file := self.staging.new_path(), None, lambda target: target.netloc == url.netloc)
            name, links = got.url.path.rpartition("/")[2] or "index.html", Links(head_of_page(file))
            if not links.is_cut_off:
                return Book(got.url, links), self._staged(name, url, file, got)
        raise TransientError(f"its list of pages, {name}, is cut off")

    def _site(self, contents_url: httpx.URL) -> list[Page]:
        book, contents = self._contents(contents_url)
        is_trusted = _times_can_be_trusted(self.known.get(contents.url or ""), contents)
        pages = self._pass(book, {page.name: page for page in self.known.values() if is_trusted}, {}, "Fetching pages")
        changed: set[str] = set()
        for _ in range(_PASSES - 1):
            if self.saw_fresh_change:
                self.saw_fresh_change = False
                time.sleep(1)
            with suppress(PageError):
                book, contents = self._contents(contents_url)
            # A page that has used up its retries gets more only from a new deployment.
            given_up = {} if changed else {name: page for name, page in pages.items() if page.problem}
            again = self._pass(book, pages, given_up, "Checking that the site has not changed")
            changed = {name for name in {*pages, *again} if self._differ(pages.get(name), again.get(name))}
            if not changed:
                # A page that failed only this time is still as it was fetched.
                pages = {name: pages[name] if page.problem else page for name, page in again.items()}
                break
            pages = again
        for name in changed & set(pages):
            problem = "it kept changing while the site was fetched"
            pages[name] = Page(name=name, source=self.source, url=pages[name].url, problem=problem, is_transient=True)
        return list(({contents.name: contents} | pages).values())

    def _pass(self, book: Book, known: Mapping[str, Page], given_up: Mapping[str, Page], doing: str) -> dict[str, Page]:
        urls = book.chapters | _twins(book.chapters)

        def fetch(name: str) -> Page | None:
            get = self._page if name in book.chapters else self._twin
            return given_up.get(name) or get(name, urls[name], known.get(name), book.contains)

        return {page.name: page for page in in_parallel(fetch, list(urls), CONNECTIONS, self.progress, doing) if page}

    def _differ(self, before: Page | None, after: Page | None) -> bool:
        if before is None or after is None:
            return True
        if after.sha256 is None:
            return bool(before.sha256) and _is_gone(after)
        if before.sha256 is None:
            return True
        return before.sha256 != after.sha256 and self._tables(before.sha256) != self._tables(after.sha256)

    def _tables(self, sha256: str) -> bytes:
        """The page without the HTML around its tables, which may hold a clock or a nonce."""
        with self.staging.open(sha256) as page:
            content = page.read()
        start, end = content.find(b"<table"), content.rfind(b"</table>")
        return content[max(start, 0) : max(end, 0)] if b"<html" in content[:1024].lower() else content

    def _twin(self, name: str, url: httpx.URL, known: Page | None, check_redirect: RedirectCheck | None) -> Page | None:
        """None if the site has no such file."""

        def unless_html(page: Page) -> Page:
            if head_of(page, self.staging).lstrip().startswith("<"):
                return replace(page, sha256=None, size=None, problem="the server sent a web page in its place")
            return page

        twin = unless_html(self._page(name, url, known, check_redirect))
        if twin.is_transient or TRACE_TEXT.search(head_of(twin, self.staging)):
            return twin
        if _is_gone(twin):
            return None
        # For a file that it lacks, a host may send a 403 (S3 does), a redirect or a notice instead of a 404.
        absent = unless_html(self._page(name, url.join(f"no-such-page{Path(name).suffix}"), None, check_redirect))
        return None if (absent.problem, absent.sha256) == (twin.problem, twin.sha256) else twin

    def _page(self, name: str, url: httpx.URL, known: Page | None, check_redirect: RedirectCheck | None) -> Page:
        """A failure becomes the page's `problem`."""
        file, copy = self.staging.new_path(), self._usable(url, known)
        try:
            got = self._download(url, file, copy, check_redirect)
            _check_is_same_page(name, url, got.url)
            return self._staged(name, url, file, got, copy)
        except PageError as error:
            shown, is_transient = without_secrets(str(url)), isinstance(error, TransientError)
            return Page(name=name, source=self.source, url=shown, problem=str(error), is_transient=is_transient)
        finally:
            file.unlink(missing_ok=True)

    def _usable(self, url: httpx.URL, page: Page | None) -> Page | None:
        """The stored copy, if a 304 for this URL can stand for it. A query is not stored, so it may have differed."""
        is_of_url = page and not url.query and page.url == without_secrets(str(url))
        return page if page and is_of_url and page.sha256 and self.staging.holds(page.sha256) else None

    def _download(
        self, url: httpx.URL, into: Path, copy: Page | None, check: RedirectCheck | None, limit: int = limits.PAGE_BYTES
    ) -> httpx.Response:
        """Returns the last response, which is a 304 if `copy` is current."""
        condition = {}
        if copy and copy.etag:
            condition["If-None-Match"] = copy.etag
        elif copy and copy.last_modified:
            condition["If-Modified-Since"] = copy.last_modified

        def receive(response: httpx.Response) -> httpx.Response:
            if not (condition and response.status_code == httpx.codes.NOT_MODIFIED):
                http.check_status(response)
                http.save_body(response, into, limit)
            return response

        return self.session.get(
            url, receive, {"Cache-Control": "no-cache", "Accept-Encoding": "gzip", **condition}, check
        )

    def _staged(self, name: str, url: httpx.URL, file: Path, got: httpx.Response, copy: Page | None = None) -> Page:
        if copy and not got.is_success:
            return replace(copy, name=name, source=self.source)
        etag, stamp = got.headers.get("ETag", ""), got.headers.get("Last-Modified")
        modified, sent = http.time_in(stamp), http.time_in(got.headers.get("Date"))
        self.saw_fresh_change |= bool(modified) and modified == sent and not etag
        is_in_the_past = modified and modified < (sent or datetime.now(UTC).replace(microsecond=0))
        return replace(
            stage_file(name, self.source, file, self.staging),
            url=without_secrets(str(url)),
            etag=etag if etag and etag.isascii() else None,
            last_modified=stamp if is_in_the_past else None,
        )


def _twins(pages: Mapping[str, httpx.URL]) -> dict[str, httpx.URL]:
    """The names and URLs that their twins would have, unless those are among the pages."""
    return {
        twin: url.join(quote(PurePosixPath(twin).name)).copy_with(query=url.query or None)
        for name, url in pages.items()
        if (twin := twin_name(name)) and twin not in pages
    }


def _check_is_same_page(name: str, asked: httpx.URL, reached: httpx.URL) -> None:
    """An op's page may move or lose its extension, but not turn into another op's page or the front page."""
    if (op := op_in_name(name)) is None or reached.path == asked.path:
        return
    last = PurePosixPath(reached.path.removesuffix("index.html")).name
    reached_op = op_in_name(f"{stem_of(last)}.html")
    if reached_op and reached_op.lower() != op.lower():
        raise PageError(f"it redirects to the page of {reached_op}")
    # The front page of an mdBook is a copy of its first chapter.
    if not reached_op and reached.path.rpartition("/")[2] in _FRONT_PAGES:
        raise PageError("it redirects to a front page")


def _is_gone(page: Page) -> bool:
    return (page.problem or "").startswith(("HTTP 404", "HTTP 410"))


def _times_can_be_trusted(before: Page | None, now: Page) -> bool:
    """After a rollback, or with frozen file times, If-Modified-Since gets a 304 for a page that changed."""
    old, new = http.time_in(before.last_modified if before else None), http.time_in(now.last_modified)
    return not (before and old and new and not now.etag) or old < new or (old == new and before.sha256 == now.sha256)


def _has_traces(name: str, file: Path) -> bool:
    with file.open("rb") as content:
        return bool(is_trace_page(name, page_stream(content)) or TRACE_TEXT.search(head_of_page(file)))
