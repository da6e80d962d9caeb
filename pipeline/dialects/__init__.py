"""Cells to typed rows. A dialect is one module, and its line in `DIALECTS`."""

from pipeline.dialects import aten, op_by_op, stablehlo, ttnn

DIALECTS = (
    ttnn.DIALECT,
    aten.DIALECT,
    stablehlo.DIALECT,
    op_by_op.DIALECT,
)
