"""The settings: the keys of `optrace.toml` with their checks, what the environment overrides, and feeds' names."""

import difflib
import os
import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from pipeline.core.errors import OptraceError, cause_of
from pipeline.core.schema import DEFAULT_PCC_THRESHOLD
from pipeline.core.times import parse_duration, show_time

CONFIG_FILE = "optrace.toml"

Text = Annotated[str, Meta(min_length=1)]
# The name of an environment variable.
Variable = Annotated[str, Meta(pattern=r"^[A-Za-z_]\w*$")]
Threshold = Annotated[float, Meta(ge=-1, le=1)]
DEFAULT_FEED = "default"


class Feed(msgspec.Struct, frozen=True):
    source: Text | None = None
    git: Text | None = None
    path: str | None = None
    github: Text | None = None
    workflow: Text | None = None
    artifacts: tuple[Text, ...] = ()
    branch: Text | None = None
    model: Text | None = None
    code: Text | None = None
    schedule: str = "0 6 * * *"
    timezone: str = "UTC"
    start: date = date(2024, 9, 1)
    max_age: str | None = None
    pcc_threshold: Threshold | None = None
    token_env: Variable | None = None
    webhook_env: Variable | None = None

    def __post_init__(self) -> None:
        if len(given := [key for key in ("source", "git", "github") if getattr(self, key)]) > 1:
            raise ValueError(f"give `{given[0]}` or `{given[1]}`, not both")
        if self.github and not (self.workflow and self.artifacts):
            raise ValueError("`github` needs `workflow` and `artifacts`")
        if not self.github and (self.workflow or self.artifacts or self.branch):
            raise ValueError("`workflow`, `artifacts` and `branch` need `github`")
        if self.max_age is not None:
            parse_duration(self.max_age)
        if self.path and not self.git:
            raise ValueError("`path` is a folder of a repository, and needs `git`")
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"'{self.timezone}' is not a time zone such as America/Toronto") from None

    @property
    def is_dated(self) -> bool:
        """Its source keeps each day at an address of its own."""
        return "{date}" in (self.source or "")


class Executor(msgspec.Struct, frozen=True):
    kind: Literal["in_process", "multiprocess", "celery"] = "in_process"
    broker_env: Variable = "OPTRACE_BROKER_URL"
    redeliver_after_seconds: Annotated[int, Meta(gt=0)] = 3600


class Settings(msgspec.Struct, frozen=True):
    # A folder, or s3://bucket/prefix.
    store: Text = "store"
    pcc_threshold: Threshold | None = None
    # Where the reports are published. `{feed}` stands for a feed's name.
    report_url: Annotated[str, Meta(pattern=r"^https?://[^\s<>|#]+$")] | None = None
    executor: Executor = msgspec.field(default_factory=Executor)
    feeds: dict[str, Feed] = {}
    # By `owner/name`, where to read a pinned repository.
    repositories: dict[str, Text] = {}

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"[^/:]+/[^/:]+", name) for name in self.repositories):
            raise ValueError('a key of [repositories] is an owner and a name, as in "tenstorrent/tt-mlir"')

    @property
    def followed(self) -> dict[str, Feed]:
        return {name: feed for name, feed in self.feeds.items() if feed.source or feed.git or feed.github}

    def feed(self, name: str) -> Feed:
        """A feed that the file does not mention has the defaults."""
        return self.feeds.get(name) or Feed()

    def report_link(self, name: str, run_at: datetime | None = None) -> str | None:
        """To a run in the feed's published report, by default the latest."""
        place = f"#feed={name}" + (f"&run={show_time(run_at, 'T')}" if run_at else "")
        return self.report_url and self.report_url.replace("{feed}", name) + place

    def threshold_of(self, name: str) -> float | None:
        """None if the file says nothing of this feed, which then keeps the threshold it has."""
        default = DEFAULT_PCC_THRESHOLD if name in self.feeds else None
        choices = (self.feed(name).pcc_threshold, self.pcc_threshold)
        return next((threshold for threshold in choices if threshold is not None), default)

    def token(self, name: str, default_variable: str = "OPTRACE_TOKEN") -> str | None:
        variable = self.feed(name).token_env
        token = os.environ.get(variable or default_variable, "").strip()
        if variable and not token:
            raise OptraceError(f"The token_env of feed '{name}' names a variable that is not set.")
        return token or None


