"""Plots of records that differ in one swept setting, for ``bench`` and ``turbo study``."""

from collections.abc import Iterable

from warpband import report


def add_sweep(
    page: report.Report,
    caption: str,
    xlabel: str,
    ylabel: str,
    points: Iterable[tuple[str, float, float]],
) -> None:
    """``points`` are each a curve's label, a setting and a figure. With none, nothing is added."""
    curves: dict[str, tuple[list[float], list[float]]] = {}
    for label, x, y in points:
        settings, figures = curves.setdefault(label, ([], []))
        settings.append(x)
        figures.append(y)
    if curves:
        report.plot_sweep(curves, xlabel=xlabel, ylabel=ylabel, ax=page.add_plot(caption))
