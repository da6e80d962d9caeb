"""It behaves like a web page."""

import pytest

from scripts.servers import free_ports
from tests.outputs.report import nights
from tests.outputs.report.nights import MARKUP, date
from tests.outputs.report.pages import part
from tests.support import need_program

CONFIGS = part("Configs")
# The text of whatever sticks out of the screen.
CUT_OFF = """() => [...document.querySelectorAll("main :not(svg *, option)")].filter((one) => {
    const box = one.getBoundingClientRect();
    return box.width > 0 && (box.left < 0 || box.right > 360.5);
}).map((one) => `${one.tagName} ${one.textContent.slice(0, 60)}`)"""
LINKS = "(a) => a.getAttribute('href').slice(1)"


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def test_search_filters_and_run_survive_a_config_back_and_reload(open_report):
    page = open_report(f"feed=nights&run={date(2)}&section=configs")
    page.focus("[name=op]")
    page.navigate(page.select_option, "[name=op]", "ttnn.softmax")
    assert focused(page) == "op"
    page.navigate(page.select_option, "[name=verdict]", "fail")
    page.locator("#search").press_sequentially("[1")

    def state():
        return [page.input_value(field) for field in ("[name=op]", "[name=verdict]", "#search")], page.rows(CONFIGS)

    before = state()
    assert (before[0], len(before[1])) == (["ttnn.softmax", "fail", "[1"], 4)
    page.follow(f"{CONFIGS} td a")
    page.back()
    assert state() == before
    page.reload()
    page.wait_until_drawn()
    assert state() == before
    page.back()
    assert state()[0] == ["ttnn.softmax", "fail", ""]


def test_back_returns_to_the_link_in_a_list_that_is_still_unfolded(open_report):
    page = open_report("feed=nights&section=configs")
    page.click(f"{CONFIGS} .more")
    link = page.locator(f"{CONFIGS} td a").nth(50)
    signature = link.inner_text()
    page.navigate(link.click)
    assert (focused(page), page.evaluate("document.activeElement.tagName")) == (signature, "H1")
    page.back()
    assert link.evaluate("(one) => one === document.activeElement")
    assert 0 < link.bounding_box()["y"] < 720


def test_a_heat_cell_opens_by_keyboard_and_pointer_and_back_returns_to_it(open_report):
    page, cells = open_report("feed=nights&section=history", width=360), "[role=slider][aria-label='ttnn.softmax']"
    page.focus(cells)
    for key in ("Home", "ArrowRight"):
        page.keyboard.press(key)
    assert all(text in page.text("#tip") for text in (date(2), "12 fail, 12 pass; 12 regressed"))
    page.navigate(page.keyboard.press, "Enter")
    assert len(page.rows(part("Incidents of ttnn.softmax in this run"))) == 1
    page.back()
    last = page.locator("[role=slider]").last
    page.evaluate("scrollTo(0, 200)")
    last.scroll_into_view_if_needed()
    top = page.evaluate("scrollY")
    page.navigate(last.click, position={"x": 2, "y": 5})
    assert page.address["run"].startswith(date(1))
    page.back()
    assert (page.evaluate("scrollY"), focused(page)) == (top, last.get_attribute("aria-label"))
    assert top > 0


def test_the_feed_picker_keeps_the_focus_and_the_skip_link_passes_the_header(open_report):
    page = open_report("feed=nights")
    page.focus("#feed")
    page.navigate(page.select_option, "#feed", "models")
    assert (focused(page), page.address) == ("Feed", {"feed": "models"})
    for key in ("Shift+Tab", "Enter"):
        page.keyboard.press(key)
    assert (focused(page), page.address) == (page.text("h1"), {"feed": "models"})


def test_what_a_link_names_and_the_report_lacks_is_said_to_be_unknown(open_report):
    for name in ("feed", "run", "op", "config", "test", "incident", "model"):
        assert open_report(f"{name}=constructor").text("h1").startswith(f"Unknown {name}:")


