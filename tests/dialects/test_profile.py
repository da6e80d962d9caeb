import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import OptraceError
from tests.made_up_ci import kernel, profile, profiled
from tests.support import sized

RELU = "UnaryWithParam(op_type=UnaryOpType::RELU,param={})"
WINDOW = "SlidingWindowConfig(batch_size=1, input_hw=(8,8), window_hw=(3,3), stride_hw=(2,2), {}, num_cores_nhw=64)"
KERNELS = [kernel(ns=11035, attributes={"transpose_a": "true", "dim": "3"}), kernel("Softmax", ns="")]
CLEAN = profile(*KERNELS)


@pytest.fixture
def kernels(read):
    return lambda *made, rejects=None, **form: read(profile(*made, **form), "ops_perf_results_bert.csv", rejects)


def test_a_row_with_all_its_columns(kernels):
    given = profiled("32[19]", "768[768]", dtype="BFLOAT8_B", memory="DEV_1_L1_HEIGHT_SHARDED")
    attributes = {"dims": "SmallVector([0, 1, 3, 2])", "mode": "Mode::FAST", "scale": "std::nullopt"}
    (row,) = kernels(
        kernel("warm", kind="signpost", inputs=[], outputs=[]),
        kernel("Unknown", kind="unknown"),
        kernel("PermuteDeviceOperation", 11035, [given], attributes=attributes, device=3),
        is_new=True,
    )
    assert row["signature"] == "Permute(bfp_bf8[1,1,19,768]; dims=[0,1,3,2], mode=fast) -> bf16[1,1,64,128]"
    assert (row["dialect"], row["line"], row["verdict"], row["kernel_ns"]) == ("profile", 4, "unknown", 11035)
    assert row["models"] == ["bert"]
    assert dict(row["attributes"])["dims"]["ints"] == [0, 1, 3, 2]
    fields = ("layout", "memory_space", "memory_layout", "memory_rows", "memory_columns")
    assert [row["inputs"][0][name] for name in fields] == ["tile", "l1", "height_sharded", 1, 24]
    assert dict(row["extra"]) == {
        "OP CODE": "PermuteDeviceOperation",
        "DEVICE ID": "3",
        "PM IDEAL [ns]": "1",
        "signpost": "warm",
    }


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (kernel("Matmul"), kernel("MatmulDeviceOperation")),
        (kernel("UpsampleOperation"), kernel("ttnn::prim::UpsampleDeviceOperation")),
        (kernel("BinaryDeviceOperation"), kernel("BinaryNgDeviceOperation")),
        (kernel(inputs=[profiled(19, 64)]), kernel(inputs=[profiled("32[19]", 64, memory="DEV_5_DRAM_INTERLEAVED")])),
        (kernel(attributes={"dim_": "3"}), kernel(attributes={"dim": "3", "added": "std::nullopt", "flag": "false"})),
        (kernel(), kernel() | {"ATTRIBUTES": "None"}),
        (kernel(attributes={"seed": "1", "a b": "{1, 2}"}), kernel(attributes={"seed": "2", "a b": [1, 2]})),
        (kernel(attributes={"memory_used": "1", "semaphore": "0x7f"}), kernel(attributes={"memory_used": "2"})),
        (
            kernel(attributes={"program_config": "Config(grid=(x=8,y=8),block=4)"}),
            kernel(attributes={"program_config": "NewConfig(grid=(x=8,y=8),block=4,added=std::nullopt,flag=0)"}),
        ),
        (
            kernel("OptimizedConvNew", attributes={"fuse_relu": "true", "config_": WINDOW.format("pad_hw=(1,2)")}),
            kernel("Conv2dOp", attributes={"activation": RELU, "config": WINDOW.format("padding=((1, 1), (2, 2))")}),
        ),
    ],
)
def test_ids_outlast_changes_to_the_kernels_class(kernels, old, new):
    one, other = kernels(old, new)
    assert (one["signature"], one["variant_id"]) == (other["signature"], other["variant_id"])


@pytest.mark.parametrize(
    ("name", "one", "other", "is_one_config"),
    [
        ("binary_op_type", "BinaryOpType::ADD", "BinaryOpType::MUL", False),
        ("op_chain", f"{{{RELU}}}", f"{{{RELU.replace('RELU', 'GELU')}}}", False),
        ("op_chain", f"{{{RELU.replace('{}', '{1}')}}}", f"{{{RELU.replace('{}', '{2}')}}}", False),
        ("program_config", f"Config(fused_activation={RELU})", "Config(fused_activation=std::nullopt)", False),
        ("config", WINDOW.format("pad_hw=(1,1)"), WINDOW.format("pad_hw=(0,0)"), False),
        ("program_config", "Config(per_core_M=1)", "Config(per_core_M=2)", True),
        ("compute_kernel_config", "Config(math_fidelity=LoFi)", "Config(math_fidelity=HiFi4)", True),
        ("score_scale", "1", "2", False),
        ("use_multicore", "true", "false", True),
    ],
)
def test_what_is_computed_and_how_it_runs(kernels, name, one, other, is_one_config):
    one, other = kernels(kernel(attributes={name: one}), kernel(attributes={name: other}))
    assert (one["config_id"] == other["config_id"]) == is_one_config
    assert one["variant_id"] != other["variant_id"]


