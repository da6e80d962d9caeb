"""Commands that turn stored configs and tests into input for other tools."""

import sys
from typing import TYPE_CHECKING

import click

from pipeline.cli.options import answer, command, format_option, one_feed
from pipeline.cli.terminal import warn, warn_of_each
from pipeline.core.errors import OptraceError
from pipeline.core.feeds import chosen_feed
from pipeline.core.phrases import counted
from pipeline.core.times import show_time

if TYPE_CHECKING:
    from pipeline.outputs.repro import Reproducer
    from pipeline.query.snapshot import Snapshot

_REASONS_SHOWN = 5


@command("export repro f6ea0507 > repro.py")
@click.argument("name", metavar="CONFIG|TEST")
@click.option("--feed", metavar="NAME", help="Default: the only feed that has it, or the one named 'default'.")
@click.option("--cpu", is_flag=True, help="Print a script that runs only the reference, and prints its shape.")
def repro(name: str, feed: str | None, cpu: bool, location: str | None) -> None:
    """Print a script that runs one config, or the command that runs a test.

    CONFIG is a config_id, or a start of one that is unique. Its Python script compares the device with the CPU, and
    takes --cpu too. A test, or a config of a JUnit report, gets its pytest command.
    """
    from pipeline.outputs.repro import reproducer_of, reproducer_of_test
    from pipeline.outputs.sweep import SAFE_ID_PREFIX
    from pipeline.query.targets import find_target

    def question(snapshot: "Snapshot") -> "Reproducer":
        named = find_target(snapshot, name if "::" in name else name.removeprefix(SAFE_ID_PREFIX), ("config", "test"))
        if named.kind != "config":
            return reproducer_of_test(snapshot, chosen_feed(named.feeds), named.name)
        return reproducer_of(snapshot, chosen_feed(named.feeds), named.name, cpu_only=cpu)

    found = answer(location, question, feed)
    what = f"Test {found.test}" if found.test else f"Config {found.config_id}"
    if found.script is None:
        raise OptraceError(f"{what} has no reproducer: {found.reason}.")
    if cpu and found.test:
        raise OptraceError(f"{what} is run by pytest, and has no reference to run alone. Leave out --cpu.")
    sys.stdout.write(found.script)


@command("export sweep --op ttnn.add --failing --format python > add.py")
@click.option("--op", metavar="OP", required=True, help="Such as ttnn.add.")
@one_feed
@click.option("--failing", is_flag=True, help="Only configs whose verdict is fail.")
@format_option("json", "python", help="python is a module for the sweep framework.")
@click.option("--run", metavar="WHEN", help="A run's date, time or commit. Default: the latest that has the op.")
@click.option("--all-runs", is_flag=True, help="Take the configs of every run of the feed.")
def sweep(
    op: str, feed: str | None, failing: bool, format: str, run: str | None, all_runs: bool, location: str | None
) -> None:
    """Print an op's configs as parameters for tt-metal's sweeps."""
    from pipeline.outputs.sweep import sweep_of

    if run and all_runs:
        raise OptraceError("Give --run or --all-runs, not both.")
    found = answer(location, lambda snapshot: sweep_of(snapshot, op, failing, run, all_runs), feed)
    sys.stdout.write(found.as_python() if format == "python" else found.as_json())
    vectors, last = found.vectors, show_time(found.runs[-1])
    source = f"run {last}" if len(found.runs) == 1 else f"{len(found.runs):,} runs up to {last}"
    suites = counted(len(found.parameters), "suite")
    warn(f"{counted(len(vectors), 'vector')} in {suites}, from {source} of feed {found.feed}.", "note")
    for warning in found.warnings:
        warn(warning)
    skipped = (f"skipped {one['config_id']}: {one['reason']}" for one in found.skipped)
    warn_of_each(skipped, "see `skipped` in the output", _REASONS_SHOWN)
    if format == "python" and (invalid := [one for one in vectors if one["run"]["case"] is None]):
        warn(
            f"The module marks {counted(len(invalid), 'vector')} as invalid. "
            f"The first is {invalid[0]['config_id']}. {invalid[0]['run']['reason']}"
        )


_HELP = "Turn stored configs into input for other tools."
export = click.Group("export", [repro, sweep], help=_HELP, epilog="Example: optrace export sweep --op ttnn.add")
