"""The workflows of docs/ci.md: actionlint accepts them, and their shell steps work against an S3 server."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.docs.examples import blocks
from tests.made_up import call, pages_of, write
from tests.support import CHECKOUT, need_program

TEXT, PULL_REQUEST_TEXT = blocks("docs/ci.md", "yaml")
WORKFLOW = yaml.safe_load(TEXT)
(JOB,) = WORKFLOW["jobs"].values()
STEPS = {step.get("name", step.get("uses")): step for step in JOB["steps"]}


def run_script(script, **variables):
    """As a runner does. What the test's own environment sets, such as the store, wins over the workflow's."""
    written = dict(line.split("=", 1) for line in Path("github-env").read_text().splitlines())
    environment = WORKFLOW["env"] | os.environ | written | variables
    environment |= {"GITHUB_ENV": "github-env", "GITHUB_STEP_SUMMARY": "summary.md", "GITHUB_SHA": "0123abcd"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    return subprocess.run(["bash", "-e", "-c", script], env=environment, capture_output=True, text=True)


def night(pages):
    """Runs the steps from the ingest on, until one fails. Returns its name, the log, the summary and the artifacts."""
    shutil.rmtree("results", ignore_errors=True)
    Path("report.html").unlink(missing_ok=True)
    write(".", {"github-env": "", "summary.md": ""} | {f"results/{name}": page for name, page in pages.items()})
    failed, log, artifacts = None, "", []
    for name in list(STEPS)[list(STEPS).index("Store the results") :]:
        if "run" not in STEPS[name]:
            artifacts.append(Path(STEPS[name]["with"]["path"]).read_text())
            continue
        done = run_script(STEPS[name]["run"])
        log += done.stdout + done.stderr
        if done.returncode:
            failed = name
            break
    return failed, log, Path("summary.md").read_text(), artifacts


@pytest.mark.parametrize("text", [TEXT, PULL_REQUEST_TEXT], ids=["nights", "pull requests"])
def test_actionlint_accepts_the_workflow(text):
    need_program("shellcheck")
    done = subprocess.run([need_program("actionlint"), "-"], input=text, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.slow
def test_the_install_step_finds_the_package():
    Path("github-env").touch()
    done = run_script(STEPS["Install optrace"]["run"] + " --dry-run --no-deps", OPTRACE_PACKAGE=CHECKOUT.as_uri())
    assert "Would install optrace" in done.stdout, done


def test_a_first_night_a_partial_one_with_news_and_one_with_no_results(s3, sql):
    failed, log, summary, (first_report,) = night(pages_of([call(1), call(2)]))
    assert (failed, "baseline" in summary, "nightly" in first_report) == (None, True, True), log

    failed, log, summary, (report,) = night(pages_of([call(1, 0.5), call(2), call(3, "no number")]))
    assert (failed, "::warning::" in log) == ("Fail on news", True), log
    assert ("ttnn.add" in summary, "partial" in summary, report != first_report) == (True, True, True)

    failed, _, summary, artifacts = night({})
    assert (failed, summary, artifacts) == ("Store the results", "", [])
    assert sql("select commit, status from runs order by run_at") == [("0123abcd", "stored"), ("0123abcd", "partial")]


def test_a_pull_request_gets_a_comment_and_fails_if_it_is_worse(s3, ingest, repository, monkeypatch):
    """The base is a commit after the last night. A stand-in for `gh` prints the comment."""
    tested, base = (repository.commit("2025-01-01T00:00:00Z", {"code": text}) for text in "ab")
    ingest("2025-01-01", [call(1), call(2)], "--feed", "nightly", "--commit", tested)
    monkeypatch.chdir(repository.folder)
    script = 'gh() { cat "$5"; }\n' + yaml.safe_load(PULL_REQUEST_TEXT)["jobs"]["check"]["steps"][-1]["run"]
    Path("github-env").touch()
    for traces, status, comment in [([], 2, "not be checked"), ([call(1)], 0, "nothing"), ([call(1, 0.5)], 1, "worse")]:
        write("results", pages_of(traces))
        done = run_script(script, BASE=base, PULL="1")
        assert (done.returncode, comment in done.stdout) == (status, True), done
