"""The plots of ``warpband bench``, from the rows of its JSON."""

from collections.abc import Callable
from typing import Any

from warpband import report
from warpband._runtime.words import counted
from warpband.cli._common import figure
from warpband.cli._report.sweeps import add_sweep
from warpband.report import _axes
from warpband.report._sweep import label_plainly

Row = dict[str, Any]

_PLACES = {"host": "host to host", "pinned": "pinned, host to host", "gpu": "data on the GPU"}
_OTHERS = {"baseline": "o", "peer": "D", "ceiling": "|"}  # With their markers.
_SWEEPS: dict[str, tuple[str, str, bool, Callable[[Row], tuple[str, str]]]] = {
    # The swept setting, its axis, whether time is drawn and not rate; a row's plot and its curve.
    "prach": (
        *("ports", "Ports", True),
        lambda s: (
            f"One occasion of format {s['format']}, searched for {s['preambles']} preambles.",
            f"zcz {s['zero_correlation_zone']}",
        ),
    ),
    "turbo": (
        *("batch", "Code blocks in a call", False),
        lambda s: (f"K = {s['block_size']}, {s['iterations']} iterations.", _PLACES[s["data"]]),
    ),
    "dpd": (
        *("antennas", "Antennas", False),
        lambda s: (
            f"Order {s['order']}, {_PLACES[s['data']]}; all antennas' samples together.",
            counted(s["taps"], "tap"),
        ),
    ),
}


def add_plots(page: report.Report, block: str, rows: list[Row]) -> None:
    """One block's main cases, for each unit that has several, and then its sweeps."""
    by_unit: dict[str, list[Row]] = {}
    sweeps: dict[str, list[tuple[str, float, float]]] = {}
    for row in rows:
        if row["group"] == "main":
            by_unit.setdefault(row["unit"], []).append(row)
        elif row["group"] == "sweep":
            setting, xlabel, timed, names = _SWEEPS[block]
            caption, label = names(row["settings"] | {"data": row["data"]})
            ylabel = "Median time (µs)" if timed else f"Rate ({row['unit']})"
            y = 1e6 * row["median_s"] if timed else row["rate"]
            sweeps.setdefault(caption, []).append((label, row["settings"][setting], y))
    for unit, cases in by_unit.items():
        if len(cases) > 1:
            _add_rates(page, unit, cases)
    if sweeps:
        page.add_text("Sweeps, in which each point is timed more briefly than the cases above:")
    for caption, points in sweeps.items():
        add_sweep(page, caption, xlabel, ylabel, points)


def _add_rates(page: report.Report, unit: str, rows: list[Row]) -> None:
    """A line for each case, under its name, with a mark for each rate that was measured."""
    ax = page.add_plot("Each case's rate at its median time. The tables below have the details.")
    ax.plot([row["rate"] for row in rows], range(len(rows)), "o", zorder=3, label="warpband")
    for (kind, marker), colour in zip(_OTHERS.items(), _axes.COLOURS[1:], strict=False):
        others = [(o, y) for y, row in enumerate(rows) for o in row["against"] if o["kind"] == kind]
        if others:
            rates, places = [other["rate"] for other, _ in others], [y for _, y in others]
            ax.plot(rates, places, marker, color=colour, mfc="none", mew=1.4, label=kind)
    names = [row["case"] + ", on the GPU" * (row["data"] == "gpu") for row in rows]
    for y, (name, row) in enumerate(zip(names, rows, strict=True)):
        for x, side, text in (0, "left", name), (1, "right", figure(row["rate"])):
            ax.annotate(
                _axes.literal(text),
                (x, y),
                (0, 6),
                xycoords=ax.get_yaxis_transform(),
                textcoords="offset points",
                ha=side,
                size="small",
                color=_axes.COLOURS[0] if x else _axes.INK,
            )
    ax.set(xscale="log", ylim=(len(rows) - 0.5, -0.8))
    ax.set_yticks(range(len(rows)), [])
    ax.set_xlim(ax.dataLim.x0 / 2, ax.dataLim.x1 * 2)
    label_plainly(ax.xaxis, *ax.get_xlim())
    ax.grid(False, axis="x")
    ax.tick_params(left=False)
    ax.spines["left"].set_visible(False)
    whole: Any = ax.figure
    needed = 0.9 + 0.063 * max(map(len, names)), 0.9 + 0.34 * len(rows)  # In inches.
    whole.set_size_inches(*map(max, needed, whole.get_size_inches()))
    _axes.finish(ax, f"Rate ({unit})", "")
