import time
from types import SimpleNamespace

import pytest


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds of each wait before a retry. They pass at once, on the clock that the rate limits use too."""
    slept = []
    clock = SimpleNamespace(sleep=slept.append, monotonic=lambda: time.monotonic() + sum(slept), time=time.time)
    for module in ("tenacity.nap", "pipeline.sources.github.api", "pipeline.sources.web"):
        monkeypatch.setattr(f"{module}.time", clock)
    return slept
