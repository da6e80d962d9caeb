"""StableHLO pages of tt-torch: shapes without dtypes, attributes that may be cut short, no PCC."""

import re

from pipeline.dialects.base import Dialect, TableReader
from pipeline.dialects.records import Call, UnreadableError
from pipeline.dialects.rows import row_by_row
from pipeline.dialects.syntax import BRACKETED_SHAPE, items, read_value, shape_fields, show_tensor, signature

_TENSOR = re.compile(r"(?i)Tensor<\[(.*)\]>,?|Scalar,?")
_SPACE_FOR_A_BREAK = re.compile(r" (?=Tensor<|Scalar\b|[a-z_]+: )")
_ATTRIBUTE = re.compile(r"(\w+) ?: ?(.*)")


def _read(op: str, cell: str) -> Call:
    inputs, attributes, spelled = [], {}, []
    for item in items(_SPACE_FOR_A_BREAK.sub("\n", cell)):
        if tensor := _TENSOR.fullmatch(item):
            inputs.append(shape_fields(tensor[1] or ""))
        elif attribute := _ATTRIBUTE.fullmatch(item):
            name, text = attribute.groups()
            # A name that stands twice keeps both of its values.
            while name in attributes:
                name += "_"
            attributes[name], spelling = read_value(text)
            spelled.append(f"{name}={spelling}")
        else:
            raise UnreadableError(item, "a tensor, a scalar or an attribute")
    return Call(op, signature(op, map(show_tensor, inputs), spelled, ()), inputs, attributes=attributes)


_TABLE = TableReader(
    roles={"stablehloinputvariations": "arguments", "status": "stage"},
    roles_to_recognise=1,
    required=["arguments"],
    read=row_by_row(_read, "arguments"),
    known_extras=["ttnnop", "torchname"],
)
DIALECT = Dialect(
    "stablehlo", [_TABLE], op_prefixes=["stablehlo", "chlo", "arith", "tensor"], row_pattern=BRACKETED_SHAPE
)
