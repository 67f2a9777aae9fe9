"""Other people's error rates, to draw beside a campaign's: the ``--published`` option."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from warpband._runtime.errors import AbsentNameError, InputError
from warpband.cli._report import Request

if TYPE_CHECKING:
    from warpband._runtime.arrays import HostArray

MAX_POINTS = 1000

PublishedFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="Points for the report: a table with ebn0_db, and ber, fer or both."
    ),
]


@dataclass(frozen=True)
class Published:
    path: Path
    points: dict[str, tuple["HostArray", "HostArray"]]
    """Eb/N0 and rates, under "ber" and "fer"."""


def read_published(path: Path | None, report: Request | None) -> Published | None:
    """Call it before the campaign, so that a bad file costs no time."""
    if path is None:
        return None
    if report is None:
        raise InputError("--published is drawn in the report, so it needs --report")
    import numpy as np

    ebn0_db = _column(path, "ebn0_db")
    rates = {name: found for name in ("ber", "fer") if (found := _column(path, name)) is not None}
    # A file without names, such as .npy, gives all its numbers for any name.
    if ebn0_db is None or not rates or (len(rates) > 1 and np.array_equal(ebn0_db, rates["ber"])):
        raise InputError(f"--published {path} must have the columns ebn0_db, and ber, fer or both")
    if len(set(ebn0_db)) < len(ebn0_db):
        raise InputError(f"--published {path} repeats an Eb/N0; keep the rows of one curve")
    for name, values in rates.items():
        if values.shape != ebn0_db.shape or values.min() < 0 or values.max() > 1:
            raise InputError(f"--published {path} must have a {name} from 0 to 1 for each Eb/N0")
    return Published(path, {name: (ebn0_db, values) for name, values in rates.items()})


def _column(path: Path, name: str) -> "HostArray | None":
    import numpy as np

    from warpband import io

    try:
        values = io.read_array(path, variable=name).ravel()
    except InputError as error:
        if isinstance(error.__cause__, AbsentNameError):
            return None
        raise
    if (
        values.dtype.kind == "c"
        or not 0 < len(values) <= MAX_POINTS
        or not np.isfinite(values).all()
    ):
        raise InputError(f"--published {path} must have 1 to {MAX_POINTS} real numbers as {name}")
    return values
