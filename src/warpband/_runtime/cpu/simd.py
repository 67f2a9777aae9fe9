"""Explicit SIMD for Numba: a register type that lowers to portable LLVM vector code.

A vector holds ``host.lanes(dtype)`` values. Operators work lane by lane, a scalar operand is
converted to the vector's type, and integers wrap. Offsets count scalars from the start of a
C-contiguous array of any rank and are checked only under ``NUMBA_BOUNDSCHECK=1``. ``simd.pyi``
says what each function does.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.typing import templates
from numba.extending import intrinsic, lower_builtin, models, register_model
from numpy.typing import NDArray

from warpband._runtime.cpu.host import features, vector_bits
from warpband._runtime.cpu.lowering import array_field

_I32 = ir.IntType(32)
_ROUNDED_PRODUCTS = {
    8: ("ssse3", "ssse3.pmul.hr.sw.128"),
    16: ("avx2", "avx2.pmul.hr.sw"),
    32: ("avx512bw", "avx512.pmul.hr.sw.512"),
}


class Vector(types.Type):
    """The Numba type of a register. With ``types.boolean`` lanes it is a comparison's mask."""

    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or vector_bits() // dtype.bitwidth
        self.is_float = isinstance(dtype, types.Float)
        self.is_signed = getattr(dtype, "signed", False)
        super().__init__(f"Vector({dtype}x{self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, dmm: Any, vector: Vector) -> None:
        element = dmm.lookup(vector.dtype).get_value_type()
        super().__init__(dmm, vector, ir.VectorType(element, vector.lanes))


def _is_flat(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C"


def _address(context: Any, builder: Any, array: Any, args: Sequence[Any], lanes: int) -> Any:
    view, offset = args[:2]
    if config.BOUNDSCHECK:
        size = array_field(context, builder, array, view, "nitems")
        for index in (offset, builder.add(offset, offset.type(lanes - 1))):
            with builder.if_then(builder.icmp_unsigned(">=", index, size), likely=False):
                context.call_conv.return_user_exc(builder, IndexError, ("vector out of bounds",))
    pointer = builder.gep(
        array_field(context, builder, array, view, "data"), [offset], inbounds=True
    )
    return builder.bitcast(pointer, context.get_value_type(Vector(array.dtype, lanes)).as_pointer())


def _call(builder: Any, name: str, vector: Vector, args: Sequence[Any], returns: Any = None) -> Any:
    suffix = f"v{vector.lanes}{'f' if vector.is_float else 'i'}{vector.dtype.bitwidth}"
    signature = ir.FunctionType(returns or args[0].type, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, args)


def _x86(builder: Any, name: str, a: Any, b: Any) -> Any:
    signature = ir.FunctionType(a.type, [a.type, b.type])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.x86.{name}")
    return builder.call(function, [a, b])


def _shuffle(builder: Any, a: Any, b: Any, indices: Iterable[int]) -> Any:
    order = list(indices)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(order)), order))


def _spread(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, kind, vector.dtype)
    first = builder.insert_element(empty, scalar, _I32(0))
    return _shuffle(builder, first, empty, [0] * vector.lanes)


def _convert(context: Any, builder: Any, value: Any, source: Vector, target: Vector) -> Any:
    wanted = context.get_value_type(target)
    if value.type == wanted:
        return value
    widens = target.dtype.bitwidth > source.dtype.bitwidth
    if source.is_float and target.is_float:
        return (builder.fpext if widens else builder.fptrunc)(value, wanted)
    if source.is_float:
        return builder.fptosi(_call(builder, "rint", source, [value]), wanted)
    if target.is_float:
        return (builder.sitofp if source.is_signed else builder.uitofp)(value, wanted)
    extend = builder.sext if source.is_signed else builder.zext
    return (extend if widens else builder.trunc)(value, wanted)


@intrinsic
def load(typingctx: Any, array: Any, offset: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, array, args, sig.return_type.lanes), align=1)

    return (Vector(array.dtype)(array, types.intp), codegen) if _is_flat(array) else None