def test_links_lead_to_a_section_a_commits_run_or_another_feeds_op(open_report, view):
    sections = {"run": "Needs a person", "incidents": "Incidents", "history": "History", "configs": "Configs"}
    sections |= {"causes": "Failures", "suspects": "Suspects", "flaky": "Flaky", "padding": "Memory"}
    for section, heading in sections.items():
        assert focused(open_report(f"feed=nights&section={section}")).startswith(heading)
    ((commit,),) = view(f"select commit from runs where feed = 'nights' and date = '{date(2)}'")
    assert date(2) in open_report(f"run={commit[:7]}").text(".pager")
    page = open_report("op=Matmul")
    assert (page.input_value("#feed"), len(page.rows(CONFIGS))) == ("profiles", 1)


def test_search_finds_shapes_models_errors_and_commits(open_report, view):
    page = open_report("feed=nights")
    for search, count in {"add [3, 3]": 1, "TOY_P": 13, "timed out": 2, "6656 B": 1}.items():
        page.fill("#search", search)
        assert len(page.rows(CONFIGS)) == count
    ((commit,),) = view("select commit from commits where subject = 'Bump a version'")
    for search in ("bump version", commit[:7], commit):
        page.fill("#search", search)
        assert page.rows(part("Commits")) == [[f"{commit[:10]} Bump a version", "2025-01-09 01:00:00"]]


def test_on_a_phone_no_link_is_dead_nothing_is_cut_off_and_text_stays_text(open_report):
    page = open_report(width=360)
    waiting = [f"feed={feed}" for feed in ("nights", "graphs", "profiles", "models", "older")]
    waiting += [f"feed=graphs&run={date(2)}", "feed=nights&q=onerror"]
    seen, with_markup = set(), 0
    while waiting:
        fragment = waiting.pop(0)
        # One page of each kind and feed.
        pairs = (pair.partition("=") for pair in fragment.split("&"))
        if (kind := frozenset((key, key in ("feed", "section") and value) for key, _, value in pairs)) in seen:
            continue
        seen.add(kind)
        page.go(fragment)
        waiting += [link for link in page.each("body", "a[href^='#feed']", LINKS) if "&run=" not in link]
        text = page.evaluate("document.querySelector('main').textContent")
        assert (text.startswith("Unknown"), page.evaluate(CUT_OFF)) == (False, []), fragment
        with_markup += MARKUP[:20] in text
    assert (len(seen) > 40, with_markup >= 6) == (True, True)
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    page.go("feed=nights&section=configs")
    page.evaluate("scrollTo(0, 500)")
    assert all(0 <= page.locator(one).bounding_box()["y"] < 100 for one in ("#feed", "nav"))


def test_without_javascript_it_still_has_each_feeds_headline(browser, nights_report):
    page = browser.new_page(java_script_enabled=False)
    page.goto(nights_report.as_uri())
    assert "Needs a person: 1 new incident of 13 configs." in page.inner_text("main")
    page.close()


@pytest.mark.slow
def test_it_works_in_firefox_too(nights_report, tmp_path):
    """Playwright needs a build of its own, so Mozilla's driver runs this one."""
    from marionette_driver.marionette import Marionette

    options = {
        "headless": True,
        "port": free_ports(1)[0],
        "workspace": str(tmp_path),
        "gecko_log": str(tmp_path / "log"),
    }
    # Nothing but the file is wanted, so Firefox's own services get no connection.
    prefs = {"network.dns.disabled": True, "toolkit.telemetry.enabled": False}
    firefox = Marionette("127.0.0.1", bin=need_program("firefox-esr"), prefs=prefs, **options)
    try:
        firefox.start_session()
        firefox.timeout.implicit = 30
        firefox.navigate(f"{nights_report.as_uri()}#feed=models&run={date(nights.MODEL_BREAKS)}")
        row = firefox.find_element("css selector", f"{part('Models')} tbody tr")
        assert row.text.split() == ["toy_vit", "pass", "fail", "regressed"]
        row.find_element("css selector", "a").click()
        assert nights.NO_CORES in firefox.find_element("css selector", "[data-target=p150]").text
        firefox.go_back()
        firefox.find_element("css selector", ".tiles")
        assert firefox.get_active_element().text == "toy_vit"
    finally:
        firefox.cleanup()
