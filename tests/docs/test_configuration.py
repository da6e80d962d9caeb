"""docs/configuration.md and docs/deployment.md describe the settings and the definitions that exist."""

import re
from pathlib import Path

import dagster as dg

from assets.definitions import build_definitions
from pipeline.core.settings import Executor, Feed, Settings, load_settings, read_settings
from tests.docs.examples import blocks
from tests.support import CHECKOUT


def first_cells(page):
    """The names with which the rows of its tables and the items of its lists begin."""
    starts = re.findall(r"(?m)^[|-] ((?:`[\w/]+`,? )+)", (CHECKOUT / page).read_text())
    return set(re.findall(r"[\w/]+", " ".join(starts)))


def test_every_setting_has_a_row():
    keys = {key for table in (Settings, Feed, Executor) for key in table.__struct_fields__}
    assert {cell for cell in first_cells("docs/configuration.md") if cell.islower()} == keys


def test_the_example_loads_and_each_of_its_definitions_has_a_row():
    Path("optrace.toml").write_text(blocks("docs/configuration.md", "toml")[0] + blocks("README.md", "toml")[0])
    definitions = build_definitions(load_settings())
    dg.Definitions.validate_loadable(definitions)
    graph = definitions.resolve_asset_graph()
    names = [one.name for one in (*definitions.sensors, *definitions.schedules, *graph.asset_check_keys)]
    names += [key.to_user_string() for key in graph.get_all_asset_keys()]
    general = {re.sub("^(xla|blackhole|aten)(?=[_/])", "NAME", name) for name in names}
    assert general == first_cells("docs/deployment.md")


def test_every_variable_has_a_row():
    source = "".join(file.read_text() for file in (CHECKOUT / "pipeline").rglob("*.py"))
    described = (CHECKOUT / "docs/configuration.md").read_text().partition("## The environment")[2]
    assert set(re.findall(r"OPTRACE_\w+", source)) == set(re.findall(r"OPTRACE_\w+", described))


def test_the_settings_on_every_page_are_valid():
    pages = [CHECKOUT / "README.md", *(CHECKOUT / "docs").glob("*.md")]
    examples = [block for page in pages for block in blocks(page, "toml")]
    assert examples
    for example in examples:
        Path("example.toml").write_text(example)
        assert read_settings(Path("example.toml")) != Settings()
