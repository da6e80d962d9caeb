"""What the page shows is what the triage and the views say."""

import json
import shlex
from pathlib import Path

import pytest

from pipeline.outputs.report import as_html, gathering
from pipeline.outputs.triage import as_json, triage_of
from pipeline.query import ask
from pipeline.store import open_store
from tests.made_up import markdown
from tests.outputs.report import nights
from tests.outputs.report.nights import date
from tests.outputs.report.pages import lists_of, part

CONFIGS = part("Configs")


def config_of(view, op, feed="nights"):
    return view(f"select min(config_id) from configs where op = '{op}' and feed = '{feed}'")[0][0]


@pytest.mark.parametrize("feed", ["nights", "models"])
def test_every_run_says_what_its_triage_says(open_report, nights_store, feed):
    def triages(snapshot):
        triages = (triage_of(snapshot, feed, run["run_at"], for_json=True) for run in snapshot.rows("from runs"))
        return [json.loads(as_json(one)) for one in triages]

    for triage in ask(open_store(nights_store), triages, feed):
        page = open_report(f"feed={feed}&run={triage['run_at']}")
        assert (page.text("h1"), page.lists()) == (triage["headline"], lists_of(triage))


def test_each_tile_leads_to_as_many_rows_as_it_counts(open_report, view):
    page, tiles = open_report(), {}
    for day in (nights.SOFTMAX_BREAKS, nights.PAGE_LOST, nights.LATEST):
        page.go(f"feed=nights&run={date(day)}")
        read = "(a) => [a.hash.slice(1), a.firstChild.textContent, a.lastChild.textContent]"
        for fragment, count, label in page.each(".tiles", "a", read):
            page.go(fragment)
            tiles[day, label] = len(page.rows(CONFIGS))
            assert tiles[day, label] == int(count)
    assert view(f"select fail, pass from runs where feed = 'nights' and date = '{date(9)}'") == [
        (tiles[9, "fail"], tiles[9, "pass"])
    ]
    assert (tiles[2, "regressed"], tiles[nights.PAGE_LOST, "lost"]) == (13, 3)


def test_each_sql_note_gives_as_many_rows_as_are_shown(open_report, view):
    ((incident,),) = view("select incident_id from incidents where op = 'ttnn.conv2d'")
    places = [f"feed=nights&section={name}" for name in ("incidents", "causes", "configs", "padding")]
    places += [f"feed=nights&section=causes&run={date(7)}", "feed=nights&op=ttnn.add", f"incident={incident}"]
    places += ["feed=nights&q=timed+out", "feed=models&section=tests&verdict=fail&target=p150", "feed=profiles"]
    read = "(note) => [note.textContent, note.closest('.under').previousSibling.tBodies[0].rows.length]"
    notes = [note for place in places for note in open_report(place).each("main", ".sql pre", read)]
    assert [len(view(query)) for query, _ in notes] == [shown for _, shown in notes]
    assert len({query.split()[1].partition("(")[0] for query, _ in notes}) == 10


def test_a_config_has_its_result_in_every_run_and_no_other_runs_error(open_report, view):
    config = view("select config_id from results where op = 'ttnn.embedding' and date = '2025-01-09'")[0][0]
    rows = open_report(f"config={config[:8]}").rows("section:not([data-part])")
    assert [row[1] for row in rows[::-1]] == [f"fail {min(pcc, 0.9899):.4f}" for pcc in nights.WAVERING]
    page = open_report(f"config={config_of(view, 'ttnn.matmul')}")
    errors = [row[2].removeprefix("regressed ") for row in page.rows("section:not([data-part])")[:4]]
    assert errors == [*map(nights.TIMEOUT.format, (9, "<n>", "<n>")), ""]
    assert page.get_attribute(f"{part('Marks')} dd a", "href") == nights.TICKET


def test_a_reproducer_is_offered_only_where_there_is_one(open_report, view, optrace, nights_store):
    offered = {}
    for op in ("ttnn.abs", "ttnn.conv2d", "ttnn.multiply"):
        config = config_of(view, op)
        lines = open_report(f"config={config}").inner_text(".commands").splitlines()
        offered[op] = [line for line in lines if "export repro" in line]
    assert [op for op, lines in offered.items() if lines] == ["ttnn.multiply"]
    assert "ttnn.multiply" in optrace(*shlex.split(offered["ttnn.multiply"][0])[1:], "--store", nights_store).out


