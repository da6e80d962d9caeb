"""The text of an op, as a call. A graph repeats its layers, so each distinct text is read once."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

from pipeline.dialects.mlir.attributes import Attributes, read_attributes
from pipeline.dialects.mlir.syntax import op_parts, split_types
from pipeline.dialects.mlir.tensors import read_tensor
from pipeline.dialects.records import Call
from pipeline.dialects.syntax import signature
from pipeline.dialects.ttnn.operands import is_destination

# Bounds the memory that a file of ever new calls, or of large constants, can take.
_REMEMBERED_CHARS = 1 << 19
# Pages and older graphs give these a `layout`. Newer graphs leave it to the result's type.
_NAMING_THEIR_LAYOUT = ("ttnn.to_layout", "ttnn.empty")


class _Tensors(NamedTuple):
    """An op's inputs or outputs: each field of `Tensor`, for all of them."""

    fields: tuple[Mapping[str, Any], ...] = ()
    shown: tuple[str, ...] = ()
    placements: tuple[str, ...] = ()


class CallReader:
    def __init__(self, expanded: Callable[[str], str]) -> None:
        """`expanded` writes out the aliases in a text."""
        self._expand = expanded
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.read = cache(self._read)
        self._expanded = cache(self._expand)
        self._tensors = cache(self._read_tensors)
        self._tensor = cache(partial(read_tensor, self._expanded))
        self._chars = 0

    def forget(self) -> None:
        """Must be called when an alias changes its meaning."""
        if self._chars:
            self._start_afresh()

    def _read(self, op: str, text: str, follows_empty: bool) -> Call:
        """`text` is what stands between the op's operands and its location."""
        if self._chars > _REMEMBERED_CHARS:
            self._start_afresh()
        self._chars += len(text)
        listed, operand_types, result_types = op_parts(text)
        inputs, outputs = self._tensors(operand_types), self._tensors(result_types)
        lacks_layout = op in _NAMING_THEIR_LAYOUT and "#ttnn.layout<" not in listed
        if lacks_layout and outputs.fields and (layout := outputs.fields[0].get("layout")):
            listed += f",layout = #ttnn.layout<{layout}>"
        attributes = read_attributes(op, self._expanded(listed))
        if _has_destination(op, inputs, outputs, attributes, follows_empty):
            marked = (*inputs.fields[:-1], {**inputs.fields[-1], "is_destination": True})
            inputs = _Tensors(marked, inputs.shown[:-1], inputs.placements[:-1])
        shown = signature(op, inputs.shown, attributes.computed, outputs.shown)
        placement = "; ".join([*inputs.placements, "->", *outputs.placements, attributes.settings])
        return Call(op, shown, inputs.fields, outputs.fields, attributes.typed, placement)

    def _read_tensors(self, listed: str) -> _Tensors:
        return _Tensors(*zip(*filter(None, map(self._tensor, split_types(listed))), strict=True))


def _has_destination(op: str, inputs: _Tensors, outputs: _Tensors, attributes: Attributes, follows_empty: bool) -> bool:
    """By the rule of tt-torch's pages. What might also be a bias is a destination if a `ttnn.empty` came before."""
    if not inputs.shown or outputs.shown != inputs.shown[-1:]:
        return False
    segments, dim = attributes.typed.get("operandSegmentSizes"), attributes.typed.get("dim")
    # Older ops have two groups of operands, inputs and outputs. Newer ones have a group for each optional operand.
    if segments and list(segments.ints or ())[1:] == [1]:
        return True
    shapes = [[size or 0 for size in one["shape"]] for one in inputs.fields]
    told = is_destination(op, shapes, dim.int if dim else None)
    return follows_empty if told is None else told