shapes = st.lists(st.lists(st.integers(0, 30_000), min_size=4, max_size=4), max_size=3)


@settings(max_examples=sized(8, 40))
@given(st.lists(st.tuples(shapes, st.none() | st.integers(0, 3600 * 10**9 - 1)), min_size=1, max_size=4), st.booleans())
def test_shapes_and_times_read_back(read, made, is_new):
    def tensor(shape):
        return profiled(*(f"{size + 31}[{size}]" if is_new else size for size in shape))

    rows = read(profile(*(kernel(ns=ns, inputs=list(map(tensor, own))) for own, ns in made), is_new=is_new), "a.csv")
    assert [([one["shape"] for one in row["inputs"]], row["kernel_ns"]) for row in rows] == made


def test_an_op_with_more_inputs_than_a_table_has_columns(kernels):
    assert len(kernels(kernel("Concat", inputs=[profiled(32, 32)] * 64))[0]["inputs"]) == 64


@pytest.mark.parametrize(
    "saved",
    [
        profile(*KERNELS, delimiter=";").replace("11035", "11.035"),
        profile(*KERNELS, delimiter="\t").encode("utf-16"),
        CLEAN.replace("11035", "11035.0"),
        CLEAN.replace("11035", '"11,035"'),
        f"Profile of last night,,\n\n{CLEAN},,,\nExported by hand",
        profile(KERNELS[0]) + profile(KERNELS[1], is_new=True),
        CLEAN.lower().replace("matmul", "Matmul").replace("softmax", "Softmax"),
        CLEAN.rstrip(),
    ],
)
def test_a_saved_form_reads_as_the_clean_file(read, saved):
    def meaning(page):
        return [(row["variant_id"], row["kernel_ns"]) for row in read(page, "a.csv")]

    assert meaning(saved) == meaning(CLEAN)


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        (kernel(ns="1.1E+04"), "'1.1E+04' is not a kernel's time"),
        (kernel(inputs=[profiled("", 3)]), "'' is not a dimension"),
        (kernel(inputs=[profiled(3, 3, layout="TILE.")]), "'TILE.' is not the layout"),
        (kernel(kind="tt_dnn_devise"), "is not an OP TYPE"),
        (kernel() | {"ATTRIBUTES": "{'dim': '3"}, "a dict of attributes"),
        (kernel(""), "which op this is"),
    ],
)
def test_a_row_that_cannot_be_read_is_a_reject_with_its_line(kernels, broken, reason):
    rejects = []
    assert len(kernels(kernel(), broken, kernel(), rejects=rejects)) == 2
    assert [(one.line, reason in one.reason) for one in rejects] == [(3, True)], rejects


def test_a_file_cut_within_a_row_is_noticed(read):
    first = CLEAN.index("\n") + 1
    for end in range(first + 1, len(CLEAN), 3):
        rejects = []
        rows = read(CLEAN[:end], "a.csv", rejects)
        assert len(rows) + sum(one.cut_off for one in rejects) == len(CLEAN[first:end].splitlines()), end


@pytest.mark.parametrize(
    ("page", "message"),
    [
        (CLEAN[:5], "cut off in its header"),
        (CLEAN.replace("[ns]", "[us]"), r"line 1 has the column `DEVICE KERNEL DURATION \[ns\]` nowhere"),
        (CLEAN.replace("INPUT_0_Z", "INPUT_0_W"), "`INPUT_0_W` twice"),
        ("OP CODE,OP TYPE" + ",a" * 9000 + "\n", "limit of 8,192 columns"),
        (profile(kernel(kind="signpost")), "no op ran"),
    ],
)
def test_a_file_that_gives_no_traces_says_why(read, page, message):
    with pytest.raises(OptraceError, match=message):
        read(page, "ops_perf_results.csv")


def test_what_ttrt_and_tt_perf_report_write_beside_a_profile(ingest, sql):
    prepared, run = kernel("Typecast") | {"CONST_EVAL_OP": "True"}, kernel() | {"CONST_EVAL_OP": "False"}
    files = {
        "bert.ttnn/perf/ops_perf_results.csv": profile(prepared, run),
        "bert.ttnn/perf/ops_perf_results_minus_const_eval.csv": profile(run),
        "bert.ttnn/perf/summary.csv": "ID,OP Code,Device Time,Global Call Count\n2,Matmul,1.0,1024\n",
    }
    ingest("2026-01-01", files)
    assert sql("select op, models, is_const_eval from traces order by op") == [
        ("Matmul", ["bert"], False),
        ("Typecast", ["bert"], True),
    ]
    assert sql("select count(*) from pages where status = 'skipped'") == [(2,)]


def test_a_shortened_copy_is_not_counted_again_when_the_files_are_compressed(ingest, sql):
    files = {
        "bert/ops_perf_results.csv.gz": profile(kernel("Typecast", ns=1), kernel(ns=1000)),
        "bert/ops_perf_results_minus_const_eval.csv.gz": profile(kernel(ns=1000)),
    }
    ingest("2026-01-01", {name: gzip.compress(text.encode()) for name, text in files.items()})
    assert sql("select op, calls, kernel_ns from model_times('default')") == [("Matmul", 1, 1000), ("Typecast", 1, 1)]