def test_a_list_belongs_to_the_chosen_run(open_report):
    page = open_report("feed=profiles&section=configs")
    assert [row[1:4] for row in page.rows(CONFIGS)] == [["2", "90.01 µs", "180 µs"], ["1", "30.01 µs", "30.01 µs"]]
    page.go(f"feed=profiles&section=configs&run={date(1)}")
    assert page.rows(CONFIGS)[0][0].startswith("Tilize")
    page.go("feed=profiles&q=tilize")
    assert page.rows(CONFIGS) == []
    assert [row[-1] for row in page.rows(part("Configs that only earlier runs have"))] == [date(1)]


def test_filters_know_memory_and_sharding_of_inputs_and_outputs_apart(open_report):
    page = open_report()
    counts = {"q=L1": 1, "input_memory=l1": 1, "input_sharding=block_sharded&model=toy_cnn": 1, "output_memory=l1": 0}
    for chosen, count in (counts | {"input_memory=l1&model=toy_unet": 0, "output_memory=dram": 4}).items():
        page.go(f"feed=graphs&run={date(1)}&{chosen}")
        assert len(page.rows(CONFIGS)) == count, chosen
    page.go(f"feed=graphs&run={date(2)}&input_memory=l1")
    assert page.rows(CONFIGS) == []


def test_times_are_ordered_by_share_can_be_sorted_and_lead_to_that_models_calls(open_report):
    page, times = open_report(f"feed=profiles&run={date(nights.SLOWDOWN)}"), part("Where the time goes")
    assert page.rows(times) == [
        ["Matmul", "2", "180 µs", "85.7%", "+60 µs"],
        ["Softmax", "1", "30.01 µs", "14.3%", "+1 ns"],
    ]
    page.click(f"{times} th button:has-text('Share')")
    assert page.rows(times)[0][0] == "Softmax"
    page.follow(f"{times} td a")
    assert page.address.items() >= {"op": "Softmax", "model": "toy_encoder", "run": date(nights.SLOWDOWN)}.items()
    assert len(page.rows(CONFIGS)) == 1


def test_a_cause_and_a_blocked_model_lead_to_their_failures(open_report):
    page = open_report("feed=nights&section=causes")
    for title, link, count in (("Causes", "Timed out", 2), ("Blocked models", "toy_a", 15)):
        page.follow(f"{part(title)} a:has-text('{link}')")
        assert len(page.rows(CONFIGS)) == count
        page.back()


def test_the_heat_map_marks_every_incident(open_report, view):
    page = open_report("feed=nights&section=history")
    read = "(dot) => [dot.closest('svg').ariaLabel, Math.floor(parseFloat(dot.getAttribute('cx')) * 0.09) + 1]"
    dots = set(map(tuple, page.each(part("Ops"), "circle.mark", read)))
    assert dots == set(
        view("select op, day(run_at) from events where feed = 'nights' and incident_id > '' and op > ''")
    )
    assert ("ttnn.floor", nights.MATMUL_BREAKS) in dots


def test_the_grid_has_each_models_verdict_and_change_by_target_broken_ones_first(open_report):
    page = open_report(f"feed=models&run={date(nights.MODEL_BREAKS)}")
    assert page.each(part("Models"), "th") == ["Model", "n150", "p150"]
    assert page.rows(part("Models")) == [
        ["toy_vit", "pass", "fail regressed"],
        ["toy_yolo", "expected to fail", "expected to fail"],
        ["toy_alexnet", "pass", "pass"],
        ["toy_llm", "pass", "pass · 127.9/s"],
    ]
    page.go("feed=models")
    assert page.rows(part("Models"))[0] == ["toy_llm", "pass", "pass · 79.94/s slower graph changed"]


def test_a_models_page_plots_each_target_marks_its_edit_and_draws_it(open_report):
    page = open_report("feed=models")
    page.follow(f"{part('Models')} a")
    read = """(svg) => [
        svg.ariaLabel.match(/PCC|Throughput/)[0],
        ...["circle", ".edited"].map((one) => svg.querySelectorAll(one).length)
    ]"""
    assert page.each("[data-target=n150]", ".plot", read) == [["PCC", 6, 0]]
    assert page.each("[data-target=p150]", ".plot", read) == [["PCC", 6, 1], ["Throughput", 6, 1]]
    assert page.rows(part("Incidents"))[0][0].startswith("Slower")
    edit = part("Graph edits")
    drawn = [page.each(edit, f"{kind} code") for kind in (".beside", ".before", ".after")]
    assert drawn == [["ttnn.matmul", "ttnn.add"], ["ttnn.sort"], ["ttnn.topk"]]
    assert "ttnn.mlir:11" in page.text(edit)
    page.go(f"feed=graphs&run={date(2)}")
    assert [page.each(edit, f"{kind} mark") for kind in (".before", ".after")] == [
        ["l1 block_sharded"],
        ["dram interleaved"],
    ]


