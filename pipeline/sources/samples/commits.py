"""The made-up commits of a night. On the last, an uplift brings in the one that breaks softmax."""

from datetime import date, timedelta
from hashlib import sha1

from pipeline.core.commits import Commit
from pipeline.core.times import now


def commits_of(day: date) -> list[Commit]:
    """The last is the run's own."""

    def commit(name: str, subject: str, path: str, uplift: str | None = None) -> Commit:
        ends = (_hash(name, day - timedelta(1)), _hash(name, day))
        sha = ends[1] if subject in ("Uplift the compiler", "Update the guide") else _hash(subject, day)
        return Commit(sha, subject, f"made-up/{name}", None, uplift, *ends, paths=[path])

    uplift = commit("frontend", "Uplift the compiler", "third_party/CMakeLists.txt")
    brought = [("Tidy the scheduler", "lib/Scheduler.cpp"), ("Update the guide", "docs/guide.md")]
    if day == now().date():
        brought.insert(1, ("Drop the cast to f32 before softmax", "lib/Workarounds.cpp"))
    own = commit("frontend", "Log the time of a compile", "src/client.cc")
    return [own, *(commit("compiler", *one, uplift.commit) for one in brought), uplift]


def _hash(name: str, day: date) -> str:
    return sha1(f"{name} {day}".encode()).hexdigest()
