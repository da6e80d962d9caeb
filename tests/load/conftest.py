import io
from datetime import datetime

import pytest

from pipeline.core.page import Page
from pipeline.core.staging import open_staging
from pipeline.load import load_pages, reading
from pipeline.load.page import LoadInfo

INFO = LoadInfo("default", datetime(2025, 1, 1), "0123456789abcdef", 0.99)


@pytest.fixture
def load():
    """Loads a dict of files as one run, without a store."""

    def page_of(name, text):
        sha256, size = staging.keep(io.BytesIO(text.encode()))
        return Page(name=name, source="made-up", sha256=sha256, size=size)

    def load_files(files, info=INFO, cache=None):
        return load_pages([page_of(*file) for file in files.items()], info, staging, cache=cache)

    with open_staging({}.__getitem__) as staging:
        yield load_files


@pytest.fixture
def parsed(monkeypatch):
    """The names of the pages that have been parsed."""
    names, real = [], reading.Reading
    monkeypatch.setattr(reading, "Reading", lambda page, *more: names.append(page.name) or real(page, *more))
    return names
