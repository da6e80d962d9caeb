"""Run times. Every datetime in optrace is naive and means UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, time

from pipeline.errors import OptraceError

_WHEN = re.compile(
    r"""(?<![0-9])(?P<year>(?:19|20)\d\d)(?P<dash>[-_./]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)
    (?:(?:[Tt _-](?=\d\d[:_.-]?\d\d)|(?=\d{6}(?!\d)))
       (?P<hour>\d\d)(?P<colon>[:_.-]?)(?P<minute>\d\d)
       (?:(?P=colon)(?P<second>\d\d)(?P<fraction>[.,]\d{1,9})?)?
       (?:\ ?(?P<zone>[Zz]|UTC|GMT|[+-]\d\d(?::?\d\d)?))?
    |(?P<date_zone>[Zz]|\+\d\d:?\d\d|-\d\d:\d\d\b))?(?![0-9])""",
    re.VERBOSE | re.ASCII,
)


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def parse_when(text: str) -> datetime:
    """A date or a time as a person typed it. Without a zone it is UTC."""
    match = _WHEN.fullmatch(text.strip())
    try:
        return _moment(match) if match else _as_utc(datetime.fromisoformat(text.strip()))
    except (ValueError, OverflowError):
        raise OptraceError(
            f"'{text}' is not a date or a time. Write the year first: 2025-02-14 or 2025-02-14T03:00Z."
        ) from None


def when_in_name(name: str) -> datetime | None:
    """The date or time in a file name; None unless there is exactly one."""
    found = set()
    for match in _WHEN.finditer(name):
        # Eight digits inside a commit hash or a job id are no date.
        if not match["dash"] and re.match(r"[0-9a-f]{2}", name[match.end() :]):
            continue
        if not match["dash"] and re.search(r"\d[a-f]+$", name[: match.start()]):
            continue
        is_iso = "t" in match[0].lower() or match["colon"] == ":"
        # After a date, `-1234` is more likely a build than a time, and `-01` a shard than a zone.
        has_time = is_iso or match["second"] or match["colon"] or not re.search(r"-\d{4}$", match[0])
        zone = (match["zone"] or "") if is_iso or len(match["zone"] or "") != 3 else ""
        timed = match[0][: match.start("zone") - match.start()] + zone if match["zone"] else match[0]
        for text in (timed, match[0][: match.end("day") - match.start()])[not has_time :]:
            with suppress(OptraceError):
                found.add(parse_when(text))
                break
    return found.pop() if len(found) == 1 else None


def show_time(moment: datetime) -> str:
    """The shortest text that `parse_when` reads back."""
    return moment.date().isoformat() if moment.time() == time() else moment.isoformat(" ")


def _moment(match: re.Match[str]) -> datetime:
    part = match.groupdict("")
    zone = (part["zone"] or part["date_zone"]).upper()
    return _as_utc(
        datetime.fromisoformat(
            f"{part['year']}-{part['month']}-{part['day']}T{part['hour'] or '00'}:{part['minute'] or '00'}"
            f":{part['second'] or '00'}{part['fraction']}{'' if zone.isalpha() else zone}"
        )
    )


def _as_utc(moment: datetime) -> datetime:
    if moment.year < 1900:
        raise ValueError(moment)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
