"""One store, one report of it and one browser, which the tests of this folder only read."""

import pytest

import pipeline
from pipeline.outputs.report import as_html
from pipeline.outputs.report.gathering import gather
from pipeline.query import ask
from pipeline.store import open_store
from tests.outputs.report import nights
from tests.outputs.report.pages import ReportPage
from tests.support import chromium, need_program


@pytest.fixture(scope="session")
def nights_store(tmp_path_factory):
    need_program("git")
    return nights.make_store(tmp_path_factory.mktemp("nights"))


@pytest.fixture(scope="session")
def nights_feeds(nights_store):
    return ask(open_store(nights_store), gather)


@pytest.fixture(scope="session")
def nights_report(nights_store, nights_feeds):
    path = nights_store.with_name("report.html")
    path.write_text(as_html(nights_feeds), "utf-8")
    return path


@pytest.fixture(scope="package")
def view(nights_store):
    with pipeline.connect(nights_store) as connection:
        yield lambda query: connection.execute(query).fetchall()


@pytest.fixture(scope="package")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="package")
def tab(browser):
    """A new tab costs more than most tests."""
    return ReportPage(browser.new_page())


@pytest.fixture
def open_report(tab, request):
    """The test fails if the page logs an error, or asks for anything but its own file."""

    def opened(fragment="", path=None, width=1280):
        tab.open(path or request.getfixturevalue("nights_report"), fragment, width)
        return tab

    yield opened
    assert tab.take_problems() == []
