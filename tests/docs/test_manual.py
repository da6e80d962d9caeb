"""What holds for all pages. Each page's examples are run by the test that is named after it."""

import re
import subprocess

import pytest

from pipeline.core import limits
from scripts.reference import reference
from tests.cli.test_errors import COMMANDS
from tests.support import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md")), CHECKOUT / "CHANGELOG.md"]
TEXT = "\n".join(page.read_text() for page in PAGES)
# How the row of each limit begins.
LIMIT_ROWS = {
    "PAGE_BYTES": "a page, decompressed",
    "LINE_CHARS": "a line, or a row of HTML",
    "MLIR_LINE_CHARS": "a line of MLIR",
    "XML_TAG_CHARS": "an XML tag",
    "JSON_VALUE_CHARS": "one JSON value",
    "NESTING": "nesting in JSON",
    "COLUMNS": "columns in a table",
    "PROFILE_COLUMNS": "columns of a profile",
    "REJECTS_PER_PAGE": "rejects in a page",
    "TESTS_PER_PAGE": "cases in a test report",
    "MEASUREMENTS_PER_REPORT": "measurements in a benchmark report",
    "OPS_PER_PAGE": "different ops in a page",
    "OPS_PER_SHARD": "different ops in a shard",
    "OP_NAME_BYTES": "an op's name",
    "ARCHIVE_BYTES": "an archive, expanded",
    "FILES_PER_SOURCE": "files in a folder or an archive",
    "PAGES_PER_SITE": "pages of a site",
}
UNITS = {"": 1, "bytes": 1, "MiB": 2**20, "GiB": 2**30}


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_has_a_test_for_its_examples_and_links_that_lead_somewhere(page):
    text = page.read_text()
    if re.search(r"(?m)^optrace |^```(sql|python)", text):
        assert (CHECKOUT / "tests/docs" / f"test_{page.stem.lower()}.py").exists()
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), (path, anchor)
    for name in re.findall(r"`(?:pytest )?(?:tests/)?((?:\w+/)*test_\w+\.py)`", text):
        assert (CHECKOUT / "tests" / name).exists(), name


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(CHECKOUT)})" not in readme] == []


def test_every_command_is_listed():
    listed = re.findall(r"`optrace ([a-z ]+)`", (CHECKOUT / "docs/commands.md").read_text())
    assert set(listed) == {" ".join(command) for command in COMMANDS} - {"", "export"}


@pytest.mark.parametrize("target", sorted(set(re.findall(r"(?m)(?:`|^)make (\w+)(?:`|$|  | [A-Z])", TEXT))))
def test_a_make_target_exists(target):
    subprocess.run(["make", "--dry-run", "-C", CHECKOUT, target], capture_output=True, check=True)


@pytest.mark.parametrize("name", [name for name in vars(limits) if name.isupper() and name != "MIB"])
def test_the_stated_limits_are_the_real_ones(name):
    ((number, unit),) = re.findall(rf"(?m)^\| {re.escape(LIMIT_ROWS[name])}[^|]*\| ([\d,]+) ?(\w*) \|$", TEXT)
    assert int(number.replace(",", "")) * UNITS[unit] == getattr(limits, name)


def test_the_reference_is_current():
    assert (CHECKOUT / "docs/reference.md").read_text() == reference(), "run `make docs`"
