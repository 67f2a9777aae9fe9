"""Rates that were estimated by counting, against SNR."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator
from matplotlib.typing import ColorType

from warpband import sim
from warpband._runtime import checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import InputError
from warpband.report import _axes
from warpband.sim._conformance import MAX_MISSES


def plot_error_rate(
    ebn0_db: Any,
    rates: Any,
    *,
    intervals: Any = None,
    label: str | None = None,
    published: tuple[Any, Any] | None = None,
    published_label: str = "published",
    ax: Axes | None = None,
) -> Axes:
    """One error-rate curve on a logarithmic scale; call it again with ``ax`` to add another.

    ``intervals`` is ``[points, 2]``, and is drawn as a band. A rate of zero has no place on this
    scale, so a triangle marks the top of its interval instead. ``published`` is a pair (Eb/N0 in
    dB, rates), drawn as rings in the curve's colour.
    """
    x = _axes.numbers("ebn0_db", ebn0_db)
    y = _shares("rates", _axes.numbers("rates", rates, x.shape))
    if intervals is not None:
        intervals = _shares("intervals", _axes.numbers("intervals", intervals, (len(x), 2)))
    if published is not None:
        published = _axes.points("published", published, "Eb/N0 in dB, rates")
        _shares("published[1]", published[1])
    ax = _axes.given_or_new(ax)
    colour = _draw(ax, x, y, intervals, label)
    if published is not None:
        name = _axes.literal(published_label)
        ax.plot(*published, "o", color=colour, mfc="none", ms=8, mew=0.9, label=name)
    return _axes.finish(ax, "Eb/N0 (dB)", "Error rate")


def plot_detection_curve(
    misses: Mapping[float, sim.Count],
    *,
    required_snr_db: float | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The share of preambles missed at each SNR in dB, with its 95 % confidence band.

    ``required_snr_db`` marks where 99 % must be detected: the curve has to pass below that cross.
    """
    if not isinstance(misses, Mapping):
        raise checks.refusal("misses", misses, "a dictionary of sim.Count, by SNR in dB")
    x = _axes.numbers("the SNRs of misses", list(misses))
    counts = [checks.instance("each of misses", count, sim.Count) for count in misses.values()]
    if required_snr_db is not None:
        required_snr_db = checks.number("required_snr_db", required_snr_db)
    ax = _axes.given_or_new(ax)
    rates, intervals = np.array([c.rate for c in counts]), np.array([c.interval for c in counts])
    colour = _draw(ax, x, rates, intervals, label)
    ax.axhline(MAX_MISSES, color=_axes.MUTED, lw=0.8, ls="--", zorder=1)
    if required_snr_db is not None:
        ax.plot(required_snr_db, MAX_MISSES, "X", color=colour, mec="white", mew=0.7, ms=10)
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g} %")
    return _axes.finish(ax, "SNR (dB)", "Preambles missed")


def _shares(name: str, values: HostArray) -> HostArray:
    if (stray := values[~((values >= 0) & (values <= 1))]).size:
        raise InputError(f"{name} must lie from 0 to 1, got {stray[0]}")
    return values


def _draw(
    ax: Axes, x: HostArray, rates: HostArray, intervals: HostArray | None, label: str | None
) -> ColorType:
    order = np.argsort(x)
    x, rates, seen = x[order], rates[order], rates[order] > 0
    if not ax.has_data() and not seen.any() and intervals is None:
        ax.update_datalim([(x[0], 1e-6), (x[-1], 1)])  # Nothing else gives the scale a range.
    curve = np.where(seen, rates, np.nan)
    (line,) = ax.plot(x, curve, marker="o", ms=3.5, lw=1.4, label=_axes.literal(label))
    colour = line.get_color()
    if intervals is not None:
        low, high = intervals[order].T
        # A lower edge at or near zero would stretch the scale over decades that hold no data.
        low = np.maximum(low, curve / 30)
        ax.fill_between(x, low, high, where=seen.tolist(), color=colour, alpha=0.18, lw=0)
        alone = seen & ~np.append(seen[1:], False) & ~np.append(False, seen[:-1])
        ax.vlines(x[alone], low[alone], high[alone], color=colour, alpha=0.3, lw=5)
        ax.plot(x[~seen], high[~seen], "v", color=colour, mfc="none", ms=6)
    ax.set_yscale("log", nonpositive="mask")
    ax.yaxis.set_major_locator(LogLocator(numticks=14))
    ax.yaxis.set_minor_formatter(NullFormatter())
    bottom, top = np.log10([ax.dataLim.minposy, ax.dataLim.y1])
    ax.update_datalim([(x[0], 10 ** np.floor(bottom)), (x[0], 10 ** np.ceil(top))])
    if top - bottom > 5:
        ax.yaxis.set_minor_locator(NullLocator())
    ax.autoscale_view()
    return colour
