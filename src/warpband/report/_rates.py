"""Rates that were estimated by counting, against SNR."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter, NullLocator
from matplotlib.typing import ColorType

from warpband import sim
from warpband._runtime import checks
from warpband._runtime.arrays import HostArray
from warpband._runtime.errors import Setting
from warpband._summaries.error_rates import Curves, short_labels
from warpband.report import _axes
from warpband.report._published import RATES

_RATES = {"ber": "Bit error rate", "fer": "Frame error rate", "bler": "Block error rate"}
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_DASHES = ":", "--", "-."  # After the first transmission, the second and the third.


def plot_error_rate(
    curve: sim.ErrorCurve[Any] | Curves,
    *,
    rate: Literal["ber", "fer", "bler"] | None = None,
    label: str | None = None,
    published: tuple[Any, Any] | None = None,
    published_label: str = "published",
    ax: Axes | None = None,
) -> Axes:
    """Draw BER or BLER against SNR, with its 95 % confidence band.

    A rate of zero has no place on a logarithmic scale, so a triangle marks the top of its interval
    instead. A bar marks the SNR for a target. A single curve with HARQ also shows the BLER after
    each transmission.

    Args:
        curve: What a campaign gave: one curve, or a list.
        rate: "ber", the default, or "fer". Transport blocks have only "bler".
        label: A name for the legend, in place of a single curve's own.
        published: A pair (SNRs in dB, rates) from elsewhere, drawn as rings.
        published_label: Its name in the legend.
        ax: The axes to draw on. By default a new figure's.

    Returns:
        The axes.

    Raises:
        InputError: The curves have no points, no such rate or different kinds of SNR.

    Examples:
        >>> curve = sim.turbo_ber(block_size=40, ebn0_db=[0, 1, 2], frames=20)
        >>> report.plot_error_rate(curve, rate="fer").figure.savefig("bler.png")
    """
    curves = checked_curves("curve", curve)
    axis = curves[0].points[0].axis
    names = RATES[axis.field]
    rate = names[0] if rate is None else checks.choice("rate", rate, names)  # type: ignore[assignment]
    if published is not None:
        published = _axes.points("published", published, f"{axis.title} in dB, rates")
        if (outside := published[1][(published[1] < 0) | (published[1] > 1)]).size:
            raise _axes.fault("published", f"have rates from 0 to 1, got {outside[0]}")
    ax, labels = _prepared(ax, curves, label)
    for each, name in zip(curves, labels, strict=True):
        x, y, low, high = _columns(each, str(rate), f"{rate}_interval")
        colour = _draw(ax, x, np.where(y > 0, y, np.nan), low, high, name)
        last = ax.lines[-1]
        ax.plot(x[y == 0], high[y == 0], "v", color=colour, mfc="none", ms=6)
        if rate == "bler" and len(curves) == 1:
            rows = _sorted([(p.snr_db, *p.bler_by_transmission[:-1]) for p in each.points])[1:]
            for number, (lost, dashes) in enumerate(zip(rows, _DASHES, strict=False), 1):
                after = f"after transmission {number}"
                ax.plot(
                    x,
                    np.where(lost > 0, lost, np.nan),
                    f".{dashes}",
                    color=colour,
                    lw=1,
                    ms=3,
                    label=after,
                )
            last.remove()  # So that the legend counts upwards.
            ax.add_line(last)
        if rate != "ber" and (found := each.required):
            ax.axhline(found.bler, color=_axes.MUTED, lw=0.8, ls="--", zorder=1)
            if not math.isnan(found.snr_db):
                edges = np.clip(found.interval_db, x[0], x[-1])
                ax.plot(edges, [found.bler] * 2, "|-", color=_axes.INK, lw=1, ms=7, zorder=3)
    if published is not None:
        name = _axes.literal(published_label)
        ring = colour if len(curves) == 1 else _axes.INK
        ax.plot(*published, "o", color=ring, mfc="none", ms=8, mew=0.9, label=name)
    return _axes.finish(_in_decades(ax), f"{axis.title} (dB)", _RATES[str(rate)])


def plot_throughput(
    curve: sim.ErrorCurve[sim.BlockErrorRate] | Curves,
    *,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the throughput of transport blocks against Es/N0, with its 95 % confidence band.

    Args:
        curve: What ``sim.ldpc_bler`` or ``sim.turbo_bler`` gave, for one MCS or several.
        label: A name for the legend, in place of a single curve's own.
        ax: The axes to draw on. By default a new figure's.

    Returns:
        The axes.

    Raises:
        InputError: The curve is not one of transport blocks.

    Examples:
        >>> curves = sim.turbo_bler(mcs=[0, 9], prbs=1, esn0_db=[0, 9], frames=2)
        >>> report.plot_throughput(curves).figure.savefig("throughput.png")
    """
    curves = checked_curves("curve", curve)
    if not isinstance(curves[0].points[0], sim.BlockErrorRate):
        raise _axes.fault("curve", "be of transport blocks, as turbo_bler gives it")
    ax, labels = _prepared(ax, curves, label)
    for each, name in zip(curves, labels, strict=True):
        x, *rates = _columns(each, "throughput_bits_per_s", "throughput_interval_bits_per_s")
        y, low, high = np.divide(rates, 1e6)
        _draw(ax, x, y, low, high, name)
    ax.set_ylim(0, 1.05 * ax.dataLim.y1)
    return _axes.finish(ax, "Es/N0 (dB)", "Throughput (Mbit/s)")


