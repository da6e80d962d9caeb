import re

from tests.docs.examples import blocks, commands, is_excerpt

PAGE = "docs/triage.md"


def undated(page):
    """The nights end today, and the ids of incidents and commits depend on the date."""
    return re.sub(r"\b(\d{4}-\d\d-\d\d|[0-9a-f]{10,12})\b", "", page)


def test_the_demo_ends_with_its_triage_and_the_examples_run_on_it(optrace, sql, monkeypatch):
    shown = optrace("demo").out
    assert shown.endswith(optrace("triage").out)
    assert all(text in shown for text in ("Lead: both inputs are broadcast", "coin toss", "a fix is in review"))
    for page in (PAGE, "README.md", "docs/commits.md"):
        assert is_excerpt(undated(blocks(page, "text")[0]), undated(shown)), (page, shown)
    for command in commands(PAGE):
        optrace(*command, status=1 if "--fail-on-new" in command else 0)
    # A second demo adds no second mark. Its last two nights show that as well as all ten.
    monkeypatch.setattr("pipeline.sources.samples.NIGHTS", 2)
    optrace("demo")
    assert sql("select target from marks order by target") == [("ttnn.matmul",), ("ttnn.subtract",)]
