def test_the_examples(sample_nights, run_examples):
    assert [result.status for result in run_examples("docs/compare.md")] == [0, 1, 0, 0, 0, 0]
