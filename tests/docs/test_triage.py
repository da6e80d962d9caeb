import re
import shutil

from tests.docs.examples import blocks, commands, is_excerpt

PAGE = "docs/triage.md"


def undated(page):
    """The nights end today, and the ids of incidents and commits depend on the date."""
    return re.sub(r"\b(\d{4}-\d\d-\d\d|[0-9a-f]{10,12})\b", "", page)


def check_the_demos_output(shown):
    """`test_install.py` runs the demo, as a user does."""
    assert all(text in shown for text in ("Lead: both inputs are broadcast", "coin toss", "a fix is in review"))
    for page in (PAGE, "README.md", "docs/commits.md"):
        assert is_excerpt(undated(blocks(page, "text")[0]), undated(shown)), (page, shown)


def test_the_commands(sample_store, optrace, sql):
    shutil.copytree(sample_store, "store")
    for command in commands(PAGE):
        optrace(*command, status=1 if "--fail-on-new" in command else 0)
    assert sql("select target from marks") == [("ttnn.subtract",)]
