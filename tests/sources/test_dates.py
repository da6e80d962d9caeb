from datetime import datetime

import pytest

from pipeline.core.errors import OptraceError
from pipeline.core.times import parse_when, when_in_name
from tests.made_up import call, pages_of, write


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ops-20250214.zip", datetime(2025, 2, 14)),
        ("2025_02_14", datetime(2025, 2, 14)),
        ("2025-02-14T224953Z.tar.gz", datetime(2025, 2, 14, 22, 49, 53)),
        ("run 2025-02-14T23:30:00-05:00", datetime(2025, 2, 15, 4, 30)),
        ("2025-02-14-2.zip", datetime(2025, 2, 14)),
        ("2025-02-14-1234.zip", datetime(2025, 2, 14)),
        ("2025-02-14_4567.zip", datetime(2025, 2, 14)),
        ("2025-02-14_0300-01.json", datetime(2025, 2, 14, 3)),
        ("report-86083933790.json", None),
        ("1a20250214bc", None),
        ("2025-02-14_vs_2025-02-15", None),
        ("2025-13-45", None),
    ],
)
def test_a_date_in_a_name(name, expected):
    assert when_in_name(name) == expected


@pytest.mark.parametrize("text", ["20250214", "2025_02_14", "2025-02-14T01:00+01:00", "2025-02-13 19:00:00-0500"])
def test_a_date_as_typed(text):
    assert parse_when(text) == datetime(2025, 2, 14)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ops 2025-02-14 03.15.00 PM", "14T15:15"),
        ("ops 2025-02-14 at 3.15.00\u202fPM.zip", "14T15:15"),
        ("ops 2025-02-14 at 22.15.00.zip", "14T22:15"),
        ("ops 2025-02-14 at 9.15.00", "14T09:15"),
        ("2025-02-14 at 22.00 +0100", "14T21:00"),
        ("2025-02-14_3pm", "14T15:00"),
        ("20250214-0315pm.zip", "14T15:15"),
        ("2025-02-14 12:30 a.m.", "14T00:30"),
        ("2025-02-14 12:30 PM UTC", "14T12:30"),
        ("2025-02-14 10:00 PM -0500", "15T03:00"),
        ("2025-02-14 22:00 UTC+2", "14T20:00"),
        ("2025-02-14_2200_GMT-0530.zip", "15T03:30"),
        ("2025-02-14_2200+02", "14T20:00"),
        ("2025-02-14_2200 -05", "15T03:00"),
        ("2025-02-14_2200_UTC.zip", "14T22:00"),
        ("2025-02-14_0300_BERT_TEST.pt", "14T03:00"),
        ("2025-02-14_0300_amd64", "14T03:00"),
        ("2025-02-14-cat.zip", "14T00:00"),
        ("PT-2025-02-14", "14T00:00"),
    ],
)
def test_a_pm_or_an_offset_in_a_name_is_read(name, expected):
    assert when_in_name(name) == datetime.fromisoformat(f"2025-02-{expected}")


@pytest.mark.parametrize(
    ("name", "word"),
    [
        ("ops 2025-02-14 22:00 EST", "EST"),
        ("2025-02-14_2200_pst.zip", "pst"),
        ("2025-02-14T2200CEST", "CEST"),
        ("2025-02-14 10pm (IST)", "IST"),
        ("JST 2025-02-14 22:00", "JST"),
        ("2025-02-14 22:00 America_Toronto", "America_Toronto"),
        ("2025-02-14 EST", "EST"),
        ("2025-02-14 PM", "PM"),
        ("2025-02-14 13:00 am", "am"),
        ("2025-02-14 22:00+2", "+2"),
        ("2025-02-14_2200_-0500", "-0500"),
        ("2025-02-14 about 22.00 +0100", "+0100"),
    ],
)
def test_an_unclear_zone_or_pm_in_a_name_is_refused(name, word):
    with pytest.raises(OptraceError) as refusal:
        when_in_name(name)
    assert f"because of '{word}'" in str(refusal.value)


def test_a_date_that_is_given_settles_an_unclear_name(optrace, sql):
    folder = write("2025-02-14 22:00 EST", pages_of([call(1)]) | {"2025-02-14 23:00 EST/README.md": "Hello"})
    assert "--date" in optrace("ingest", folder, status=2).err
    optrace("ingest", folder, "--date", "2025-02-14T22:00-05:00")
    assert sql("select run_at from runs") == [(datetime(2025, 2, 15, 3),)]


@pytest.mark.parametrize(
    ("name", "utc"),
    [
        ("2025-02-14T22-00-00+05-30.zip", "2025-02-14 16:30:00"),
        ("2025-02-14_22.00.00-03.30", "2025-02-15 01:30:00"),
        ("2025-02-14T22:00\N{MINUS SIGN}05:00", "2025-02-15 03:00:00"),
        ("2025-02-14 22:00:00.5-05", "2025-02-15 03:00:00.500000"),
        ("2025-02-14-2200-01.zip", "2025-02-14 22:00:00"),
        ("20250214-2200-0500", "2025-02-15 03:00:00"),
        ("2025-02-14-22-05-30", "2025-02-14 22:05:30"),
    ],
)
def test_an_offset_is_read_however_a_file_name_spells_it(name, utc):
    assert str(when_in_name(name)) == utc


@pytest.mark.parametrize("name", ["2025-02-14__10-30pm", "2025-02-14, 10:30 p.m.", "2025-02-14 22:00 MYT"])
def test_a_pm_or_zone_that_is_not_read_is_refused(name):
    with pytest.raises(OptraceError, match="unclear"):
        when_in_name(name)
