"""Numba's inference of types, asked each question only once."""

import copy
import functools
import operator
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

from numba import types
from numba.core.typing import templates
from numba.extending import lower_builtin


@functools.cache
def remembering(context: Any) -> Any:
    """A copy of a typing context that keeps its answers, which every round asks for again."""
    own = copy.copy(context)
    of_call = functools.cache(functools.partial(context.resolve_function_type, kws={}))

    def resolve_function_type(function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or not all(isinstance(each, types.Type) for each in arguments):
            return context.resolve_function_type(function, arguments, keywords)
        return of_call(function, tuple(arguments))

    def resolve_value_type(value: Any) -> Any:
        """Not kept: an operator's type changes when a module that extends it is imported."""
        is_builtin = isinstance(value, BuiltinFunctionType)
        known = context._lookup_global(_STAND_INS.get(value, value)) if is_builtin else None
        return context.resolve_value_type(value) if known is None else known

    own.resolve_function_type, own.resolve_value_type = resolve_function_type, resolve_value_type
    return own


def _min() -> None:
    """Stands for ``min`` of numbers, of which Numba would compile one for each mix of types."""


def _max() -> None:
    """Likewise."""


def _choosing(function: Callable[[], None], beats: Callable[..., Any]) -> Callable[[], None]:
    @templates.infer_global(function)
    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        def generic(self, operands: Any, keywords: Any) -> Any:
            kind = self.context.unify_types(*operands)
            is_number = isinstance(kind, types.Integer | types.Float | types.Boolean)
            return kind(*[kind] * len(operands)) if is_number else None

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = signature.return_type
        test = context.get_function(beats, types.boolean(kind, kind))
        return functools.reduce(lambda a, b: builder.select(test(builder, (b, a)), b, a), values)

    return function


_STAND_INS = {min: _choosing(_min, operator.lt), max: _choosing(_max, operator.gt)}
