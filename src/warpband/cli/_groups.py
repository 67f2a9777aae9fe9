"""Options that several commands take together, declared once as the fields of a dataclass."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer sees a dataclass parameter's fields in its place, and the command gets an instance."""
    outer = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in outer if dataclasses.is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [
        inner.replace(kind=inner.KEYWORD_ONLY)
        for each in outer
        for inner in (fields[each.name].values() if each.name in groups else [each])
    ]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        gathered = {
            name: group(**{field: values.pop(field) for field in fields[name]})
            for name, group in groups.items()
        }
        command(**values, **gathered)

    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in flat}
    return run


def given(**options: Any) -> dict[str, Any]:
    """Those that were not left out."""
    return {name: value for name, value in options.items() if value is not None}


def flag(name: str) -> str:
    """How a parameter is typed.

    >>> flag("block_size")
    '--block-size'
    """
    return f"--{name.replace('_', '-')}"
