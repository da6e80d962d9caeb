"""A page read in memory, for tests of what it gives besides traces."""

import io

from pipeline.core.page import Page
from pipeline.dialects.reading import Reading, parse


def reading_of(page, name="report"):
    content = page.encode() if isinstance(page, str) else page
    reading = Reading(Page(name=name, source=""), lambda: io.BytesIO(content))
    list(parse([reading], 0.99))
    return reading


def rows_of(reading, table):
    return [row for batch in reading.tables.get(table, []) for row in batch.to_pylist()]
