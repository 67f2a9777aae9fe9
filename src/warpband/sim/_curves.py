"""Curves against SNR: the points that were listed, and those that a search for a target adds."""

import abc
import importlib
import time
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from numpy.typing import ArrayLike

from warpband._runtime import arrays, checks
from warpband._runtime.backend import Backend
from warpband._runtime.errors import InputError, Setting
from warpband.sim._campaign import Campaign, Options, checked_progress
from warpband.sim._counts import Count, Tally
from warpband.sim._pieces import Experiment, Point, StoppingRule
from warpband.sim._results import Axis, ErrorCurve
from warpband.sim._search import RequiredSnr, Search

MAX_POINTS = 1000
"""The most SNRs that a curve may be given."""


class CurveOptions(Options, total=False):
    """The settings that every curve takes; `turbo_ber` describes them."""

    frames: int | None
    frame_errors: int | None
    target_bler: float | None
    progress: Callable[[Any], object] | None


class Link(Experiment):
    """An experiment whose points make a curve."""

    @property
    @abc.abstractmethod
    def frame_bits(self) -> int:
        """Of the message or payload."""

    @abc.abstractmethod
    def label(self) -> str: ...

    @abc.abstractmethod
    def settings(self, backend: Backend) -> dict[str, Any]:
        """All that decides how a frame fares, in values that JSON can hold."""

    @abc.abstractmethod
    def rates(self, snr_db: float, tally: Tally) -> Any:
        """A point of the result, from at least one frame."""

    def code_rate(self, revision: int | None = None) -> float | None:
        """Message bits for each sent bit, as that revision counts them: by default, today's."""
        return None


def count_curves(
    links: Sequence[Link],
    axis: Axis,
    snr_db: ArrayLike | None,
    options: CurveOptions,
    as_list: bool = False,
) -> Any:
    """One campaign over the links. It gives a list of curves, or else the only one."""
    sweep = Sweep(axis, snr_db, **options)
    with Campaign(**sweep.options) as campaign:
        each = [link.settings(campaign.backend) for link in links]
        columns = {name: [settings[name] for settings in each] for name in each[0]}
        campaign.begin({k: v[0] if v.count(v[0]) == len(v) else v for k, v in columns.items()})
        curves = sweep.count(campaign, links, as_list)
    return curves if as_list else curves[0]


class Sweep:
    """Which points to count, and where each ends. All is checked before a campaign opens."""

    def __init__(
        self,
        axis: Axis,
        snr_db: ArrayLike | None,
        *,
        frames: int | None = None,
        frame_errors: int | None = None,
        target_bler: float | None = None,
        progress: Callable[[Any], object] | None = None,
        **options: Unpack[Options],
    ) -> None:
        self.options = options
        self._tell = checked_progress(progress)
        self._search = None
        self._stop = StoppingRule(frames, frame_errors)
        if target_bler is not None:
            self._search = Search(target_bler, axis.limits_db, frames, frame_errors)
            self._stop = self._search.listed_stop
        elif snr_db is None:
            raise InputError(
                "give ", Setting(f"{axis.field}="), ", ", Setting("target_bler="), " or both"
            )
        self.listed = [] if snr_db is None else _levels(axis, snr_db)

    def count(
        self, campaign: Campaign, links: Sequence[Link], as_list: bool = False
    ) -> list[ErrorCurve[Any]]:
        curves = [
            _Curve(link, campaign, f"curve {number}, " * (len(links) > 1))
            for number, link in enumerate(links, 1)
        ]
        before = sum(curve.bits_counted() for curve in curves)
        importlib.import_module("scipy.special")  # For the intervals: no time spent on frames.
        start = time.perf_counter()

        def so_far() -> list[ErrorCurve[Any]]:
            seconds = time.perf_counter() - start
            bits = sum(curve.bits_counted() for curve in curves) - before
            return [curve.result(seconds, bits / seconds) for curve in curves]

        def count(points: list[Point]) -> None:
            for _ in campaign.count(points):
                self._tell(so_far() if as_list else so_far()[0])

        count([curve.add(db, self._stop) for curve in curves for db in self.listed])
        if search := self._search:
            while wave := [(c, db) for c in curves for db in search.wanted(c.counts())]:
                count([curve.add(db, search.stop) for curve, db in wave])
            for curve in curves:
                curve.points.sort(key=lambda point: point.snr_db)
                curve.required = search.result(curve.counts())
        return so_far()


class _Curve:
    """One link's points in a campaign. Their names start with ``prefix``."""

    def __init__(self, link: Link, campaign: Campaign, prefix: str) -> None:
        self.points: list[Point] = []
        self.required: RequiredSnr | None = None
        self._link = link
        self._tallies = campaign.tallies
        self._prefix = prefix
        self._label = link.label()
        if campaign.outdated:
            self._label += f" (counted with {campaign.outdated})"
        self._settings = link.settings(campaign.backend) | campaign.own_settings
        self._code_rate = link.code_rate(self._settings.get("revision", 1))

    def add(self, snr_db: float, stop: StoppingRule) -> Point:
        draws = f"{snr_db} dB"  # Alike in every curve, so a link fares as it would alone.
        self.points.append(Point(self._prefix + draws, self._link, snr_db, stop, draws))
        return self.points[-1]

    def bits_counted(self) -> int:
        own = (tally for name, tally in self._tallies.items() if name.startswith(self._prefix))
        return self._link.frame_bits * sum(tally.frames for tally in own)

    def counts(self) -> dict[float, Count]:
        return {db: Count(tally.frame_errors, tally.frames) for db, tally in self._begun()}

    def result(self, seconds: float, bits_per_s: float) -> ErrorCurve[Any]:
        return ErrorCurve(
            label=self._label,
            settings=self._settings,
            code_rate=self._code_rate,
            points=tuple(self._link.rates(db, tally) for db, tally in self._begun()),
            required=self.required,
            seconds=seconds,
            bits_per_s=bits_per_s,
        )

    def _begun(self) -> list[tuple[float, Tally]]:
        every = ((point.snr_db, self._tallies.get(point.name, Tally())) for point in self.points)
        return [(snr_db, tally) for snr_db, tally in every if tally.frames]


def _levels(axis: Axis, snr_db: ArrayLike) -> list[float]:
    given = arrays.intake(axis.field, snr_db, "iuf")
    if not 1 <= given.size <= MAX_POINTS:
        raise InputError(
            Setting(axis.field), f" must hold 1 to {MAX_POINTS} values, got {given.size}"
        )
    checked = (checks.number(axis.field, db, *axis.limits_db) for db in arrays.to_host(given).flat)
    # Rounded, so that a sum of steps and a typed value are the same point, with the same frames.
    return list(dict.fromkeys(round(db, 6) + 0.0 for db in checked))
