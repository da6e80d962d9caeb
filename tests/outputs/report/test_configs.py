"""A config's page."""

import re
import shlex

from tests.made_up import as_json, call
from tests.outputs.report import nights


def test_it_has_the_verdict_and_pcc_of_every_run_as_show_has(open_report, optrace, nights_store, view):
    page = open_report()
    configs = view("""
        select config_id from configs where feed = 'nights' and op in ('ttnn.embedding', 'ttnn.add', 'ttnn.log')
        union all select min(config_id) from configs where feed = 'nights' and op in ('ttnn.neg', 'ttnn.matmul')
        group by op""")
    assert len(configs) == 8
    for (config,) in configs:
        shown = optrace("show", config, "--feed", "nights", "--store", nights_store).out
        runs = re.findall(r"(?m)^\s*(2025-\S+ \S+) +(\w{10}) +\S (page missing|\w+) *(-?\d\.\d{4})?", shown)
        assert len(runs) == len(nights.DAYS)
        page.go(f"config={config}")
        expected = [[f"{time} {commit}", verdict, pcc] for time, commit, verdict, pcc in reversed(runs)]
        assert [row[:3] for row in page.rows("#config")] == expected


def test_its_plot_has_a_point_for_each_run(open_report, view):
    ((config,),) = view("select config_id from results where worst_pcc = -0.0101")
    page = open_report(f"config={config[:8]}")
    assert 0 <= page.locator("#config").bounding_box()["y"] < 100
    heights = page.locator("#config .plot circle").evaluate_all("(dots) => dots.map((dot) => -dot.cy.baseVal.value)")
    assert sorted(range(9), key=heights.__getitem__) == sorted(range(9), key=nights.WAVERING.__getitem__)
    assert "its PCC was 0.9899, below the 0.99 that passes" in page.text("#config .facts")


def test_a_flip_is_laid_to_the_commits_between_its_runs(open_report, view):
    flips = view("""
        select config_id, 'regressed', commit_before, commit_after, run_at from regressions where op = 'ttnn.add'
        union all select config_id, 'fixed', commit_before, commit_after, run_at from fixes where op = 'ttnn.add'
        order by run_at desc""")
    notes = [row[3] for row in open_report(f"config={flips[0][0]}").rows("#config") if row[3]]
    assert notes == [f"{flip} {before[:10]}..{after[:10]}" for _, flip, before, after, _ in flips]
    assert len(notes) == 4


def test_it_says_why_the_config_fails_in_which_models_and_what_to_run(open_report, optrace, nights_store):
    page = open_report()
    regressed = [("Out of Memory" in name, change) for name, change, _ in page.rows("[data-part=Regressed]")]
    assert regressed == [(True, "PCC 1.0000 → error")] * 13
    page.follow("[data-part=Regressed] a")
    config = page.address["config"]
    assert "Out of Memory: cannot allocate" in page.text("#config .failure")
    assert page.linked("#config .failure", "model") == nights.MODELS
    repro, mark, show = (shlex.split(line)[1:] for line in page.inner_text("#config .commands").splitlines())
    assert (repro[:3], mark[:2]) == (["export", "repro", config], ["mark", config])
    assert config in optrace(*show, "--store", nights_store).out


def test_no_run_is_given_the_numbers_of_another_runs_error(open_report, view):
    ((config,),) = view("select min(config_id) from configs where feed = 'nights' and op = 'ttnn.matmul'")
    notes = [row[3] for row in open_report(f"config={config}").rows("#config")[:3]]
    assert [note[note.index("Timed") :] for note in notes] == [nights.TIMEOUT.format(day) for day in (9, "<n>", 7)]


def test_an_error_is_summed_up_by_its_message_and_not_by_its_stack(open_report, ingest, optrace, tmp_path):
    error = "TT_THROW @ /made/up.cpp:7\nOut of memory\nbacktrace:\n --- main()"
    ingest("2025-01-01", {"ttnn.add.json": as_json([call(1, "N/A", compile_error=error)])})
    optrace("report", "--out", tmp_path / "report.html")
    assert open_report(path=tmp_path / "report.html").text("#list div.id") == "Out of memory"
