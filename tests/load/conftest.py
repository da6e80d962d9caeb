import io

import pytest

from pipeline.core.page import Page
from pipeline.core.staging import open_staging
from pipeline.load import reading
from pipeline.load.copies import settled


@pytest.fixture
def load():
    """Loads a dict of files as one run, without a store."""

    def page_of(name, text):
        sha256, size = staging.keep(io.BytesIO(text.encode()))
        return Page(name=name, source="made-up", sha256=sha256, size=size)

    def load_files(files, threshold=0.99, cache=None):
        reader = reading.Reader(staging, cache=cache)
        pages = settled(reader.read([page_of(*file) for file in files.items()], threshold), threshold)
        if cache is not None:
            cache.update(reader.cache)
        return pages

    with open_staging({}.__getitem__) as staging:
        yield load_files


@pytest.fixture
def parsed(monkeypatch):
    """The names of the pages that have been parsed."""
    names, real = [], reading.Reading
    monkeypatch.setattr(reading, "Reading", lambda page, *more: names.append(page.name) or real(page, *more))
    return names
