"""XLA's ops, and indices out of range in functions that XLA compiles."""

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from tensorflow.compiler.xla import xla_data_pb2

from ..cases import EXACT, Cases, fails, within
from ..graph import Function, Node, Output, function, like, make_node, op, type_of
from ..values import EDGES, INF, NAN, Array, complexes, counting, empty, f32, i64, ints, reals, ties, typed

# By default XLA takes a shortcut on a CPU, after which a minimum or maximum with NaN depends on the order of its steps.
os.environ["XLA_FLAGS"] = "--xla_cpu_enable_fast_min_max=false"

_serials = itertools.count()


def jit(inputs: Sequence[Array], body: Callable[..., Iterable[Node | Output]]) -> Node:
    """A call of a function with jit_compile."""
    called = function(f"compiled{next(_serials)}", [type_of(x) for x in inputs], body)
    types = [type_of(result) for result in called.results]
    return op.PartitionedCall(inputs, f=called, Tout=types, _XlaMustCompile=True)


def xla(name: str, *arguments: Any, **attrs: Any) -> Node:
    """Some of these ops run only within a compiled function, so TensorFlow runs them all there."""
    node = make_node(name, *arguments, **attrs)
    inputs: list[Any] = node.inputs
    return like(node, jit(inputs, lambda *xs: Node(name, [x[0] for x in xs], node.attrs, node.types, node.labels)))


def plain(name: str, dtype: str = "float") -> Function:
    return function(f"{name}_{dtype}", [dtype, dtype], lambda a, b: [op[name](a, b)])


def unary(name: str) -> Function:
    return function(name.lower(), ["float"], lambda x: [op[name](x)])


def numbers(kind: str, **fields: Any) -> bytes:
    return bytes(getattr(xla_data_pb2, f"{kind}DimensionNumbers")(**fields).SerializeToString())


SECOND = function("second", ["float", "float"], lambda _, b: [op.Identity(b)])
# Associative, and not one plain op.
UNION = function("union", ["float", "float"], lambda a, b: [op.Sub(op.AddV2(a, b), op.Mul(a, b))])
# Not elementwise, so it is called for each pair.
PACKED_SUM = function("packed_sum", ["float", "float"], lambda a, b: [op.Sum(op.Pack([a, b]), 0)])


def slices() -> Cases:
    x = counting(3, 4)
    yield [xla("XlaDynamicSlice", x, start, [2, 3]) for start in ([1, 0], [-2, 9], [7, 1])]
    yield xla("XlaDynamicSlice", x, i64([1, 1]), i64([0, 2]))
    yield [xla("XlaDynamicUpdateSlice", x, -counting(2, 2), start) for start in ([0, 1], [5, -1])]
    yield xla("XlaDynamicUpdateSlice", x, -x, [1, 1])
    yield fails(xla("XlaDynamicSlice", x, [0, 0], [4, 1]))
    yield xla("XlaPad", x, -1, [1, 0], [0, 2], [1, 2])
    yield xla("XlaPad", x, -1, [-1, -2], [-2, 1], [2, 0])
    yield [xla("XlaPad", reals(2, 2), filler, [1, 0], [0, 2], [0, 0]) for filler in (0.0, 1.5)]
    yield xla("XlaPad", empty(0, 2), 1.0, [1, 0], [1, 0], [3, 1])
    # TensorFlow's result of a dynamic size must stay within the compiled function.
    yield like(op.XlaSetDynamicDimensionSize(x, 1, 2), op.Slice(x, [0, 0], [3, 2]))


def gather(x: Array, indices: Any, sizes: Sequence[int], **fields: Any) -> Node:
    return xla("XlaGather", x, indices, sizes, dimension_numbers=numbers("Gather", **fields), indices_are_sorted=False)


def scatter(x: Array, indices: Any, updates: Array, how: Function, **fields: Any) -> Node:
    attrs = {"dimension_numbers": numbers("Scatter", **fields), "indices_are_sorted": False}
    return xla("XlaScatter", x, indices, updates, update_computation=how, **attrs)


