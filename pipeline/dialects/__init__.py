"""Pages to traces and rejects. A dialect is one module, and its line in `DIALECTS`; `base.py` says how to write one.

Record readers are asked in this order whether a page is theirs. Any other page is searched for trace tables.
"""

from pipeline.dialects import aten, benchmark, junit, mlir, op_by_op, profile, stablehlo, ttnn

DIALECTS = (
    ttnn.DIALECT,
    aten.DIALECT,
    stablehlo.DIALECT,
    op_by_op.DIALECT,
    benchmark.DIALECT,
    mlir.DIALECT,
    junit.DIALECT,
    profile.DIALECT,
)