def test_search_finds_a_test_which_has_its_error_and_its_command(open_report):
    page = open_report("feed=models")
    page.fill("#search", "too few cores")
    assert page.linked(part("Tests"), "test") == ["made.up::test_all[toy_vit]"]
    page.follow(f"{part('Tests')} a")
    assert page.inner_text(".commands").splitlines()[0] == "pytest 'made/up.py::test_all[toy_vit]'"
    assert nights.NO_CORES in page.text("section:has(h2:text('On p150'))")


def test_an_incident_has_triages_likely_commits_and_every_run_its_own(open_report, view, optrace, nights_store):
    (news,) = json.loads(optrace("triage", "--feed", "nights", "--format", "json", "--store", nights_store).out)["news"]
    page = open_report("feed=nights")
    page.follow(f"{part('News')} h3 a")
    likely = [f"{one['commit'][:10]} {one['subject']}{n}. {one['reason']}" for n, one in enumerate(news["commits"], 1)]
    assert page.each(part("Likely commits"), "li") == likely != []
    page.go(f"feed=nights&run={date(8)}")
    commits = view(f"select commit[:10] from commits where run_at::date = '{date(8)}'")
    assert [(commit,) for commit in page.each(part("Commits"), "code")] == commits != []


def test_a_likely_commit_is_linked_and_stands_under_its_uplift(open_report, nights_feeds):
    commits = nights_feeds["nights"]["commits"]
    hashes = dict(zip(commits["title"], commits["commit"], strict=True))
    likeliest, uplift = hashes["Made up"], hashes["Bump a version"]
    pinned = {
        "uplift": [uplift if one == likeliest else None for one in commits["commit"]],
        "link": ["https://example.invalid/" if one == likeliest else "javascript:" for one in commits["commit"]],
        "repository": ["made-up/compiler"] * len(commits["commit"]),
    }
    Path("pins.html").write_text(as_html({"nights": nights_feeds["nights"] | {"commits": commits | pinned}}), "utf-8")
    page = open_report("", Path("pins.html"))
    page.follow(f"{part('News')} h3 a")
    assert page.each(part("Likely commits"), "li")[0].startswith(uplift[:10])
    links = page.each(part("Likely commits"), "a", "(a) => [a.href, a.textContent, a.matches('li li a')]")
    assert links == [[f"https://example.invalid/{likeliest}", f"compiler@{likeliest[:10]}", True]]


def test_what_a_large_store_has_no_room_for_is_said(open_report, optrace, nights_store, monkeypatch):
    for name, most in {"MOST_CONFIGS": 40, "MOST_NUMBERS": 0, "MOST_TRACES": 0}.items():
        monkeypatch.setattr(f"pipeline.outputs.report.gathering.{name}", most)
    monkeypatch.setattr(gathering, "MOST_EFFORT", 0)
    optrace("report", "--out", "small.html", "--feed", "nights", "--store", nights_store)
    page = open_report("verdict=fail", Path("small.html"))
    assert len(page.rows(CONFIGS)) == 19
    assert "room for only" in page.text(".notice")
    page.go(f"run={date(nights.MATMUL_BREAKS)}&model=toy_a")
    assert (len(page.rows(CONFIGS)), "knows no tensors" in page.text(".notice")) == (2, True)
    page.go(f"run={date(nights.SOFTMAX_BREAKS)}")
    assert (len(page.lists()["News"]), "no rules" in page.text(".notice")) == (2, True)
    page.go("op=ttnn.embedding")
    page.follow(f"{CONFIGS} a")
    results = [row[1] for row in page.rows("section:not([data-part])")]
    assert (results[0], results[4]) == ("fail 0.9899", "fail")
    page.go("feed=graphs")
    assert page.text(".notice a") == "nights"


def test_a_store_without_runs_and_a_run_without_traces_have_a_page(ingest, optrace, open_report):
    optrace("report", "--out", "new/report.html")
    assert "no runs yet" in Path("new/report.html").read_text()
    ingest("2025-01-01", {"ttnn.add.md": markdown([])}, status=None)
    optrace("report", "--out", "report.html")
    assert "nothing was measured" in open_report("", Path("report.html")).text("h1")
