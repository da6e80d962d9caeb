"""Run times. Every datetime in optrace is naive and means UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from pipeline.core.errors import OptraceError

_WHEN = re.compile(
    r"""(?<![0-9])(?P<year>(?:19|20)\d\d)(?P<dash>[-_./]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)
    (?:(?:[Tt _-](?=\d\d[:_.-]?\d\d)|(?=\d{6}(?!\d)))
       (?P<hour>\d\d)(?P<colon>[:_.-]?)(?P<minute>\d\d)
       (?:(?P=colon)(?P<second>\d\d)(?P<fraction>[.,]\d{1,9})?)?
       (?:\ ?(?P<zone>[Zz]|(?:UTC|GMT)(?![+-]\d)|[+-]\d\d(?::?\d\d)?))?
    |(?P<date_zone>[Zz]|\+\d\d:?\d\d|-\d\d:\d\d\b))?(?![0-9])""",
    re.VERBOSE | re.ASCII,
)
# `3pm`, `03.15.00 PM` or `at 3.15 p.m.` after a date. macOS puts a narrow space before the PM.
_TWELVE_HOURS = re.compile(
    r"""(?P<date>(?:19|20)\d\d[-_./]?\d\d[-_./]?\d\d)(?:[ _-]at[ _-]|[t _-])
    (?P<hour>0?[1-9]|1[0-2])(?:[:_.-]?(?P<minute>[0-5]\d)(?:[:_.-]?(?P<second>[0-5]\d))?)?
    [ _\u202f-]?(?P<half>[ap])(?:m|\.m\.?)(?![a-z])""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
# `at 22.15.03`, as macOS writes it with a 24-hour clock.
_AT = re.compile(r"(?<=\d\d)[ _-]at[ _-](\d\d?)(?=[:_.-]\d\d)")
_NAMED_OFFSET = re.compile(
    r"(?i)(?<=\d)[ _-]?(?:UTC|GMT)(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>00|30|45))?(?!\d)"
)
# A file name cannot always have a colon. After a minus, only a time with seconds shows that an offset follows.
_OFFSET_WITHOUT_COLON = re.compile(
    r"""(?P<start>\d\+\d\d
    |(?:19|20)\d\d[-_./]?\d\d[-_./]?\d\d[Tt _-]\d\d(?P<colon>[:_.-]?)\d\d(?P=colon)\d\d-\d\d)
    [-_.](?P<minutes>00|30|45)(?!\d)""",
    re.VERBOSE | re.ASCII,
)
# A zone's name is refused, not read: CST and IST each name several zones, and people write EST all summer.
_ZONE_NAME = (
    "[ACEHMNP][SD]T|(?:AK|NZ|A[CEW])[SD]T|[CEM]ES?T|MES?Z|[BIJKS]ST|IDT|MSK|SAST|HKT|SGT|PKT|NPT|BRT|"
    "(?:Africa|America|Asia|Australia|Europe|US)[_/-][A-Z][a-z]+"
)
_UNREAD_ANYWHERE = re.compile(
    rf"(?<![A-Za-z])(?:{_ZONE_NAME}|[AP]M|\d[ _]?[ap]\.?m|(?:UTC|GMT)[+-]\d+|\+\d\d:?\d\d)(?![A-Za-z])"
)
# Straight after a time, lower case counts too, and so do words that could mean something else.
_UNREAD_AFTER_TIME = re.compile(
    rf"""[ _(\u202f-]*?(?P<word>(?i:{_ZONE_NAME}|[ap]\.?m|eastern|central|pacific)|\+\d+|(?<=[ _])-\d+
    |[ECMP]T|WES?T|[CEW]AT|ART|C[LO]T|GST|ICT|PHT|TRT|WIB|WITA?|ChST|IR[SD]T|(?:AF|AZ|BO|EC|FJ|MM|MY|PE|PY|UY|UZ|VE)T
    )(?![A-Za-z])""",
    re.VERBOSE,
)

# A run is stored at midnight UTC of its date, which east of Greenwich can be hours ahead.
MOST_AHEAD = timedelta(days=1)


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def is_far_ahead(run_at: datetime) -> bool:
    """Further in the future than a time zone can explain, as with a mistyped year."""
    return run_at > now() + MOST_AHEAD


def parse_when(text: str) -> datetime:
    """A date or a time as a person typed it. Without a zone it is UTC."""
    match = _WHEN.fullmatch(_in_iso_terms(text.strip()))
    try:
        return _moment(match.groupdict("")) if match else _as_utc(datetime.fromisoformat(text.strip()))
    except (ValueError, OverflowError):
        raise OptraceError(
            f"'{text}' is not a date or a time. Write the year first: 2025-02-14 or 2025-02-14T03:00Z."
        ) from None


