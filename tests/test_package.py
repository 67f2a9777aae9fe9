"""What ``import warpband`` offers."""

import subprocess
import sys
from pathlib import Path

import warpband


def test_every_public_package_is_an_attribute():
    folders = [path.parent.name for path in Path(warpband.__file__).parent.glob("*/__init__.py")]
    packages = {name for name in folders if not name.startswith("_")} - {"cli"}
    assert packages < set(dir(warpband))
    for name in packages:
        package = warpband.__getattr__(name)
        assert all(hasattr(package, public) for public in package.__all__)


def test_the_import_and_the_command_load_nothing_heavy():
    code = "import sys, warpband.cli; print(*{'numpy', 'numba', 'matplotlib'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
