import pytest

from pipeline.outputs.commits import ranked
from tests.made_up import call, pages_of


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
    assert ranked([{"commit": "0", "subject": subject}], op)[0].names_op == names_op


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
    assert [commit["subject"] for commit in incident["commits"]] == [history[n][0] for n in (2, 1, 3, 4, 5)]
    for command in (["triage"], ["show", incident["incident_id"]]):
        assert "Rewrite ttnn.exp (names the op)" in optrace(*command).out
