"""The store's one owner. Operations ask it, and never see the catalog.

Whatever needs pyarrow is imported where it is used, since a query does without it and starts the faster for that.
"""

import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from datetime import date, datetime
from typing import TYPE_CHECKING

from pipeline.core.errors import ConflictError
from pipeline.core.feeds import no_such_feed
from pipeline.core.page import Page
from pipeline.core.progress import Progress
from pipeline.core.times import now
from pipeline.store import layout, records
from pipeline.store.fetches import Fetch
from pipeline.store.manifest import FetchRecord, Manifest
from pipeline.store.marks import Mark, TargetKind
from pipeline.store.reader import StoreReader
from pipeline.store.transaction import transaction

if TYPE_CHECKING:
    from pipeline.core.staging import Staging
    from pipeline.store.dropping import Drop
    from pipeline.store.feed_writer import FeedWriter, PutRun
    from pipeline.store.integrity import Verified
    from pipeline.store.rebuilding import Rebuilding
    from pipeline.store.staged_run import StagedRun


class Store(StoreReader):
    def staging(self) -> AbstractContextManager["Staging"]:
        """A temporary folder, which gets from `raw/` any page that it is asked for and lacks."""
        from pipeline.core.staging import open_staging
        from pipeline.store.raw import read_raw

        return open_staging(lambda sha256: read_raw(self.storage, sha256))

    def put_run(self, run: "StagedRun", staging: "Staging", replaces: Manifest | None) -> "PutRun":
        """Raises `ConflictError` if the stored run, or the feed's threshold, is not the one that was assumed."""
        feed = run.manifest.feed
        with self._writer(feed, f"a run of feed '{feed}'") as writer:
            if self._threshold_in(writer.catalog, feed) != run.manifest.pcc_threshold:
                raise ConflictError
            return writer.put_run(run, staging, replaces)

    def plan_drop(self, feed: str, times: Collection[datetime]) -> "Drop":
        """Nothing changes until it is committed."""
        from pipeline.store.dropping import Drop

        return Drop(self.storage, feed, times)

    def put_mark(
        self, feed: str, target: str, target_kind: TargetKind, reason: str, ticket: str | None, until: date | None
    ) -> Mark:
        """Any earlier mark on the target stays beside it."""
        mark = Mark(feed, secrets.token_hex(8), target, target_kind, reason, ticket, until, now())
        with self._writer(feed, f"a mark of feed '{feed}'", must_exist=True) as writer:
            writer.change_marks(added=[mark])
        return mark

    def remove_marks(self, feed: str, target: str) -> list[Mark]:
        with self._writer(feed, f"a mark of feed '{feed}'", must_exist=True) as writer:
            return writer.change_marks(removed_target=target)

    def keep_fetch(self, feed: str, day: date, pages: Sequence[Page], staging: "Staging") -> None:
        """It needs no upgrade first, so that nothing stands between a night's pages and `raw/`."""
        from pipeline.store.raw import raw_files_to_store

        fetch = Fetch([FetchRecord.of(page) for page in pages])
        with transaction(self.storage, f"the pages of feed '{feed}'") as writing:
            writing.commit(raw_files_to_store(self.storage, staging, fetch.pages), [])
            self.storage.put({layout.fetch_path(feed, day): records.encode(fetch)})

    def put_report(self, feed: str, draw: Callable[[], bytes]) -> tuple[str, int]:
        """Returns where it is, and its size. A feed's reports take turns, so that an older one never comes last."""
        path = layout.report_path(feed)
        with self.storage.lock(f"the report of feed '{feed}'", f"report.{feed}"):
            content = draw()
            self.storage.put({path: content})
        return f"{self.root}/{path}", len(content)

    def clear_leftovers(self) -> None:
        """Deletes what a killed writer left. Any write does that too."""
        from pipeline.store.rebuilding import clear_after_killed_rebuild

        if self.exists():
            clear_after_killed_rebuild(self.storage)
            with transaction(self.storage, "a clean-up"):
                pass

    def rebuilding(self, purpose: str) -> AbstractContextManager["Rebuilding"]:
        from pipeline.store.rebuilding import rebuilding

        self.require_exists()
        return rebuilding(self.storage, purpose)

    def verify(self, progress: Progress) -> "Verified":
        from pipeline.store.integrity import verify

        self.require_exists()
        return verify(self.storage, self.settings, progress)

    @contextmanager
    def _writer(self, feed: str, purpose: str, must_exist: bool = False) -> Iterator["FeedWriter"]:
        from pipeline.store.feed_writer import FeedWriter
        from pipeline.store.rebuilding import clear_after_killed_rebuild

        clear_after_killed_rebuild(self.storage)
        with transaction(self.storage, purpose) as writing:
            if must_exist and feed not in writing.catalog.feeds:
                raise no_such_feed(feed, self.root, list(writing.catalog.feeds))
            yield FeedWriter(writing, feed)
