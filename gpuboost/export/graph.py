"""An ONNX graph under construction. No other module knows ONNX's own classes."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpuboost.model.arrays import HostArray

try:
    from onnx import AttributeProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
except ImportError as error:
    raise ImportError(
        "Exporting to ONNX needs the package onnx. In a clone, run: pip install '.[onnx]'"
    ) from error

# Version 5 is the first whose trees give doubles and split on sets.
OPSETS = {"": 21, "ai.onnx.ml": 5}
IR_VERSION = 10
DOMAINS = {"LabelEncoder": "ai.onnx.ml", "TreeEnsemble": "ai.onnx.ml", "Tokenizer": "com.microsoft"}
MOST_BYTES = 2**31 - 2**24  # Protobuf's limit, less room for the inputs' names

# A wide term is computed in parts of so many cells for each row, whose memory a runtime reuses.
CELLS_PER_PASS = 2048

Value: TypeAlias = str  # the name of a tensor


class Graph:
    def __init__(self, reserved: Iterable[str]) -> None:
        """`reserved` holds the names of the inputs, which no other tensor may have."""
        taken = {*reserved}
        self._names = (name for number in count() if (name := f"_{number}") not in taken)
        self._opsets = OPSETS.copy()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, width: int) -> Value:
        self._inputs.append(_declared(name, dtype, ["rows", width]))
        return name

    def output(self, name: str, value: Value, dtype: DTypeLike, *width: int) -> None:
        for node in self._nodes:  # renamed, since an Identity would take time
            for names in (node.input, node.output):
                names[:] = [name if each == value else each for each in names]
        self._outputs.append(_declared(name, dtype, ["rows", *width]))

    def op(self, kind: str, *operands: Any, **attributes: Any) -> Value:
        """The first result of an operator. An operand that is no `Value` becomes a constant."""
        return self.ops(kind, 1, *operands, **attributes)[0]

    def ops(self, kind: str, n_results: int, *operands: Any, **attributes: Any) -> list[Value]:
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        results = [next(self._names) for _ in range(n_results)]
        domain = DOMAINS.get(kind, "")
        self._opsets.setdefault(domain, 1)  # onnxruntime's own is named only where text needs it
        node = helper.make_node(kind, inputs, results, domain=domain)
        node.attribute.extend(_attribute(*each) for each in attributes.items())
        self._nodes.append(node)
        return results

    def cast(self, value: Value, dtype: DTypeLike) -> Value:
        return self.op("Cast", value, to=_element_type(dtype))

    def take(self, matrix: Value, columns: Any) -> Value:
        return self.op("Gather", matrix, np.asarray(columns, np.int64), axis=1)

    def join(self, blocks: Sequence[Value]) -> Value:
        """Side by side."""
        return blocks[0] if len(blocks) == 1 else self.op("Concat", *blocks, axis=1)

    def add(self, parts: Sequence[Value]) -> Value:
        return parts[0] if len(parts) == 1 else self.op("Sum", *parts)

    def amend(self, doubles: Value, rows: Value, amended: Callable[[], Value]) -> Value:
        """`amended()` in place of the matrix. It is computed only if any of `rows` is true."""
        branches = {}
        for name, make in ("then", amended), ("else", lambda: self.op("Identity", doubles)):
            outer, self._nodes = self._nodes, []
            result = _declared(make(), np.float64, None)
            branches[f"{name}_branch"] = helper.make_graph(self._nodes, name, [], [result])
            self._nodes = outer
        n_rows = self.op("ReduceSum", self.cast(rows, np.int64), keepdims=0)
        return self.op("If", self.cast(n_rows, bool), **branches)

    def serialised(self, name: str) -> bytes:
        size = sum(each.ByteSize() for part in (self._nodes, self._constants) for each in part)
        if size > MOST_BYTES:
            raise ValueError(
                f"This {name} takes {size / 2**30:.1f} GiB in ONNX, and a file holds at most 2. "
                "Fit fewer rounds, fewer bags or smaller trees."
            )
        model = helper.make_model(
            helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*each) for each in self._opsets.items()],
            ir_version=IR_VERSION,
            producer_name="gpuboost",
        )
        return bytes(model.SerializeToString())

    def _constant(self, values: Any) -> Value:
        self._constants.append(numpy_helper.from_array(np.asarray(values), next(self._names)))
        return str(self._constants[-1].name)


class Ints:
    """A long list as an attribute, which ONNX's helper would check an item at a time."""

    def __init__(self, values: HostArray) -> None:
        self.values = values.astype(np.int64).tolist()


def _attribute(name: str, value: Any) -> AttributeProto:
    if isinstance(value, Ints):
        return AttributeProto(name=name, type=AttributeProto.INTS, ints=value.values)
    is_tensor = isinstance(value, np.ndarray)
    return helper.make_attribute(name, numpy_helper.from_array(value) if is_tensor else value)


def _element_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _declared(name: str, dtype: DTypeLike, shape: Sequence[str | int] | None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), shape)