def checked_curves(name: str, value: Any) -> Curves:
    """One curve or several, as a list. They have points, and share their axis."""
    listed = (
        checks.few(name, value, _axes.MAX_CURVES) if isinstance(value, list | tuple) else [value]
    )
    curves = [checks.instance(name, each, sim.ErrorCurve) for each in listed]
    if not curves or not all(curve.points for curve in curves):
        raise _axes.fault(name, "have points")
    if len(titles := {curve.points[0].axis.title for curve in curves}) > 1:
        raise _axes.fault(name, f"have one axis, got {' and '.join(sorted(titles))}")
    return curves


def _prepared(ax: Axes | None, curves: Curves, label: str | None) -> tuple[Axes, list[str]]:
    """Axes with a colour for each curve, and their labels."""
    if len(curves) > 1:
        checks.unused("several curves", label=label)
    ax = _axes.given_or_new(ax)
    if len(curves) > len(_axes.COLOURS):
        ax.set_prop_cycle(color=colormaps["turbo"](np.linspace(0.03, 0.97, len(curves))))
    return ax, short_labels(curves) if label is None else [label]


def _columns(curve: sim.ErrorCurve[Any], value: str, interval: str) -> HostArray:
    return _sorted([(p.snr_db, getattr(p, value), *getattr(p, interval)) for p in curve.points])


def plot_detection_curve(
    misses: Mapping[float, sim.Count],
    *,
    required_snr_db: float | None = None,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the missed-detection rate of PRACH against SNR, with its 95 % confidence band.

    The scale is logarithmic but for its lowest step, which reaches zero.

    Args:
        misses: The counts by SNR in dB, such as the ``curve`` of a ``sim.Conformance``.
        required_snr_db: The SNR at which 99 % must be detected. The curve has to pass below the
            cross that marks it.
        label: A name for the legend.
        ax: The axes to draw on. By default a new figure's.

    Returns:
        The axes.

    Raises:
        InputError: ``misses`` is not a dictionary of ``sim.Count`` by finite SNRs.

    Examples:
        >>> misses = {-18: sim.Count(90, 1000), -16: sim.Count(3, 1000)}
        >>> ax = report.plot_detection_curve(misses, required_snr_db=-14.5)
        >>> ax.figure.savefig("misses.png")
    """
    if not isinstance(misses, Mapping):
        raise checks.refusal("misses", misses, "a dictionary of sim.Count, by SNR in dB")
    name = "the SNRs of ", Setting("misses")
    if not np.isfinite(x := _axes.numbers(name, list(misses))).all():
        raise _axes.fault(name, "be finite, got NaN or infinity")
    counts = [checks.instance(_axes.each("misses"), count, sim.Count) for count in misses.values()]
    if required_snr_db is not None:
        required_snr_db = checks.number("required_snr_db", required_snr_db)
    ax = _axes.given_or_new(ax)
    x, y, low, high = _sorted([(db, c.rate, *c.interval) for db, c in zip(x, counts, strict=True)])
    colour = _draw(ax, x, y, low, high, label)
    ax.axhline(sim.MAX_MISS_RATE, color=_axes.MUTED, lw=0.8, ls="--", zorder=1)
    if required_snr_db is not None:
        ax.plot(required_snr_db, sim.MAX_MISS_RATE, "X", color=colour, mec="white", mew=0.7, ms=10)
    finest = 10.0 ** -max(3, int(math.log10(max(count.trials for count in counts))))
    ax.set_yscale("symlog", linthresh=finest, linscale=0.6, subs=range(2, 10))
    ax.set_ylim(-0.15 * finest, 1.3)
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g} %")
    return _axes.finish(ax, "SNR (dB)", "Preambles missed")


def _sorted(rows: list[tuple[float, ...]]) -> HostArray:
    """The columns of rows that start with an SNR, in its rising order."""
    return np.array(sorted(rows), float).T


def _draw(
    ax: Axes, x: HostArray, y: HostArray, low: HostArray, high: HostArray, label: str | None
) -> ColorType:
    """A curve in its band. NaN leaves a gap, and a point between gaps gets a bar."""
    (line,) = ax.plot(x, y, marker="o", ms=3.5, lw=1.4, label=_axes.literal(label))
    colour = line.get_color()
    seen = ~np.isnan(y)
    ax.fill_between(x, low, high, where=seen.tolist(), color=colour, alpha=0.18, lw=0)
    alone = seen & ~np.append(seen[1:], False) & ~np.append(False, seen[:-1])
    ax.vlines(x[alone], low[alone], high[alone], color=colour, alpha=0.3, lw=5)
    return colour


def _power_of_ten(value: float, _: object = None) -> str:
    """As text. Matplotlib would set a formula, whose parser takes half a second to start."""
    return "10" + str(round(math.log10(value))).translate(_SUPERSCRIPTS)


def _in_decades(ax: Axes) -> Axes:
    """A logarithmic scale that holds all that is drawn, and two labelled ticks at least."""
    top = math.ceil(math.log10(ax.dataLim.y1))
    bottom = min(math.floor(math.log10(ax.dataLim.minposy)), top - 1)
    ax.set_ylim(10.0**bottom, 10 ** (top + 0.03 * (top - bottom)))
    ax.set_yscale("log", nonpositive="mask")
    ax.yaxis.set_major_locator(LogLocator(numticks=14))
    ax.yaxis.set_major_formatter(_power_of_ten)
    ax.yaxis.set_minor_formatter(NullFormatter())
    if top - bottom > 6:
        ax.yaxis.set_minor_locator(NullLocator())
    return ax
