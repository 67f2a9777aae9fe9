"""Python's collector of cycles, held back where it would find little."""

import contextlib
import gc
from collections.abc import Iterator

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


@contextlib.contextmanager
def seldom_collecting() -> Iterator[None]:
    """For compilation, which makes millions of objects that mostly stay."""
    usual, *older = gc.get_threshold()
    gc.set_threshold(usual and max(usual, _OBJECTS_BETWEEN_COLLECTIONS), *older)
    try:
        yield
    finally:
        gc.set_threshold(usual, *older)


@contextlib.contextmanager
def not_collecting() -> Iterator[None]:
    """For a command that is soon over. What it leaves counts as old, and starts no collection."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()