def parse_duration(text: str) -> timedelta:
    match = re.fullmatch(r"(\d{1,5}(?:\.\d+)?) ?([mhdw])", text.strip().lower())
    if not match:
        raise OptraceError(f"'{text}' is not a length of time. Write it as 90m, 36h, 8d or 2w.")
    return timedelta(**{{"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}[match[2]]: float(match[1])})


def when_in_name(name: str) -> datetime | None:
    """The date or time in a file name; None unless there is exactly one. An unclear zone or PM is refused."""
    found = _times_in(name)
    if len(found) != 1:
        return None
    moment, match = found.popitem()
    if word := _unread_word(match):
        raise OptraceError(
            f"The time in the name '{name}' is unclear because of '{word}'. "
            "Give the time with its offset from UTC, as in --date 2025-02-14T22:00-05:00."
        )
    return moment


def day_in_name(name: str) -> date | None:
    """For telling the folders of different days apart, where the zone does not matter."""
    found = _times_in(name)
    return found.popitem()[0].date() if len(found) == 1 else None


def show_time(moment: datetime, separator: str = " ") -> str:
    """The shortest text that `parse_when` reads back."""
    return moment.date().isoformat() if moment.time() == time() else moment.isoformat(separator)


def show_run(run_at: datetime, commit: str | None, separator: str = " ") -> str:
    return show_time(run_at, separator) + (f" ({commit[:10]})" if commit else "")


def _in_iso_terms(text: str) -> str:
    """Rewrites `3.15 PM` as `T15:15:00`, and `UTC+2` or `+02-00` as `+02:00`."""

    def clock(match: re.Match[str]) -> str:
        hour = int(match["hour"]) % 12 + (12 if match["half"] in "Pp" else 0)
        return f"{match['date']}T{hour:02}:{match['minute'] or '00'}:{match['second'] or '00'}"

    text = _TWELVE_HOURS.sub(clock, text.replace("\N{MINUS SIGN}", "-"))
    text = _AT.sub(lambda match: f"T{match[1]:0>2}", text)
    text = _OFFSET_WITHOUT_COLON.sub(r"\g<start>:\g<minutes>", text)
    return _NAMED_OFFSET.sub(lambda match: f"{match['sign']}{match['hours']:0>2}:{match['minutes'] or '00'}", text)


def _times_in(name: str) -> dict[datetime, re.Match[str]]:
    matches = (match for match in _WHEN.finditer(_in_iso_terms(name)) if not _is_in_a_hash(match))
    return {moment: match for match in matches if (moment := _named_by(match))}


def _unread_word(match: re.Match[str]) -> str | None:
    """A zone or a PM in the name that is no part of the time that was read."""
    before, after = match.string[: match.start()], match.string[match.end() :]
    if match["hour"] and (adjacent := _UNREAD_AFTER_TIME.match(after)):
        return adjacent["word"]
    # In front of a date alone, capitals are more likely the name of something than a zone.
    found = _UNREAD_ANYWHERE.search(f"{before} {after}" if match["hour"] else after)
    return found[0] if found else None


def _is_in_a_hash(match: re.Match[str]) -> bool:
    """Eight digits inside a commit hash or a job id are no date."""
    before, after = match.string[: match.start()], match.string[match.end() :]
    return not match["dash"] and bool(re.search(r"\d[a-f]+$", before) or re.match(r"[0-9a-f]{2}", after))


def _named_by(match: re.Match[str]) -> datetime | None:
    """After a date in a name, `-1234` is more likely a build than a time, and `-01` a shard than a zone."""
    part = match.groupdict("")
    is_iso = "t" in match[0].lower() or part["colon"] == ":"
    has_offset = re.fullmatch(r"-(?:0\d|1[0-2])[03]0", part["zone"])
    is_build = not (is_iso or part["second"] or part["colon"] or has_offset) and re.search(r"-\d{4}$", match[0])
    if not is_iso and re.search(r"\d-\d\d$", match[0]):
        part["zone"] = ""
    date_alone = dict.fromkeys(part, "") | {name: part[name] for name in ("year", "month", "day")}
    for reading in [date_alone] if is_build else [part, date_alone]:
        with suppress(ValueError, OverflowError):
            return _moment(reading)
    return None


def _moment(part: dict[str, str]) -> datetime:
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
