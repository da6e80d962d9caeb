"""Which store and which thresholds apply: from arguments, the environment and `optrace.toml`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import OptraceError
from pipeline.schema import DEFAULT_PCC_THRESHOLD
from pipeline.store.storage import Storage, open_storage

if TYPE_CHECKING:
    from pipeline.config import Config, Feed

CONFIG_FILE = "optrace.toml"


@dataclass(frozen=True)
class Settings:
    storage: Storage
    config: "Config | None" = None

    def feed(self, name: str) -> "Feed | None":
        return self.config.feeds.get(name) if self.config else None

    def pcc_threshold(self, name: str) -> float | None:
        """None if the configuration says nothing of this feed, which then keeps the threshold it has."""
        feed, shared = self.feed(name), self.config.pcc_threshold if self.config else None
        if feed and feed.pcc_threshold is not None:
            return feed.pcc_threshold
        return DEFAULT_PCC_THRESHOLD if feed and shared is None else shared

    def token(self, name: str) -> str | None:
        feed = self.feed(name)
        token = os.environ.get(feed.token_env if feed and feed.token_env else "OPTRACE_TOKEN", "").strip()
        if feed and feed.token_env and not token:
            raise OptraceError(f"The token_env of feed '{name}' names a variable that is not set.")
        return token or None


def load_settings(store: str | os.PathLike[str] | None = None) -> Settings:
    named = os.environ.get("OPTRACE_CONFIG")
    config = None
    if named or Path(CONFIG_FILE).exists():
        from pipeline.config import read_config  # pydantic is slow to import

        config = read_config(Path(named or CONFIG_FILE))
    if store is None:
        store = os.environ.get("OPTRACE_STORE") or (config and config.store) or "store"
    return Settings(open_storage(store), config)
