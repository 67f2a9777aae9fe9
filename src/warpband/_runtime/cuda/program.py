"""CUDA sources and their compile-time settings.

Every module that launches kernels has a function ``programs()``, which yields the variants that
``tools/check_kernels.py`` compiles without a GPU.
"""

import re
from dataclasses import dataclass
from pathlib import Path

OPTIONS = ("--std=c++17",)

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


@dataclass(frozen=True)
class Program:
    """A ``.cu`` file with the macros that specialise it."""

    path: Path
    macros: tuple[tuple[str, str], ...]

    @classmethod
    def beside(cls, module_file: str, name: str, /, **macros: object) -> "Program":
        """The file ``name`` in the folder of the Python module ``module_file``."""
        values = {key: int(v) if isinstance(v, bool) else v for key, v in macros.items()}
        return cls(Path(module_file).parent / name, tuple((k, str(v)) for k, v in values.items()))

    def source(self) -> str:
        """One self-contained text, so that CuPy's disk cache notices a change in a header."""
        defines = "".join(f"#define {name} {value}\n" for name, value in self.macros)
        return defines + _with_headers(self.path, set())


def _with_headers(path: Path, seen: set[Path]) -> str:
    """Paste each quoted include once, from beside the file or else from this folder."""

    def paste(match: re.Match[str]) -> str:
        header = (path.parent / match[1]).resolve()
        header = header if header.exists() else Path(__file__).parent / match[1]
        if header in seen:
            return ""
        seen.add(header)
        line = match.string.count("\n", 0, match.end()) + 2
        return f'{_with_headers(header, seen)}#line {line} "{path.name}"'

    return f'#line 1 "{path.name}"\n' + _INCLUDE.sub(paste, path.read_text(encoding="utf-8"))
