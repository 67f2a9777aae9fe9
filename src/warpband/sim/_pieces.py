"""The work of a campaign: points to count, and the pieces that they are cut into."""

import abc
import dataclasses
import hashlib
from dataclasses import dataclass

from warpband._runtime.backend import Backend, Placement
from warpband.sim._counts import Tally


class Experiment(abc.ABC):
    """What is done to a frame. It is frozen, small, and travels to the workers in each piece."""

    @abc.abstractmethod
    def piece_frames(self, first: int, backend: Backend) -> int:
        """How many frames the piece that starts at frame ``first`` should have."""

    @abc.abstractmethod
    def run(self, piece: "Piece", placement: Placement) -> Tally:
        """Count a piece. The result depends on nothing else than it and the back end."""


@dataclass(frozen=True)
class Point:
    """Frames at one SNR, until there are ``frames`` of them or ``frame_errors`` have failed."""

    name: str
    """Its own within a campaign. With the seed, it decides the random numbers."""
    experiment: Experiment
    snr_db: float
    frames: int
    frame_errors: int | None = None


@dataclass(frozen=True)
class Piece:
    """A point's frames from ``first`` on. It ends early at its ``frame_errors``-th failure."""

    point: Point
    seed: int
    first: int
    frames: int
    frame_errors: int | None

    @property
    def key(self) -> int:
        """64 bits for the point's random numbers."""
        digest = hashlib.sha256(f"{self.seed} {self.point.name}".encode()).digest()
        return int.from_bytes(digest[:8], "little")


class Ledger:
    """Hands out a point's pieces, and adds their tallies in the order of the frames.

    So ``tally`` is always what one process would have counted on its way, whichever piece is done
    first. A piece that turns out to hold the last error is run again, to end on that very frame.
    """

    def __init__(self, point: Point, seed: int, tally: Tally) -> None:
        self.point, self.tally = point, tally
        self.running = 0
        self._seed, self._next = seed, tally.frames
        self._early: dict[int, tuple[Piece, Tally]] = {}
        self._again: Piece | None = None

    @property
    def finished(self) -> bool:
        left = self._errors_left
        return self.tally.frames >= self.point.frames or (left is not None and left <= 0)

    @property
    def has_work(self) -> bool:
        if self._again is not None:
            return True
        left = self._errors_left
        if left is not None and left <= sum(part.frame_errors for _, part in self._early.values()):
            return False
        return self._next < self.point.frames

    def take(self, backend: Backend) -> Piece:
        """The next piece to run, while it ``has_work``."""
        self.running += 1
        if self._again is not None:
            piece, self._again = self._again, None
            return piece
        point, first = self.point, self._next
        self._next = min(first + point.experiment.piece_frames(first, backend), point.frames)
        return Piece(point, self._seed, first, self._next - first, self._errors_left)

    def enter(self, piece: Piece, tally: Tally) -> None:
        """Take in a piece's result."""
        self.running -= 1
        self._early[piece.first] = piece, tally
        while not self.finished and self.tally.frames in self._early:
            (piece, tally), left = self._early.pop(self.tally.frames), self._errors_left
            if left is not None and piece.frame_errors != left <= tally.frame_errors:
                self._again = dataclasses.replace(piece, frame_errors=left)
                self._next = self.point.frames
            else:
                self.tally = self.tally.plus(tally)

    @property
    def _errors_left(self) -> int | None:
        limit = self.point.frame_errors
        return None if limit is None else limit - self.tally.frame_errors
