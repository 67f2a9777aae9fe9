"""From Numba's typed statements to LLVM code, with short forms for the commonest.

Numba passes every array and range through memory, takes arrays apart for each call, and leaves it
to LLVM to undo both. Compile time goes with the number of instructions, and these forms more than
halve it. They mean what Numba's do, which translates all the other statements.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, lowering

_START, _STOP, _STEP = range(3)  # The fields of a range, and of its iterator.


class Lower(lowering.Lower):  # type: ignore[misc]
    """For an entry point."""

    def init(self) -> None:
        self._singly_assigned_vars: set[str] = set()
        self._values: dict[str, Any] = {}

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        """A variable that is assigned only once needs no memory."""
        if len(self.func_ir._definitions[name]) == 1 and name not in self.varmap:
            self._values[name] = value
        else:
            self.builder.store(value, self.getvar(name))

    def loadvar(self, name: str) -> Any:
        return self._values[name] if name in self._values else self.builder.load(self.getvar(name))

    def getvar(self, name: str) -> Any:
        if name not in self.varmap:
            kind = self.context.get_value_type(self.typeof(name))
            self.varmap[name] = cgutils.alloca_once(self.builder, kind)
        return self.varmap[name]

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """Numba would first look for forms with a constant operand, which only powers have."""
        if op in (operator.pow, operator.ipow):
            return super().lower_binop(resty, expr, op)
        signature, typing = self.fndesc.calltypes[expr], self.context.typing_context
        operands = list(map(self._cast_var, (expr.lhs, expr.rhs), signature.args))
        function = typing.resolve_value_type(op)
        exact = typing.resolve_function_type(function, signature.args, {})
        result = self.context.get_function(function, exact)(self.builder, operands)
        return self.context.cast(self.builder, result, signature.return_type, resty)

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if (address := self._element(value, index)) is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        dtype = self.typeof(value.name).dtype
        item = self.context.unpack_value(self.builder, dtype, address)
        return self.context.cast(self.builder, item, dtype, resty)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> None:
        if (address := self._element(target, index)) is None:
            super().lower_setitem(target, index, value, signature)
        else:
            dtype = self.typeof(target.name).dtype
            self.context.pack_value(self.builder, dtype, self._cast_var(value, dtype), address)

    def _element(self, array: Any, index: Any) -> Any:
        """The address of one element of a contiguous array. None for any other indexing."""
        context, builder = self.context, self.builder
        kind, key = self.typeof(array.name), self.typeof(index.name)
        is_tuple = isinstance(key, types.BaseTuple)
        keys = key.types if is_tuple else (key,)
        if not (
            isinstance(kind, types.Array)
            and (kind.layout, kind.aligned, kind.ndim) == ("C", True, len(keys))
            and all(isinstance(each, types.Integer) for each in keys)
        ):
            return None
        view, given = self.loadvar(array.name), self.loadvar(index.name)
        shape = array_field(context, builder, kind, view, "shape")
        offset = None
        for axis, each in enumerate(keys):
            size = builder.extract_value(shape, axis)
            at = _field(builder, given, axis) if is_tuple else given
            at = context.cast(builder, at, each, types.intp)
            if each.signed:
                is_negative = builder.icmp_signed("<", at, at.type(0))
                at = builder.select(is_negative, builder.add(at, size), at)
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, at, size, axis)
            offset = at if offset is None else builder.add(builder.mul(offset, size), at)
        return builder.gep(array_field(context, builder, kind, view, "data"), [offset])

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if expr.op == "call" and resty == types.range_state64_type:
            if self.typeof(expr.func.name) == self.context.typing_context.resolve_value_type(range):
                return self._range(resty, [self._cast_var(each, types.int64) for each in expr.args])
        elif expr.op in ("getiter", "iternext", "pair_first", "pair_second"):
            kind, value = self.typeof(expr.value.name), self.loadvar(expr.value.name)
            if (expr.op, kind) == ("getiter", types.range_state64_type):
                return self._iterator(resty, value)
            if (expr.op, kind) == ("iternext", types.range_iter64_type):
                return self._next(resty, value)
            if isinstance(kind, types.Pair):
                return _field(self.builder, value, int(expr.op == "pair_second"))
        return super().lower_expr(resty, expr)

    def _range(self, kind: Any, given: list[Any]) -> Any:
        zero, one = given[0].type(0), given[0].type(1)
        start, stop, step = [*(given if len(given) > 1 else [zero, *given]), one][:3]
        if not isinstance(step, ir.Constant) or step == zero:
            with cgutils.if_unlikely(self.builder, self.builder.icmp_signed("==", step, zero)):
                self.return_exception(ValueError, ("range() arg 3 must not be zero",), self.loc)
        return self._record(kind, start, stop, step)

    def _iterator(self, kind: Any, span: Any) -> Any:
        start, stop, step = (_field(self.builder, span, each) for each in (_START, _STOP, _STEP))
        counter = cgutils.alloca_once_value(self.builder, start)
        return self._record(kind, counter, stop, step)

    def _next(self, kind: Any, iterator: Any) -> Any:
        builder = self.builder
        counter, stop, step = (_field(builder, iterator, each) for each in (_START, _STOP, _STEP))
        value = builder.load(counter)
        builder.store(builder.add(value, step, flags=["nsw"]), counter)
        is_valid = builder.icmp_signed("<", value, stop)
        if not (isinstance(step, ir.Constant) and step.constant > 0):
            rises = builder.icmp_signed(">", step, step.type(0))
            is_valid = builder.select(rises, is_valid, builder.icmp_signed(">", value, stop))
        return self._record(kind, value, is_valid)

    def _record(self, kind: Any, *fields: Any) -> Any:
        record = self.context.get_value_type(kind)(ir.Undefined)
        for position, field in enumerate(fields):
            record = self.builder.insert_value(record, field, position)
        return record


class HelperLower(Lower):
    """For a function that only ``helper_call`` calls, which passes each argument whole."""

    def init(self) -> None:
        super().init()
        self._lowered: set[int] = set()

    def post_block(self, block: Any) -> None:
        """A loop of unknown length stays rolled: the hot ones have long bodies already."""
        self._lowered.add(id(block))
        if any(id(self.blocks[each]) in self._lowered for each in block.terminator.get_targets()):
            rolled = self.module.add_metadata(["llvm.loop.unroll.runtime.disable"])
            loop = self.module.add_metadata([self.builder.block.name, rolled])
            loop.operands = loop, rolled  # LLVM knows a loop's options by this reference to itself.
            self.builder.block.terminator.set_metadata("llvm.loop", loop)

    def setup_function(self, fndesc: Any) -> None:
        self.function = _declared(self.context, self.module, fndesc)
        self.entry_block = self.function.append_basic_block("entry")
        self.builder = ir.IRBuilder(self.entry_block)
        self.call_helper = self.call_conv.init_call_helper(self.builder)

    def extract_function_arguments(self) -> Any:
        self.fnargs = self.call_conv.get_arguments(self.function)
        return self.fnargs


def helper_call(fndesc: Any, library: Any) -> Any:
    """Numba's form of an implementation: the code of one call."""

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        callee = _declared(context, builder.module, fndesc)
        with builder.goto_entry_block():
            result = builder.alloca(callee.args[0].type.pointee)
        exception = builder.function.args[1]
        status = builder.call(callee, [result, exception, *arguments])
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            builder.ret(status)
        return context.get_returned_value(builder, fndesc.restype, builder.load(result))

    call.libs = (library,)  # type: ignore[attr-defined]
    return call


def _declared(context: Any, module: Any, fndesc: Any) -> Any:
    """As in Numba, it returns a status, and first takes pointers to its result and an exception."""
    if isinstance(fndesc.restype, types.Optional):
        raise TypeError(f"{fndesc.qualname} must return either a value or None, on all paths")
    usual = context.call_conv.get_function_type(fndesc.restype, ())
    arguments = [*usual.args, *map(context.get_value_type, fndesc.argtypes)]
    kind = ir.FunctionType(usual.return_type, arguments)
    function = cgutils.get_or_insert_function(module, kind, fndesc.mangled_name)
    if fndesc.inline:
        function.attributes.add("alwaysinline")
    return function


def array_field(context: Any, builder: Any, kind: Any, array: Any, name: str) -> Any:
    """Such as "data" or "shape"."""
    return builder.extract_value(array, context.data_model_manager[kind].get_field_position(name))


def _field(builder: Any, record: Any, position: int) -> Any:
    """The value itself if the record was just built, so that a constant is still known as one."""
    part = record
    while isinstance(part, ir.InsertValue):
        if list(part.indices) == [position]:
            return part.value
        part = part.aggregate
    return builder.extract_value(record, position)
