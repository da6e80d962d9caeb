import shutil
from pathlib import Path

from tests.docs.examples import blocks
from tests.made_up import call

PAGE = "docs/sql.md"


def test_the_examples(sample_nights, ingest, run_examples, capsys):
    shared = Path("store").resolve()
    Path("store").unlink()
    shutil.copytree(shared, "store")
    ingest("2026-03-10", [call(1)], "--feed", "tt-torch")
    run_examples(PAGE)
    one_chip, xfails, losses, flakiest = run_examples.rows[2:6]
    assert one_chip == [("toy_encoder", "p150")]
    assert xfails == [("tests.test_models::test_model[toy_unet]", "n150")]
    assert [(*loss[1:3], round(loss[-1])) for loss in losses] == [("toy_decoder", "n150", 12)]
    assert flakiest == [("tests.test_models::test_model[toy_cnn]", "p150", 4, True)]
    (program,) = blocks(PAGE, "python")
    exec(program, {})
    assert "ttnn.softmax" in capsys.readouterr().out
