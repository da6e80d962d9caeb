import re
from pathlib import Path

from tests.support import CHECKOUT

PAGE = "docs/report.md"
FOLLOW = "(link) => new Promise((done) => { onhashchange = () => done(); location.hash = link })"


def test_the_examples_run_and_the_links_to_the_demo_lead_somewhere(sample_nights, run_examples, browser):
    run_examples(PAGE)
    links = re.findall(r"`(#(?:feed=demo|config).*?)`", (CHECKOUT / PAGE).read_text())
    assert len(links) == 6
    page = browser.new_page()
    page.goto(Path("demo.html").absolute().as_uri())
    page.wait_for_selector("#summary", state="detached")
    for link in links:
        page.evaluate(FOLLOW, link)
        assert "Unknown" not in page.inner_text("main")
        assert page.locator("main section").count()
