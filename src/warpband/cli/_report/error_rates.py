"""The plots of ``warpband turbo ber`` and ``warpband trellis ber``."""

from typing import Literal

from warpband import report, sim
from warpband.cli._report.published import Published

_RATES: tuple[Literal["ber", "fer"], ...] = ("ber", "fer")


def add_plots(
    page: report.Report, curve: sim.ErrorCurve, label: str, published: Published | None = None
) -> None:
    bounded = not all(point.frame_errors for point in curve.points)
    for rate, noun in zip(_RATES, ("Bits", "Frames"), strict=True):
        known = published.points.get(rate) if published else None
        caption = f"{noun} decoded wrongly, with a 95 % confidence band."
        caption += " A triangle is the upper bound where no error was seen." * bounded
        if published and known:
            caption += f" The rings are from {published.path.name}."
        ax = page.add_plot(caption)
        report.plot_error_rate(curve, rate=rate, label=label, published=known, ax=ax)
