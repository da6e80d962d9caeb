"""How good one fetch of a night is, and whether it may replace an earlier fetch of that night."""

from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.core.errors import OptraceError, SourceError
from pipeline.core.page import Page
from pipeline.core.phrases import first_few
from pipeline.core.schema import DEFAULT_PCC_THRESHOLD
from pipeline.core.staging import Staging
from pipeline.core.times import now
from pipeline.load import load_pages, new_load
from pipeline.operations.ingest import check_has_traces
from pipeline.store.records import PageRecord


@dataclass(frozen=True)
class Fetch:
    # What reading each page gave, by the page's name.
    records: dict[str, PageRecord]

    @property
    def pages(self) -> list[Page]:
        return [record.as_page() for record in self.records.values()]

    @property
    def whole(self) -> set[str]:
        """The names of the trace pages that were read to their end."""
        return {name for name, one in self.records.items() if (one.was_read or one.twin_of) and not one.is_cut_off}

    @property
    def may_improve(self) -> set[str]:
        """The pages that failed for a reason that may pass, such as a 503, or a notice served in a page's place."""
        return {
            name
            for name, one in self.records.items()
            if one.status == "missing" and (one.is_transient or (one.url and one.sha256 and not one.rejects))
        }

    def problems(self, names: set[str]) -> str:
        failed = [self.records[name] for name in sorted(names)]
        return first_few([f"{one.url or one.name} ({one.reason})" for one in failed], 3)


def read_fetch(pages: Sequence[Page], staging: Staging) -> Fetch:
    """Only reading a page shows whether it is a whole trace page. Its rows are not kept."""
    loaded = load_pages(pages, new_load("", now(), DEFAULT_PCC_THRESHOLD), staging)
    records = {page.record.name: page.record for page in loaded}
    return Fetch({page.name: records[page.name] for page in pages})


def improved(earlier: Fetch | None, new: Fetch) -> Fetch:
    """What to keep in place of `earlier`. Raises if `new` has no trace page, or is the worse of the two."""
    try:
        check_has_traces(list(new.records.values()), new.pages)
    except OptraceError as error:
        # A site that is down for maintenance often answers with 200 and a notice.
        raise SourceError(str(error)) from None
    if earlier is None:
        return new
    # If the site has not been redeployed in between, a page that the earlier fetch got can fill a gap in this one.
    if all(earlier.records[name].sha256 == new.records[name].sha256 for name in earlier.whole & new.whole):
        new = Fetch(new.records | {name: earlier.records[name] for name in new.may_improve & earlier.whole})
    lost = earlier.whole & (new.records.keys() - new.whole)
    if lost and len(new.whole) <= len(earlier.whole):
        raise (SourceError if lost & new.may_improve else OptraceError)(
            f"The earlier fetch of this day is kept, since this one would drop {new.problems(lost)}."
        )
    return new
