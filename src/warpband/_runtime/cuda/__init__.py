"""CUDA through CuPy: finding a GPU, compiling kernels, graphs, pinned memory and transfers."""

import importlib
from typing import Any


class _LazyCupy:
    """Stands for ``cupy``, which is optional and slow to import, until a name is needed."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Introspection must not import it.
            raise AttributeError(name)
        value = getattr(importlib.import_module("cupy"), name)
        setattr(self, name, value)
        return value


cp: Any = _LazyCupy()
