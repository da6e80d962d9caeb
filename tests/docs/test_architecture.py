import json
import shutil
import subprocess
from pathlib import Path

from tests.docs.examples import blocks
from tests.made_up import pipe_table, write
from tests.support import CHECKOUT, OPTRACE

PAGE = "docs/architecture.md"


def test_a_dialect_is_one_module_and_one_line(optrace):
    """The examples are added to a copy of the package, which is then run."""
    package = shutil.copytree(CHECKOUT / "pipeline", Path("pipeline"))
    write(package / "dialects", dict(zip(("kernels.py", "kernel_log.py"), blocks(PAGE, "python"), strict=True)))
    listing = package / "dialects/__init__.py"
    added = "from pipeline.dialects import kernel_log, kernels\nDIALECTS = (kernels.DIALECT, kernel_log.DIALECT,"
    listing.write_text(listing.read_text().replace("DIALECTS = (", added))
    table = pipe_table(["Kernel", "Size", "PCC"], [["made.up", "2, 3", "0.5"], ["made.up", "2; 3", "1"]])
    write("run", {"table.md": table, "night.log": "KERNEL LOG\nadd ok\nnonsense\n"})
    done = subprocess.run([*OPTRACE, "ingest", "run", "--date", "2025-01-01"], capture_output=True, text=True)
    assert "2 pages, 2 traces, 2 configs, 2 rejected rows" in done.stdout, done.stderr
    query = "select dialect, signature, verdict from traces join configs using (config_id) order by all"
    assert [tuple(row.values()) for row in json.loads(optrace("sql", query, "--format", "json").out)] == [
        ("kernel_log", "add()", "pass"),
        ("kernels", "made.up([2,3])", "fail"),
    ]
