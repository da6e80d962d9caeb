import csv
import gzip
import json
import shlex

import pytest

from pipeline.outputs.commits import commits_before, ranked
from pipeline.store.records import Commit
from tests.made_up import call, pages_of


def row(subject, paths=None, **more):
    return Commit(subject, subject, paths=paths)._asdict() | more


def incident(**own):
    return {"op": None, "ops": [], "error": None, "tests": [], "models": []} | own


def order(commits, **own):
    return [one["commit"] for one in ranked(commits, incident(**own))]


@pytest.mark.parametrize(
    ("op", "subject", "names_op"),
    [
        ("aten.sub.Tensor", "Lower `aten.{mul,sub}.Tensor` directly (#12)", True),
        ("aten.sub.Tensor", "Use ttnn.subtract for scalars", True),
        ("aten.sub.Tensor", "Fuse two subs", True),
        ("aten.sub.Tensor", "Bump the submodule, lower rsub and disable the sub-device", False),
        ("aten.add.Tensor", "Add a test, and add a note", False),
        ("aten.add.Tensor", "#7: Add a test", False),
        ("aten.add.Tensor", "Add a fallback for add", True),
        ("aten.add.Tensor", "Lower aten.add to ttnn.add", True),
        ("aten.add.Tensor", "Add op: allow scalars", True),
        ("aten.log.default", "Lower aten._log_softmax and tidy the logging", False),
        ("aten._log_softmax.default", "Lower aten._log_softmax", True),
        ("aten.native_layer_norm.default", "Shard LayerNorm", True),
        ("aten.convolution.default", "Move conv2d to the device", True),
        ("aten.t.default", "Don't cache the weights", False),
        ("Matmul", "Tune matmuls", True),
    ],
)
def test_a_subject_names_an_op_in_whole_words(op, subject, names_op):
    assert (ranked([row(subject)], incident(op=op))[0]["reason"] == f"names {op}") == names_op


@pytest.mark.parametrize("knows_paths", [True, False])
def test_an_op_within_a_longer_name_is_found(knows_paths):
    """The first subject is a real one of pytorch2.0_ttnn. The others, and all paths, are made up."""
    wanted = "remove aten_log_default_blocklist"
    others = ["Lower aten._log_softmax.default", "Change the default log_level", "remove aten_exp_default_blocklist"]
    commits = [row(one, [f"lower/{number}.py" for number in range(12)] if knows_paths else None) for one in others]
    commits.append(row(wanted, ["lower/guard.py"] if knows_paths else None))
    assert order(commits, op="aten.log.default")[0] == wanted


@pytest.mark.parametrize(
    ("own", "first"),
    [
        ({}, "Rework the scheduler"),
        ({"op": "ttnn.softmax"}, "Speed up softmax"),
        ({"op": "ttnn.gelu"}, "Tidy a kernel"),
        ({"error": "TT_FATAL @ /build/src/alloc/bank.cpp:12: no"}, "Align addresses"),
        ({"error": "circular buffers clash"}, "Share circular buffers"),
        ({"tests": ["tests.test_models::test_all[whisper-decoder]"]}, "Trace Whisper's decoder"),
        ({"edits": [{"ops_before": ["ttnn.cos", "ttnn.topk"], "ops_after": ["ttnn.topk"]}]}, "Prefer topk"),
        ({"tests": ["tests.a.test_b::test_c"]}, "Loosen a limit"),
        ({"tests": ["tests.test_scheduler::test_all[gelu/pytorch-base]"]}, "Tidy a kernel"),
        ({"models": ["whisper_decoder"]}, "Trace Whisper's decoder"),
        ({"edits": [{"ops_before": ["ttnn.sort"], "ops_after": ["ttnn.topk"]}]}, "Prefer topk"),
    ],
)
def test_each_clue_lifts_its_commit_above_a_larger_one(own, first):
    subjects = ["Speed up softmax", "Share circular buffers", "Trace Whisper's decoder", "Prefer topk"]
    commits = [row(subject, ["src/main.cpp"]) for subject in subjects]
    commits += [row("Tidy a kernel", ["src/gelu/kernel.cpp"]), row("Align addresses", ["src/alloc/bank.cpp"])]
    commits.append(row("Loosen a limit", ["tests/a/test_b.py"]))
    assert order([*commits, row("Rework the scheduler", ["src/main.cpp", "src/main.h"])], **own)[0] == first