def indexing() -> Cases:
    x = counting(3, 4, 2)
    rows = {"collapsed_slice_dims": [0], "start_index_map": [0], "index_vector_dim": 1}
    yield gather(x, [2, -1, 7], [1, 4, 2], offset_dims=[1, 2], **rows)
    yield gather(x, [[2], [0]], [1, 3, 1], offset_dims=[0, 2], **rows)
    yield gather(x, [[3, 0, 1], [1, 2, 0]], [2, 2, 2], offset_dims=[0, 1, 3], start_index_map=[1, 0])
    batched = {"operand_batching_dims": [0], "start_indices_batching_dims": [1], "index_vector_dim": 2}
    picks = [[3, 0, 1], [1, 9, 2]]
    yield gather(x, picks, [1, 1, 2], offset_dims=[2], collapsed_slice_dims=[1], start_index_map=[1], **batched)
    rows = {"inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0], "index_vector_dim": 1}
    for how in (plain("AddV2"), plain("Mul"), plain("Minimum"), UNION, PACKED_SUM):
        yield scatter(reals(3, 5), [2, 0, 2, 3, -1], reals(5, 5), how, update_window_dims=[1], **rows)
    yield scatter(f32([NAN, 1, 2]), [0, 1, 1], f32([5, NAN, 3]), plain("Maximum"), **rows)
    corners = {"update_window_dims": [0, 2], "scatter_dims_to_operand_dims": [1, 0], "index_vector_dim": 1}
    yield scatter(reals(3, 4), [[0, 1], [3, 0], [2, 0]], reals(2, 3, 2), SECOND, **corners)
    batched = {"input_batching_dims": [0], "scatter_indices_batching_dims": [1], "index_vector_dim": 2}
    within_rows = {"inserted_window_dims": [1], "scatter_dims_to_operand_dims": [1]}
    yield scatter(ints(3, 4), picks, ints(2, 3), plain("AddV2", "int32"), **within_rows, **batched)


def dot(a: Array, b: Array, axes: Sequence[Sequence[int]], result: str | None = None) -> Node:
    """The axes are the contracted ones of each operand, and then those of the batch."""
    names = [f"{side}_{kind}_dimensions" for kind in ("contracting", "batch") for side in ("lhs", "rhs")]
    attrs = {"dimension_numbers": numbers("Dot", **dict(zip(names, axes, strict=False))), "precision_config": ""}
    if result is None:
        return xla("XlaDot", a, b, **attrs)
    return xla("XlaDotV2", a, b, preferred_element_type=result, **attrs)


def conv(x: Array, kernel: Array, layouts: str, padding: Sequence[Sequence[int]], **options: Any) -> Node:
    """The layouts are those of the input, the filter and the output, with digits for the spatial axes."""
    fields: dict[str, Any] = {}
    left, middle, right = layouts.split()
    for name, layout in (("input", left), ("kernel", middle), ("output", right)):
        fields[f"{name}_spatial_dimensions"] = [layout.index(str(i)) for i in range(len(padding))]
        roles = {"I": "input_feature", "O": "output_feature"} if name == "kernel" else {"N": "batch", "C": "feature"}
        fields |= {f"{name}_{role}_dimension": layout.index(letter) for letter, role in roles.items()}
    strides, spreads, dilations = (options.pop(key, [1] * len(padding)) for key in ("strides", "spreads", "dilations"))
    inputs = [x, kernel, strides, padding, spreads, dilations, options.pop("groups", 1)]
    attrs = {"dimension_numbers": numbers("Convolution", **fields), "precision_config": ""}
    return xla("XlaConvV2" if "preferred_element_type" in options else "XlaConv", *inputs, **attrs, **options)


def products() -> Cases:
    yield [dot(reals(2, 3), reals(3, 4), [[1], [0]]), dot(reals(3, 2), reals(4, 3), [[0], [1]], "float")]
    yield [dot(reals(2, 2, 3), reals(4, 3), [[2], [1]]), dot(reals(3), reals(3), [[0], [0]])]
    yield dot(reals(2, 3, 4), reals(2, 2, 3), [[1], [2], [0], [0]])
    yield dot(reals(3, 2, 4, 2), reals(2, 2, 3, 3), [[0, 3], [2, 0], [1], [1]])
    yield [dot(reals(2), reals(3), [[], []]), dot(empty(2, 0), empty(0, 3), [[1], [0]])]
    a, b = (ints(2, 3, low=-120, high=120, dtype="int8") for _ in range(2))
    yield [dot(a, b, [[1], [1]], result) for result in ("int32", "int8")]
    yield dot(complexes(2, 3), complexes(3), [[1], [0]])
    yield xla("XlaEinsum", reals(2, 3, 4), reals(4, 3), equation="abc,cb->ba")
    usual, same = "N01C 01IO N01C", [[1, 1], [1, 0]]
    wide: dict[str, Any] = {"preferred_element_type": "float"}
    yield conv(reals(2, 4, 5, 2), reals(3, 2, 2, 3), usual, same, strides=[2, 1], dilations=[1, 2])
    yield conv(reals(1, 4, 3, 4), reals(6, 2, 2, 2), "NC01 OI10 C0N1", same, groups=2, **wide)
    yield conv(reals(1, 3, 3, 2), reals(2, 2, 1, 4), usual, same, groups=2)
    for padding in ([[2, 1], [1, 2]], [[0, 3], [1, 1]], [[4, -1], [0, 5]]):
        yield conv(reals(1, 3, 2, 2), reals(3, 2, 2, 3), usual, padding, spreads=[2, 3])
    yield conv(reals(4, 3, 3, 1), reals(2, 2, 1, 4), usual, same, batch_group_count=2, **wide)
    yield [conv(reals(2, 6, 2), reals(3, 2, 2), "N0C 0IO N0C", [[low, 1]], strides=[2]) for low in (2, -1)]
    yield conv(reals(1, 3, 2, 3, 2), reals(2, 1, 2, 1, 2), "N012C 012IO N012C", [*same, [0, 0]], groups=2)
    small = [ints(1, 3, 3, 4, dtype="int8"), ints(2, 2, 2, 2, dtype="int8")]
    yield conv(small[0], small[1], usual, same, groups=2, strides=[1, 2], preferred_element_type="int32")


def first_largest(a: Node, i: Node, b: Node, j: Node) -> list[Node]:
    stays = op.LogicalOr(op.Greater(a, b), op.LogicalAnd(op.Equal(a, b), op.Less(i, j)))
    return [op.SelectV2(stays, a, b), op.Select(stays, i, j)]


def windows(x: Array, start: Any, how: Function, sizes: Sequence[int], padding: Any, **options: Any) -> Node:
    steps = (options.get(key, [1] * len(sizes)) for key in ("strides", "spreads", "dilations"))
    return xla("XlaReduceWindow", x, start, sizes, *steps, padding, computation=how)


def reductions() -> Cases:
    add, largest = plain("AddV2"), plain("Maximum")
    for how, start in ((add, 0.0), (plain("Mul"), 1.0), (largest, 0.5), (plain("Minimum"), INF), (PACKED_SUM, 0.0)):
        yield xla("XlaReduce", reals(2, 3, 2), start, dimensions_to_reduce=[2, 0], reducer=how)
    yield xla("XlaReduce", reals(7, 2, low=0, high=1), 0.0, dimensions_to_reduce=[0], reducer=UNION)
    yield xla("XlaReduce", f32([[1, NAN, 2], [-INF] * 3]), -INF, dimensions_to_reduce=[1], reducer=largest)
    yield xla("XlaReduce", empty(2, 0), 3.0, dimensions_to_reduce=[1], reducer=largest)
    either = plain("LogicalOr", "bool")
    yield xla("XlaReduce", ints(4, 2) > 3, False, dimensions_to_reduce=[1], reducer=either)
    both = function("both", ["float"] * 4, lambda a, b, c, d: [op.AddV2(a, c), op.Maximum(b, d)])
    yield xla("XlaVariadicReduce", [reals(2, 5), reals(2, 5)], [0.0, -INF], dimensions_to_reduce=[1], reducer=both)
    argmax = function("argmax", ["float", "int32"] * 2, first_largest)
    yield xla("XlaVariadicReduceV2", [ties(3, 7), counting(3, 7)], [-INF, 0], dimensions_to_reduce=[1], reducer=argmax)

    pads = [[0, 0], [1, 1], [0, 1], [0, 0]]
    image = reals(1, 4, 3, 5)
    image[0, 0, 0, ::4] = NAN
    for how, start in ((add, 0.0), (largest, -INF)):
        yield windows(image, start, how, [1, 3, 2, 1], pads, strides=[1, 2, 1, 1])
    pads = [[0, 0], [0, 0], [1, 0], [0, 2]]
    yield windows(reals(2, 2, 4, 5), -INF, largest, [1, 1, 2, 3], pads, strides=[1, 1, 1, 2])
    spaced = {"strides": [2, 3], "spreads": [3, 2], "dilations": [2, 1]}
    yield windows(reals(4, 5, low=0, high=1), 0.0, UNION, [2, 3], [[1, 2], [-1, 0]], **spaced)
    yield [windows(reals(4, 2), 0.0, add, [4, 1], [ends, [0, 0]]) for ends in ([3, 0], [0, 3])]
    yield windows(ints(2), 0, plain("AddV2", "int32"), [3], [[0, 0]])
    attrs = {"select": plain("GreaterEqual"), "scatter": add}
    yield xla("XlaSelectAndScatter", ties(4, 5), [2, 3], [2, 1], [[0, 0], [1, 1]], reals(2, 5), 0.5, **attrs)


def by_two_keys(a: Node, b: Node, c: Node, d: Node) -> list[Node]:
    return [op.LogicalOr(op.Less(a, b), op.LogicalAnd(op.Equal(a, b), op.Greater(c, d)))]


def sorts() -> Cases:
    yield within(EXACT, [xla("XlaSort", x) for x in (EDGES, ints(2, 5), typed("uint64", [2**63, 1, 5]))])
    yield xla("XlaKeyValueSort", reals(2, 5), counting(2, 5))
    types = ["float", "float", "int32", "int32"]
    comparators = [
        function("rising", types, lambda a, b, *_: [op.Less(a, b)]),
        function("falling_size", types, lambda a, b, *_: [op.Less(op.Abs(b), op.Abs(a))]),
        function("two_keys", types, by_two_keys),
        function("by_difference", types, lambda a, b, *_: [op.Less(op.Sub(a, b), 0.0)]),
    ]
    for less in comparators:
        yield xla("XlaVariadicSort", [ties(11, 2), counting(11, 2)], 0, comparator=less, is_stable=True)


def bits() -> Cases:
    state = typed("uint64", [0x123456789ABCDEF, 2**64 - 2, 5])
    for algorithm, length in ((1, 3), (1, 2), (2, 2), (3, 3)):
        for dtype, shape in (("uint32", [3, 2, 2]), ("uint32", [3, 5]), ("uint64", [3]), ("uint8", [3, 7])):
            yield xla("XlaRngBitGenerator", algorithm, state[:length], shape, dtype=dtype)
    x = np.concatenate([EDGES, f32([1.0625, 1.1875, 300, 65519, 65520, 1e-5, -6.2e-5, 3.3e38])])
    for dtype in ("float32", "float64"):
        sizes = ((5, 10), (4, 3), (8, 7), (11, 60))
        rounded = [xla("XlaReducePrecision", typed(dtype, x), exponent_bits=e, mantissa_bits=m) for e, m in sizes]
        yield within(EXACT, rounded)
    yield within(EXACT, xla("XlaReducePrecision", typed("float16", x[:10]), exponent_bits=4, mantissa_bits=3))


def markers() -> Cases:
    yield [xla("XlaSharding", reals(2)), xla("XlaOptimizationBarrier", [reals(2), ints(3)])]
    yield xla("XlaSetBound", 3, 5)
    # TensorFlow crashes on this op without replicas, of which the first has the number 0.
    yield like(op.XlaReplicaId(), op.Identity(0))
    yield xla("XlaBroadcastHelper", reals(3), reals(2, 3, 1), [1])
    negate, square = (unary(name) for name in ("Neg", "Square"))
    # TensorFlow's kernel for XlaIf asks for an attribute that the op does not have.
    branches = {"then_branch": negate, "else_branch": square, "Tout": ["float"]}
    yield [like(op.XlaIf(truth, [3.0], **branches), op.If(truth, [3.0], **branches)) for truth in (True, False)]
    yield op.XlaWhile([1.5], cond=function("small", ["float"], lambda x: [op.Less(x, 20.0)]), body=square)


def out_of_range(x: Node, i: Node) -> list[Node]:
    rows, ones = op.Reshape(i, [1, 1]), f32([[1, 1]])
    items = op.TensorListFromTensor(x, [2])
    written = op.TensorListSetItem(items, i, ones[0])
    return [
        op.GatherV2(x, i, 1),
        op.GatherNd(x, rows),
        op.TensorScatterAdd(x, rows, ones),
        op.UnsortedSegmentSum(ones, op.Reshape(i, [1]), 3),
        op.TensorListGetItem(items, i, [2], element_dtype="float"),
        op.TensorListStack(written, [2], element_dtype="float"),
    ]


def add_slices(i: Node, x: Node, total: Node) -> list[Node]:
    at, after = op.Reshape(i, [1]), op.AddV2(i, 1)
    item = op.StridedSlice(x, at, op.Reshape(after, [1]), [1], shrink_axis_mask=1)
    return [after, op.Identity(x), op.AddV2(op.AddV2(total, item), op.Slice(x, at, [2]))]


def lenient_indices() -> Cases:
    for index in (-1, 1, 5):
        yield jit([reals(3, 2), typed("int32", index)], out_of_range)
    types = ["int32", "float", "float"]
    loop = {"cond": function("more", types, lambda i, *_: [op.Less(i, 5)]), "body": function("add", types, add_slices)}
    yield jit([reals(3)], lambda x: [op.StatelessWhile([-4, x, f32([0, 0])], **loop)[2]])


def cases() -> Cases:
    for group in (slices, indexing, products, reductions, sorts, bits, markers, lenient_indices):
        yield from group()
