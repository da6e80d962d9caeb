import re

from tests.docs.examples import blocks, commands

PAGE = "docs/triage.md"


def undated(page):
    """The nights end today, and an incident's id depends on its date."""
    return re.sub(r"\b(\d{4}-\d\d-\d\d|[0-9a-f]{12})\b", "", page)


def test_the_demo_ends_with_its_triage_and_the_examples_run_on_it(optrace, sql, monkeypatch):
    shown = optrace("demo").out
    assert shown.endswith(optrace("triage").out)
    assert all(text in shown for text in ("Lead: both inputs are broadcast", "coin toss", "a fix is in review"))
    assert undated(shown).endswith(undated(*blocks(PAGE, "text")))
    assert "toy_encoder on p150: 1 test regressed" in shown
    for command in commands(PAGE):
        optrace(*command, status=1 if "--fail-on-new" in command else 0)
    for query in blocks(PAGE, "sql"):
        assert sql(query)
    # A second demo adds no second mark. Its last two nights show that as well as all ten.
    monkeypatch.setattr("pipeline.sources.samples.NIGHTS", 2)
    optrace("demo")
    assert sql("select target from marks order by target") == [("ttnn.matmul",), ("ttnn.subtract",)]