def test_docs_and_workflows_come_after_code_whatever_they_say():
    commits = [
        row("Document ttnn.exp", ["docs/exp.html", "README.md"]),
        row("Run exp nightly", [".github/workflows/exp.yml"]),
        row("Rename a test", ["tests/test_a.py"]),
        row("Fix a typo", ["src/a.cpp"]),
    ]
    assert order(commits, op="ttnn.exp")[:2] == ["Fix a typo", "Rename a test"]


def test_an_uplift_that_only_moves_a_pin_comes_after_what_it_brought_in():
    brought = [row(f"Pass {number}", ["lib/a.cpp"], repository="mlir", uplift="Uplift") for number in range(20)]
    assert order([*brought, row("Uplift", ["third_party/CMakeLists.txt"], repository="xla")])[-1] == "Uplift"


def test_a_bisect_line_runs_forwards_and_is_quoted():
    def bisect(*commits):
        found = commits_before(incident(run_at=1, run_at_before=None), [one | {"run_at": 1} for one in commits])
        return [shlex.split(one["bisect"])[3:] for one in found["ranges"]]

    came = row("a", commit_before="old $(one)", commit_after="new")
    went = row("a", commit_before="new", commit_after="old", is_removed=True)
    assert bisect(came) == [["new", "old $(one)"]]
    assert bisect(went) == [["--term-old=broken", "--term-new=fixed", "new", "old"]]
    assert bisect(came, went) == bisect(came | {"commit_after": "--exec"}) == []


def test_real_culprits_are_mostly_among_the_first_three(corpus):
    """The symptoms and labels are model-labelled, and the method was chosen with them in view."""
    with gzip.open(corpus / "culprits/commits.jsonl.gz") as lines:
        known = {
            one["commit"][:12]: row(one["subject"], list(one["changed_lines"]), commit=one["commit"])
            for one in map(json.loads, lines)
        }
    places = []
    for case in csv.DictReader((corpus / "culprits/cases.csv").read_text().splitlines()):
        ops = case["op"].split()
        own = {"op": ops[0] if ops else None, "ops": ops, "error": case["error"], "tests": case["tests"].split()}
        places.append(order([known[one] for one in case["candidates"].split()], **own).index(case["culprit"]) + 1)
    print(f"first: {places.count(1)}, in the first three: {sum(place <= 3 for place in places)}, of {len(places)}")
    assert sum(place <= 3 for place in places) >= 23


def test_an_incident_lists_the_commits_since_it_last_passed_and_first_those_that_name_it(repository, optrace, triage):
    history = [
        ("Publish", 1.0),
        ("Tidy up", None),
        ("Rewrite ttnn.exp", None),
        ("Publish without a PCC", "nan"),
        ("Bump a version", None),
        ("Publish again", 0.5),
    ]
    for hour, (subject, pcc) in enumerate(history):
        when = f"2025-01-01T0{hour}:00:00Z"
        repository.commit(when, pages_of([call(1), call(1, pcc, "ttnn.exp")]) if pcc else {})
        repository.git("commit", "--amend", "--allow-empty", "--message", subject, when=when)
    optrace("backfill", repository.folder)
    (incident,) = triage()["news"]
    subjects = [commit["subject"] for commit in incident["commits"]]
    assert (subjects[0], set(subjects)) == ("Rewrite ttnn.exp", {subject for subject, _ in history[1:]})
    for command in (["triage"], ["show", incident["incident_id"]]):
        assert "names ttnn.exp" in optrace(*command).out
