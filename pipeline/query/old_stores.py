"""What a store of an older format needs besides a rebuild: a copy that answers until then, and its marks' new ids."""

import hashlib
import logging
import shutil
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from pipeline.core.errors import DamagedStoreError, StoreError, cause_of
from pipeline.core.schema import TABLES
from pipeline.core.settings import Settings
from pipeline.core.staging import Staging
from pipeline.core.text import for_terminal
from pipeline.core.work import logged
from pipeline.dialects import DIALECTS
from pipeline.load.rereading import reread
from pipeline.query.binder import read_files
from pipeline.query.snapshot import Snapshot
from pipeline.store import Store, layout
from pipeline.store.catalog import Catalog, committed_paths, feeds_in
from pipeline.store.rebuilding import RebuiltFeed, Record, write_copy
from pipeline.store.storage import Folder

_LOSSES, _LOSSES_SHOWN = "losses.txt", 3
_log = logging.getLogger(__name__)

# Each config that began to fail in a run, with the id that format 2 gave its incident.
_FORMER_INCIDENTS = """
    with causes as (select *, stored.masked(error) as cause {}),
    rarest as (
        select feed, run_at, op, config_id, arg_min(cause, (times, cause)) filter (cause <> '') as cause
        from (select *, count(*) over (partition by run_at, cause) as times from causes) group by all
    )
    select run_at, config_id,
        md5(concat_ws(chr(10), feed, epoch_us(run_at), coalesce('cause ' || cause, 'op ' || op)))[:12]
    from rarest"""
# Format 2 kept a config in its incident when it went on to fail in another way.
_INCIDENTS = """
    select coalesce(max(run_at) filter (kind <> 'other_cause') over life, run_at), config_id, incident_id from breaks
    window life as (partition by config_id, target order by run_at)"""


def cached_copy(store: Store) -> Store:
    """What an upgrade would make of the store, in the user's cache. The store itself once it has been upgraded."""
    folder = _copies_of(store)
    try:
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(exist_ok=True)
    except OSError as error:
        raise StoreError(
            f"The store {store.root} has an older format, and its copy cannot be kept in {folder}: "
            f"{cause_of(error)}. Set XDG_CACHE_HOME to another folder, or run `optrace rebuild`."
        ) from None
    while (catalog := store.catalog()).needs_upgrade:
        state = _state_of(store, catalog)
        copy = Store(msgspec.structs.replace(store.settings, store=str(folder / state)))
        if _is_whole(copy):
            losses = (copy.storage.read(_LOSSES) or b"").decode().splitlines()
            for loss in losses[:_LOSSES_SHOWN]:
                _log.warning("%s", loss)
            if len(losses) > _LOSSES_SHOWN:
                _log.warning("There are more such losses in %s/%s.", copy.root, _LOSSES)
            return copy
        with Folder(folder).lock("the copy of an older store"):
            # Another process may have made it while this one waited.
            if not _is_whole(copy) and state == _state_of(store, store.catalog()):
                for earlier in folder.glob("[0-9a-f]" * 16):
                    shutil.rmtree(earlier)
                _derive(store, catalog, copy)
    return store


def discard_copy(store: Store) -> None:
    shutil.rmtree(_copies_of(store), ignore_errors=True)


def follow_renamed_incidents(feed: RebuiltFeed, staging: Staging) -> None:
    """An incident's id is a hash of its error, which today's readers may word differently. Its mark goes with it."""
    marks = {path: mark for path, mark in feed.upgraded_marks.items() if mark.target_kind != "op"}
    if not marks:
        return
    copy, onsets = Store(Settings(store=str(staging.new_path()))), dict[str, bytes]()
    with suppress(DamagedStoreError):
        onsets = {f"{n}.parquet": file for n, file in enumerate(feed.record.source.history_files("onsets"))}
    copy.storage.put(onsets)
    write_copy(copy.storage, [feed])
    snapshot = Snapshot(copy, None)
    former = _FORMER_INCIDENTS.format(read_files(copy.storage.read_root(), onsets))
    before, now = defaultdict(set), defaultdict(set)
    for run_at, config_id, incident_id in snapshot.execute(former).fetchall() if onsets else ():
        before[incident_id].add((run_at, config_id))
        before[config_id].add((run_at, config_id))
    for run_at, config_id, incident_id in snapshot.execute(_INCIDENTS).fetchall():
        now[incident_id].add((run_at, config_id))
    known = now.keys() | {config_id for (config_id,) in snapshot.execute("select config_id from configs").fetchall()}
    snapshot.release()
    for path, mark in marks.items():
        covered = before[mark.target]
        heirs = {one for one in now if now[one] & covered} - {mark.target} if mark.target_kind == "incident" else set()
        # One that has other failures too is not what was marked.
        renamed = tuple(sorted(one for one in heirs if now[one] <= covered))
        feed.upgraded_marks[path] = replace(mark, renamed_to=renamed)
        if len(renamed) < len(heirs) or (not heirs and mark.target not in known and (covered or not onsets)):
            feed.mark_losses.append(
                f"The mark on {mark.target} of feed '{mark.feed}' ({mark.reason}) no longer covers all that it did, "
                "since today's readers read its pages differently. `optrace triage` shows what to mark again."
            )


def _copies_of(store: Store) -> Path:
    return user_cache_path("optrace") / _hash(store.root)


def _state_of(store: Store, catalog: Catalog) -> str:
    """A hash of all that a copy is derived from. The files of the record never change, so their names will do."""
    record = committed_paths(store.storage, catalog, f"{layout.RUNS}/")
    thresholds = [store.settings.threshold_of(feed) for feed in sorted(set(map(layout.feed_of, record)))]
    return _hash((record, thresholds, layout.FORMAT, TABLES, [(one.name, one.version) for one in DIALECTS]))


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _is_whole(copy: Store) -> bool:
    """A killed process leaves no catalog, and whatever cleans the cache may take any file."""
    with suppress(DamagedStoreError):
        copy.history()
        return bool(copy.catalog().serial)
    return False


def _derive(store: Store, catalog: Catalog, copy: Store) -> None:
    """It takes no lock of the store. A writer can make a file seem lost, but then changes the state too."""
    note = f"The store {store.root} has an older format, so it is read once into {copy.root}."
    _log.warning("%s `optrace rebuild` upgrades it for good.", for_terminal(note))
    with store.staging() as staging:
        feeds, progress = [], logged(_log.warning)
        for name in feeds_in(store.storage, catalog):
            feeds.append(reread(Record(store.storage, catalog, name), store.settings, staging, progress, "Reading"))
            follow_renamed_incidents(feeds[-1], staging)
        copy.storage.put({_LOSSES: "".join(f"{for_terminal(loss)}\n" for one in feeds for loss in one.losses).encode()})
        write_copy(copy.storage, feeds)
    # A copy that cannot answer must not be derived again and again.
    copy.history()