def load_settings(store: str | os.PathLike[str] | None = None) -> Settings:
    """The store is the argument, or else `OPTRACE_STORE`, or else the one in the file."""
    named = os.environ.get("OPTRACE_CONFIG")
    settings = read_settings(Path(named or CONFIG_FILE)) if named or Path(CONFIG_FILE).exists() else Settings()
    if store is None:
        store = os.environ.get("OPTRACE_STORE") or settings.store
    return replace(settings, store=os.fspath(store))


def read_settings(path: Path) -> Settings:
    folder = path.absolute().parent
    try:
        top = tomllib.loads(path.read_text("utf-8-sig"))
        # Table by table, so that an error can name the feed.
        executor = _checked(Executor, top.pop("executor", {}), "executor")
        repositories = _as_table(top.get("repositories", {}), "repositories")
        _with_paths_from(folder, repositories, repositories)
        feeds = {
            checked_feed(name): _checked(Feed, _with_paths_from(folder, table), f"feeds.{name}")
            for name, table in _as_table(top.pop("feeds", {}), "feeds").items()
        }
        return replace(_checked(Settings, _with_paths_from(folder, top), ""), executor=executor, feeds=feeds)
    except (OSError, ValueError, RecursionError, OptraceError) as error:
        raise OptraceError(f"{path}: {cause_of(error)}") from None


T = TypeVar("T", bound=msgspec.Struct)


def _checked(kind: type[T], table: Any, place: str) -> T:
    """No message repeats a value, which might be a secret."""
    known = kind.__struct_fields__
    for key in _as_table(table, place).keys() - set(known):
        hint = "".join(f"Did you mean `{near}`? " for near in difflib.get_close_matches(key, known, 1, 0.5))
        raise OptraceError(f"{_dotted(place, key)} is not a setting. {hint}The settings here are {', '.join(known)}.")
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).removesuffix("`").partition(" - at `$.")
        problem = "give the name of an environment variable, not its value" if key.endswith("_env") else problem
        raise OptraceError(f"{_dotted(place, key)}: {problem}.") from None


def _as_table(value: Any, place: str) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise OptraceError(f"{place} must be a table, written [{place}].")
    return value


def _dotted(*parts: str) -> str:
    return ".".join(filter(None, parts))


def _with_paths_from(folder: Path, table: Any, keys: Iterable[str] = ("store", "source", "git", "code")) -> Any:
    """A relative path starts from the file's folder, so that it means the same in any working directory."""
    for key in keys if isinstance(table, dict) else ():
        location = table.get(key)
        if location and isinstance(location, str) and not re.match(r"[^/]*:", location):
            table[key] = str(folder / os.path.expanduser(location))  # noqa: PTH111 - leaves an unknown ~user as it is
    return table


def checked_feed(feed: str) -> str:
    """A feed's name is part of paths in the store."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", feed):
        raise OptraceError(
            f"'{feed}' cannot name a feed. Use up to 64 letters, digits, '_', '-' and '.', "
            "starting with a letter or a digit."
        )
    return feed


def chosen_feed(feeds: Sequence[str]) -> str:
    """The one that a command means when none is named."""
    if len(feeds) == 1:
        return feeds[0]
    if DEFAULT_FEED in feeds:
        return DEFAULT_FEED
    raise OptraceError(f"Choose a feed with --feed: {', '.join(feeds)}." if feeds else "The store has no runs.")


def no_such_feed(feed: str, root: str, feeds: Sequence[str]) -> OptraceError:
    return OptraceError(f"The store {root} has no feed '{feed}'. It has: {', '.join(sorted(feeds)) or 'none'}.")
