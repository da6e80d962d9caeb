import pytest

from pipeline.dialects.paths import model_in_path

QWEN = "qwen_3_32b_tp_qb2_bs32_isl128"


@pytest.mark.parametrize(
    ("name", "source", "model"),
    [
        (f"ttnn-mlir-ttnn_{QWEN}_1784008145090/ttnn_{QWEN}_runcf4a_g0_1784008145090.mlir", "", QWEN),
        (f"ttnn-mlir-ttnn_{QWEN}_1784008145090/ttnn_1784008145090/ttnn.mlir", "", QWEN),
        (f"irs/ttnn_runtime_{QWEN}_run8032_g12_1784008145090.mlir.gz", "", QWEN),
        ("ttnn_mistral_24b_instruct_2501_1784013702712.mlir", "", "mistral_24b_instruct_2501"),
        ("resnet50/irs/ttnn_run1d1c_g0_1784008145090.mlir", "", "resnet50"),
        ("gpt_oss/graph_3/irs/ttnn_1784008145090.mlir", "", "gpt_oss"),
        ("resnet50/2026-07-01T0400/ttnn (1).mlir", "", "resnet50"),
        ("resnet50-5e881ec9c9/ttnn.mlir", "", "resnet50"),
        ("llama_attention_ttnn.mlir", "", "llama_attention"),
        ("ttnn.mlir", "/dumps/resnet50/2026-07-01/ttnn.mlir", "resnet50"),
        ("irs/ttnn.mlir", "/dumps/resnet50_20260701.tar.gz", "resnet50"),
        ("ttnn-mlir-86083933790/ttnn.mlir", "/downloads/tonight", None),
        ("(2)/ttnn.mlir", "https://example.com/runs/7", None),
        ("ops_perf_results_SEG_ENCODER_2024_10_04_01_36_08.csv", "", "SEG_ENCODER"),
        ("reports/bert/2025_02_16_18_11_10/ops_perf_results_2025_02_16_18_11_10.csv", "", "bert"),
        ("ops_perf_results_2025_02_16_18_11_10.csv", "", None),
        ("ttrt-artifacts/bert.ttnn/perf/ops_perf_results_minus_const_eval.csv", "", "bert"),
        ("forge-fe_ops_perf_results.csv", "", "forge-fe"),
        (f"device-perf-86083933790/fb_{QWEN}_runcf4a_g1_1784008145090.ttnn.csv", "", QWEN),
    ],
)
def test_the_model_has_nothing_that_changes_from_night_to_night(name, source, model):
    assert model_in_path(name, source) == model
