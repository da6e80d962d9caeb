"""A mistake ends in a message and status 2. Commands run in this process, so a traceback fails the test."""

import os
import subprocess
from pathlib import Path

import pytest

from pipeline.cli.main import app
from tests.made_up import call
from tests.support import OPTRACE, in_subprocess


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("ingest nowhere", "does not exist"),
        ("ingest ftp://127.0.0.1/x", "Only http and https"),
        ("ingest http://127.0.0.1:port", "URL"),
        ("ingest source-0 --date 02/03/2025", "Write the year first"),
        ("ingest source-0 --date 2025-02-30", "not a date"),
        ("ingest source-0 --date 2025-01-01 --append --replace", "not both"),
        ("ingest source-0 --date 2025-01-01 --store source-0/ttnn.add.md", "Not a directory"),
        ("ingest source-0 --dat 2025-01-01", "--date"),
        ("sql selec", "selec"),
        ("sql from(regresions)", "error"),
        ("sql from/**/regresions", "Did you mean regressions?"),
        ("sql select(nothing)from/**/runs", "nothing"),
        ("sql select(1) --format yaml", "yaml"),
        ("sql select(1) --store gs://bucket", "folder or s3"),
        ("sql select(1) --store s3://", "names no bucket"),
        ("diff --feed other", "It has: default"),
        ("diff 2025-01-01", "has one run"),
        ("drop --feed default", "--run, --before and --all"),
        ("drop --feed default --run 2025-01-02", "has no run"),
        ("status --max-age soon", "soon"),
        ("diff yesterday today", "has no run 'yesterday'"),
        ("show zz", "hexadecimal"),
        ("show 0000000000", "No config_id"),
        ("export sweep --op add", "Did you mean ttnn.add"),
        ("report --out store", "Is a directory"),
        ("views --database source-0/ttnn.add.md", "Cannot write the views"),
        ("verify --store nowhere", "no store"),
        ("rebuild --store nowhere", "no store"),
        ("rebuild --feed other", "no feed"),
    ],
)
def test_a_mistyped_command(once, ingest, optrace, arguments, message):
    once(lambda: ingest("2025-01-01", [call(1)]))
    assert message in optrace(*arguments.split(), status=2).err


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("store = ", "line 1"),
        ("stor = 'x'", "Did you mean `store`?"),
        ("[feeds.a]\npcc_treshold = 0.9", "Did you mean `pcc_threshold`?"),
        ("[feeds.a]\npcc_threshold = 99", "feeds.a.pcc_threshold"),
        ("[feeds.a]\npcc_threshold = nan", "feeds.a.pcc_threshold"),
        ("[feeds.a]\ntimezone = 'Mars/Olympus'", "not a time zone"),
        ("[feeds.a]\nsource = 'x'\ngit = 'y'", "not both"),
        ("[feeds.a]\nwebhook_env = 'http://127.0.0.1/made-up-secret'", "not its value"),
        ("[feeds.'../a']", "cannot name a feed"),
        ("feeds = 3", "feeds"),
    ],
)
def test_a_mistyped_setting(optrace, setting, message):
    Path("optrace.toml").write_text(setting + "\n")
    error = optrace("sql", "select 1", status=2).err
    assert "optrace.toml" in error
    assert message in error
    assert "made-up-secret" not in error


def test_a_closed_pipe_is_no_error():
    process = subprocess.Popen(
        [*OPTRACE, "sql", "from range(500000)", "--format", "csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read().decode().splitlines()[1:] == []
    assert process.wait() == 141


def commands(group, path=()):
    yield path
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*path, name))


COMMANDS = list(commands(app))


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_every_help_has_an_example(optrace, command):
    assert " ".join(["Example: optrace", *command]) in optrace(*command, "--help").out


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"dagster", "duckdb", "pyarrow"}),
        (["diff"], {"dagster", "pyarrow"}),
        (["sql", "from traces"], {"dagster"}),
        (
            ["ingest", "source-0", "--date", "2025-01-03"],
            {"dagster", "duckdb", "httpx", "boto3", "rich", "pandas.core", "numpy._core"},
        ),
    ],
)
def test_a_command_imports_only_what_it_needs(ingest, arguments, unwanted):
    for day in (1, 2):
        ingest(f"2025-01-0{day}", [call(1)])
    done = in_subprocess(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "click" in imported, imported & unwanted) == (0, True, set())
