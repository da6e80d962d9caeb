"""Run times. Every datetime in optrace is naive and means UTC."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta

from pipeline.core.errors import OptraceError

# A date, with the clock and the offset that may follow it, as file names spell them. `datetime` does the rest.
_WHEN = re.compile(
    r"""(?<!\d)(?P<year>(?:19|20)\d\d)(?P<dash>[-_./]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)
    (?: (?:[ _-]at[ _-] | (?P<iso>t|[ _-](?=\d\d?:)) | [ _-] | (?=\d{6}(?!\d)))
        (?: (?P<hour12>0?[1-9]|1[0-2]) (?:[:_.-]?(?P<minute12>[0-5]\d) (?:[:_.-]?(?P<second12>[0-5]\d))?)?
            [ _\u202f-]? (?P<half>[ap]) (?:m|\.m\.?) (?![a-z])
          | (?!(?<=-)(?<!at-)\d{4}(?!\d|\ ?(?:z|utc|gmt|\+|-(?:0\d|1[0-2])(?::?[03]0)?(?!\d))))  # `-1234` is a build
            (?P<hour>[01]\d|2[0-3]|(?<=at.)\d(?=\D)) (?P<colon>[:_.-]?) (?P<minute>[0-5]\d)
            (?:(?P=colon) (?P<second>[0-5]\d(?:[.,]\d{1,9})?))? )
        (?P<minus>\ ?-(?:0\d|1[0-2])[-:_.]?(?:00|30|45) | (?(iso)\ ?|\ )-\d\d)?
    )?
    (?P<zone>[ _-]?(?:utc|gmt)[+-]\d\d?(?::?(?:00|30|45))? | \ ?(?:z|utc|gmt)(?![a-z])
        | \ ?\+\d\d(?:[-:_.]?(?:00|30|45))? | -\d\d:\d\d\b)?(?!\d)""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
_OFFSET = re.compile(r"([+-])(\d\d?)\D?(\d\d)?$")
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
    match = _WHEN.fullmatch(text.strip().replace("\N{MINUS SIGN}", "-"))
    try:
        return _moment(match) if match else as_utc(datetime.fromisoformat(text.strip()))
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


def _times_in(name: str) -> dict[datetime, re.Match[str]]:
    found = {}
    for match in _WHEN.finditer(name.replace("\N{MINUS SIGN}", "-")):
        with suppress(ValueError, OverflowError):
            if not _is_in_a_hash(match):
                found[_moment(match)] = match
    return found


def _unread_word(match: re.Match[str]) -> str | None:
    """A zone or a PM in the name that is no part of the time that was read."""
    before, after = match.string[: match.start()], match.string[match.end() :]
    has_clock = match["hour"] or match["half"]
    if has_clock and (adjacent := _UNREAD_AFTER_TIME.match(after)):
        return adjacent["word"]
    # In front of a date alone, capitals are more likely the name of something than a zone.
    found = _UNREAD_ANYWHERE.search(f"{before} {after}" if has_clock else after)
    return found[0] if found else None


def _is_in_a_hash(match: re.Match[str]) -> bool:
    """Eight digits inside a commit hash or a job id are no date."""
    before, after = match.string[: match.start()], match.string[match.end() :]
    return not match["dash"] and bool(re.search(r"\d[a-f]+$", before) or re.match(r"[0-9a-f]{2}", after))


def _moment(match: re.Match[str]) -> datetime:
    part = match.groupdict("")
    hour, minute, second = (part[name] or part[f"{name}12"] or "00" for name in ("hour", "minute", "second"))
    if part["half"]:
        hour = str(int(hour) % 12 + (12 if part["half"] in "Pp" else 0))
    offset = _OFFSET.search(part["minus"] or part["zone"])
    zone = f"{offset[1]}{offset[2]:0>2}:{offset[3] or '00'}" if offset else ""
    day = "-".join(match.group("year", "month", "day"))
    return as_utc(datetime.fromisoformat(f"{day}T{hour:0>2}:{minute}:{second}{zone}"))


def as_utc(moment: datetime) -> datetime:
    if moment.year < 1900:
        raise ValueError(moment)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
