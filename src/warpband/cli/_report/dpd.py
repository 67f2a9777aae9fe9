"""The plots of a predistorter's effect."""

from matplotlib.axes import Axes

from warpband import report
from warpband._runtime.arrays import HostArray
from warpband.report._axes import COLOURS, MUTED


def add_plots(
    page: report.Report,
    sent: HostArray,
    outputs: dict[str, HostArray],
    *,
    sample_rate_hz: float,
    bandwidth_hz: float | None,
    frame_length: int | None = None,
) -> None:
    """One antenna's ``outputs`` before and after, by label, each aligned with ``sent``."""

    def axes(caption: str, *first: str) -> Axes:
        ax = page.add_plot(caption)
        ax.set_prop_cycle(color=[*first, COLOURS[1], COLOURS[0], *COLOURS[2:]])
        return ax

    shaded = " The band is shaded; what lies beside it leaks into other channels."
    report.plot_spectra(
        {"input": sent} | outputs,
        sample_rate_hz=sample_rate_hz,
        bandwidth_hz=bandwidth_hz,
        frame_length=frame_length,
        ax=axes("Spectra, each relative to its own level." + shaded * bool(bandwidth_hz), MUTED),
    )
    page.add_text(
        "Below, dots are samples and lines their means. A linear amplifier follows the dashes: a "
        "bend is static distortion, and the scatter about it is memory and noise."
    )
    pairs = {label: (sent, output) for label, output in outputs.items()}
    report.plot_am_am(pairs, ax=axes("AM/AM."))
    report.plot_am_pm(pairs, ax=axes("AM/PM."))
