"""What a page is known by within its run: a shard by its content, and any other page by its ops."""

import hashlib

from pipeline.core import limits
from pipeline.core.staging import Staging
from pipeline.dialects.names import dialect_named, op_in_name
from pipeline.store.records import PageRecord


def is_shard(page: PageRecord) -> bool:
    dialect = dialect_named(page.dialect)
    return bool(dialect and dialect.is_sharded)


def ops_of(page: PageRecord) -> set[str]:
    """The ops whose page it is, even if it has no rows."""
    return set() if is_shard(page) else {*page.files, *([page.op] if page.op else [])}


def is_misnamed(page: PageRecord) -> bool:
    """Its name says one op and its rows another, as when a host answers for a lost page with its neighbour."""
    named = op_in_name(page.name)
    return bool(named and page.op and not f"{named.lower()}.".startswith(f"{page.op.lower()}."))


def is_cut_copy(part: PageRecord, whole: PageRecord, staging: Staging) -> bool:
    """Whether `part` could not be read in full, and `whole` starts with the same bytes."""
    if part.status not in ("partial", "missing") or not (part.size and whole.sha256 and whole.was_read):
        return False
    digest, left = hashlib.sha256(), part.size
    with staging.open(whole.sha256) as stream:
        while left and (block := stream.read(min(left, limits.MIB))):
            digest.update(block)
            left -= len(block)
    return digest.hexdigest() == part.sha256
