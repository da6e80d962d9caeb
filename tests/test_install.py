"""Installed outside the checkout. The dependencies are borrowed from this environment, to spare their download."""

import site
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.docs.test_triage import check_the_demos_output
from tests.made_up import call, pages_of, write
from tests.support import CHECKOUT, need


def run(*command):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done
    return done.stdout


@pytest.fixture(scope="module")
def working():
    """The contents of the wheels that were found to work."""
    return []


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_optrace_works(origin, tmp_path, working, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if origin == "git":
        need((CHECKOUT / ".git").exists(), "a git checkout")
    run(*pip, "wheel", "--no-deps", CHECKOUT if origin == "wheel" else f"git+{CHECKOUT.as_uri()}")
    (wheel,) = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        content = {name: archive.read(name) for name in archive.namelist()}
    assert {name.split("/")[0] for name in content if ".dist-info" not in name} == {"assets", "pipeline"}
    assert "pipeline/py.typed" in content
    # The two are the same, unless git lacks a file or a change.
    if content not in working:
        check_that_it_works(wheel, tmp_path)
        working.append(content)


def check_that_it_works(wheel, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", "environment")
    (packages,) = tmp_path.glob("environment/lib/*/site-packages")
    run(sys.executable, "-m", "pip", "--python", "environment/bin/python", "install", "--quiet", "--no-deps", wheel)
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    assert str(packages) in run("environment/bin/python", "-c", "import assets, pipeline; print(pipeline.__file__)")

    optrace = "environment/bin/optrace"
    shown = run(optrace, "demo")
    check_the_demos_output(shown)
    assert shown.endswith(run(optrace, "triage"))
    # A second demo adds no second mark. Its last two nights show that as well as all ten.
    (packages / "shorter.pth").write_text("import pipeline.sources.samples.nights; pipeline.sources.samples.NIGHTS = 2")
    run(optrace, "demo")
    assert run(optrace, "sql", "select target from marks", "--format", "csv") == "target\nttnn.matmul\n"
    assert "1 trace" in run(optrace, "ingest", write("2025-01-01", pages_of([call(1)])))
    assert "bfloat16" in run(optrace, "export", "sweep", "--op", "ttnn.add")
    assert "<script" in Path("store/reports/demo.html").read_text()
