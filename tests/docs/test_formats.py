"""The examples of docs/formats.md, on made-up files."""

import re

from pipeline.dialects.paths import model_in_path
from tests.docs.examples import blocks, commands
from tests.made_up import write
from tests.made_up_ci import MATRIX, builder_case, graph, kernel, op, profile, report, typed
from tests.support import CHECKOUT

PAGE = "docs/formats.md"


def test_the_commands_and_the_queries(optrace, sql, tmp_path):
    relu = op("relu", [MATRIX], [typed(64, 128, layout="#sharded")], location='"relu.1"')
    kinds = [kernel("BinaryDeviceOperation", 5, attributes={"binary_op_type": "BinaryOpType::ADD"})] * 2
    files = {
        "irs/ttnn_bert_1784008145090.mlir": graph(op(), relu),
        "test-reports/report.xml": report(builder_case()),
        "ops_perf_results_2026_07_01_04_10_55.csv": profile(*kinds),
    }
    write(tmp_path, files)
    for arguments in commands(PAGE):
        optrace(*arguments)
    assert sql("select distinct feed, dialect, models from traces order by feed") == [
        ("builder", "junit", []),
        ("graphs", "mlir", ["bert"]),
        ("perf", "profile", ["segformer"]),
    ]
    assert list(map(sql, blocks(PAGE, "sql"))) == [[("ttnn.relu", "relu.1", "block_sharded", [2, 4])], [("add", 10)]]


def test_the_table_of_models():
    rows = re.findall(r"(?m)^\| `(\S+\.(?:mlir|csv))` \| (?:`(\w+)`|none) \|$", (CHECKOUT / PAGE).read_text())
    assert len(rows) == 5
    assert [(name, model_in_path(name) or "") for name, _ in rows] == rows