@intrinsic
def load_as(typingctx: Any, array: Any, offset: Any, dtype: Any) -> Any:
    target = Vector(dtype.dtype)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        value = builder.load(_address(context, builder, array, args, target.lanes), align=1)
        return _convert(context, builder, value, Vector(array.dtype, target.lanes), target)

    return (target(array, types.intp, dtype), codegen) if _is_flat(array) else None


@intrinsic
def store(typingctx: Any, array: Any, offset: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        stored = _convert(context, builder, args[2], value, Vector(array.dtype, value.lanes))
        builder.store(stored, _address(context, builder, array, args, value.lanes), align=1)

    if _is_flat(array) and array.mutable and isinstance(value, Vector):
        return types.void(array, types.intp, value), codegen
    return None


@intrinsic
def prefetch(typingctx: Any, array: Any, offset: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> None:
        data = array_field(context, builder, array, args[0], "data")
        pointer = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        builder.call(function, [pointer, _I32(0), _I32(3), _I32(1)])  # To read, to keep, as data.

    return (types.void(array, types.intp), codegen) if _is_flat(array) else None


@intrinsic(prefer_literal=True)
def local_vectors(typingctx: Any, count: Any, dtype: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = types.Array(dtype.dtype, 1, "C")
    size = count.literal_value * Vector(dtype.dtype).lanes

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        element = context.get_data_type(dtype.dtype)
        data = cgutils.alloca_once(builder, ir.ArrayType(element, size))
        data.align = vector_bits() // 8
        array = context.make_array(kind)(context, builder)
        item = context.get_abi_sizeof(element)
        shape, strides = ([context.get_constant(types.intp, n)] for n in (size, item))
        data = builder.bitcast(data, element.as_pointer())
        context.populate_array(
            array, data=data, shape=shape, strides=strides, itemsize=item, meminfo=None
        )
        return array._getvalue()

    return kind(count, dtype), codegen


@intrinsic
def splat(typingctx: Any, scalar: Any) -> Any:
    vector = Vector(types.unliteral(scalar))
    return vector(scalar), lambda context, b, _, args: _spread(context, b, args[0], scalar, vector)


@intrinsic
def convert(typingctx: Any, value: Any, dtype: Any) -> Any:
    target = Vector(dtype.dtype, value.lanes)
    return target(value, dtype), lambda c, b, _, args: _convert(c, b, args[0], value, target)


@intrinsic
def bitcast(typingctx: Any, value: Any, dtype: Any) -> Any:
    target = Vector(dtype.dtype, value.lanes * value.dtype.bitwidth // dtype.dtype.bitwidth)
    return target(value, dtype), lambda c, b, _, args: b.bitcast(args[0], c.get_value_type(target))


@intrinsic
def from_half(typingctx: Any, value: Any) -> Any:
    target = Vector(types.float32, value.lanes)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        bits = _convert(context, builder, args[0], value, Vector(types.uint16, value.lanes))
        halves = builder.bitcast(bits, ir.VectorType(ir.HalfType(), value.lanes))
        return builder.fpext(halves, context.get_value_type(target))

    return None if value.is_float else (target(value), codegen)


@intrinsic
def to_half(typingctx: Any, value: Any) -> Any:
    target = Vector(types.uint16, value.lanes)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        halves = builder.fptrunc(args[0], ir.VectorType(ir.HalfType(), value.lanes))
        return builder.bitcast(halves, context.get_value_type(target))

    return (target(value), codegen) if value.dtype == types.float32 else None


def _common(*operands: Any) -> Vector | None:
    """The one vector type among operands that are otherwise real scalars."""
    others = {kind for kind in operands if not isinstance(kind, types.Integer | types.Float)}
    vector = others.pop() if len(others) == 1 else None
    return vector if isinstance(vector, Vector) else None


def _typed(emit: Callable[..., Any], operands: Sequence[Any], returns: Any = None) -> Any:
    vector = _common(*operands)
    if vector is None:
        return None

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pairs = zip(args, sig.args, strict=True)
        return emit(builder, vector, *(_spread(context, builder, *p, vector) for p in pairs))

    return (returns(vector) if returns else vector)(*operands), codegen


def _unary(emit: Callable[..., Any], returns: Any = None) -> Any:
    return intrinsic(lambda typingctx, a: _typed(emit, (a,), returns))


def _binary(emit: Callable[..., Any], returns: Any = None) -> Any:
    return intrinsic(lambda typingctx, a, b: _typed(emit, (a, b), returns))


def _ternary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda typingctx, a, b, c: _typed(emit, (a, b, c)))


def _compare(builder: Any, vector: Vector, relation: str, a: Any, b: Any) -> Any:
    if vector.is_float:
        return (builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered)(
            relation, a, b
        )
    return (builder.icmp_signed if vector.is_signed else builder.icmp_unsigned)(relation, a, b)


def _pick(relation: str) -> Callable[..., Any]:
    return lambda b, v, x, y: b.select(_compare(b, v, relation, x, y), x, y)


def _add(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    return (builder.fadd if vector.is_float else builder.add)(a, b)


def _reduction(combine: Callable[..., Any]) -> Any:
    def emit(builder: Any, vector: Vector, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            low = _shuffle(builder, value, value, range(half))
            high = _shuffle(builder, value, value, range(half, 2 * half))
            value = combine(builder, vector, low, high)
        return builder.extract_element(value, _I32(0))

    return _unary(emit, lambda vector: vector.dtype)


def _rearrange(pattern: Callable[[int], Iterable[int]]) -> Any:
    return _binary(lambda builder, v, a, b: _shuffle(builder, a, b, pattern(v.lanes)))


def _absolute(builder: Any, vector: Vector, a: Any) -> Any:
    if vector.is_float:
        return _call(builder, "fabs", vector, [a])
    return _call(builder, "abs", vector, [a, ir.IntType(1)(0)])


def _multiply_fractions(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
    feature, name = _ROUNDED_PRODUCTS.get(vector.lanes, ("", ""))
    if feature in features():  # LLVM does not find this instruction by itself.
        return _x86(builder, name, a, b)
    wide = ir.VectorType(_I32, vector.lanes)
    product = builder.mul(builder.sext(a, wide), builder.sext(b, wide))
    rounded = builder.add(product, ir.Constant(wide, [1 << 14] * vector.lanes))
    return builder.trunc(builder.ashr(rounded, ir.Constant(wide, [15] * vector.lanes)), a.type)


multiply_fractions = _binary(_multiply_fractions)
fma = _ternary(lambda b, v, *x: _call(b, "fmuladd", v, x))
fnma = _ternary(lambda b, v, x, *rest: _call(b, "fmuladd", v, [b.fneg(x), *rest]))
vmax = _binary(_pick(">"))
vmin = _binary(_pick("<"))
vabs = _unary(_absolute)
sqrt = _unary(lambda b, v, x: _call(b, "sqrt", v, [x]))
reduce_sum = _reduction(_add)
reduce_max = _reduction(_pick(">"))
evens = _rearrange(lambda n: range(0, 2 * n, 2))
odds = _rearrange(lambda n: range(1, 2 * n, 2))
zip_low = _rearrange(lambda n: [i // 2 + i % 2 * n for i in range(n)])
zip_high = _rearrange(lambda n: [i // 2 + i % 2 * n for i in range(n, 2 * n)])
join = _binary(
    lambda builder, v, a, b: _shuffle(builder, a, b, range(2 * v.lanes)),
    lambda vector: Vector(vector.dtype, 2 * vector.lanes),
)


@intrinsic
def select(typingctx: Any, mask: Any, a: Any, b: Any) -> Any:
    vector = _common(a, b)

    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pairs = zip(args[1:], sig.args[1:], strict=True)
        return builder.select(args[0], *(_spread(context, builder, *p, vector) for p in pairs))

    if vector is not None and mask == Vector(types.boolean, vector.lanes):
        return vector(mask, a, b), codegen
    return None


def _in_mask_register(builder: Any, mask: Any) -> Any:
    """The mask in 16 lanes or more, behind an empty statement that LLVM cannot see through.

    LLVM 22 would shorten ``vpmovd2m`` and ``kmov`` to ``vmovmskps`` even for registers 16 to 31,
    which that cannot encode. It then reads another register.
    """
    count = mask.type.count
    order = [min(lane, count) for lane in range(max(count, 16))]
    padded = _shuffle(builder, mask, ir.Constant(mask.type, None), order)
    return builder.asm(ir.FunctionType(padded.type, [padded.type]), "", "=k,0", [padded], False)


@intrinsic
def mask_bits(typingctx: Any, mask: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        lanes = _in_mask_register(builder, args[0]) if "avx512bw" in features() else args[0]
        packed = builder.bitcast(lanes, ir.IntType(lanes.type.count))
        return packed if mask.lanes == 64 else builder.zext(packed, ir.IntType(64))

    return (types.int64(mask), codegen) if mask.dtype == types.boolean else None


def _permute(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    result = args[0]
    for lane in map(_I32, range(result.type.count)):  # LLVM folds this into shuffle instructions.
        picked = builder.extract_element(args[0], builder.extract_element(args[1], lane))
        result = builder.insert_element(result, picked, lane)
    return result


@intrinsic
def permute(typingctx: Any, value: Any, indices: Any) -> Any:
    return (value(value, indices), _permute) if value.lanes == indices.lanes else None


def _shuffles_bytes(bits: int, lanes: int) -> bool:
    """AVX2 cannot permute 16-bit lanes, but only the bytes within each half of a register."""
    return (bits, lanes) == (16, 16) and "avx2" in features()


def prepare_orders(indices: NDArray[Any]) -> NDArray[Any]:
    if not _shuffles_bytes(8 * indices.itemsize, indices.shape[-1]):
        return indices
    crosses = indices // 8 != np.arange(16) // 8
    return np.array(indices % 8 * 0x0202 + 0x0100 + crosses * 0x8080).astype(indices.dtype)


@intrinsic
def reorder(typingctx: Any, value: Any, order: Any) -> Any:
    def codegen(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if not _shuffles_bytes(order.dtype.bitwidth, order.lanes):
            return _permute(context, builder, sig, args)
        octets = ir.VectorType(ir.IntType(8), 32)
        own, wanted = (builder.bitcast(arg, octets) for arg in args)
        other = _shuffle(builder, own, own, [(i + 16) % 32 for i in range(32)])
        crossing = builder.xor(wanted, ir.Constant(octets, [0x80] * 32))  # That bit gives a zero.
        parts = (_x86(builder, "avx2.pshuf.b", *two) for two in ((own, wanted), (other, crossing)))
        return builder.bitcast(builder.or_(*parts), args[0].type)

    alike = (value.lanes, value.dtype.bitwidth) == (order.lanes, order.dtype.bitwidth)
    return (value(value, order), codegen) if alike else None


def _bind(names: str, emit: Callable[..., Any], returns: Any = None) -> None:
    """Numba's ``overload`` would compile a function for each operator and pair of types."""

    class Typing(templates.AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            typed = _typed(emit, operands, returns)
            return typed and typed[0]

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return _typed(emit, sig.args, returns)[1](context, builder, sig, args)

    for function in (getattr(operator, name) for name in names.split()):
        templates.infer_global(function)(Typing)
        for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
            lower_builtin(function, *operands)(lower)


def _bind_comparison(name: str, relation: str) -> None:
    _bind(
        name,
        lambda b, v, x, y: _compare(b, v, relation, x, y),
        lambda vector: Vector(types.boolean, vector.lanes),
    )


_bind("add iadd", _add)
_bind("sub isub", lambda b, v, *x: (b.fsub if v.is_float else b.sub)(*x))
_bind("mul imul", lambda b, v, *x: (b.fmul if v.is_float else b.mul)(*x))
_bind("truediv itruediv", lambda b, v, *x: b.fdiv(*x))
_bind("and_ iand", lambda b, v, *x: b.and_(*x))
_bind("or_ ior", lambda b, v, *x: b.or_(*x))
_bind("xor ixor", lambda b, v, *x: b.xor(*x))
_bind("lshift", lambda b, v, *x: b.shl(*x))
_bind("rshift", lambda b, v, *x: (b.ashr if v.is_signed else b.lshr)(*x))
for _name, _relation in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _bind_comparison(_name, _relation)
