"""The page of ``warpband prach conformance``."""

from collections.abc import Sequence

from warpband import report, sim


def add_curves(page: report.Report, outcomes: Sequence[sim.Conformance]) -> None:
    """A section for each format and spacing, with a plot for each channel."""
    page.add_text(
        "The curves below show the preambles missed at each SNR, with 95 % confidence bands. Each "
        "must pass under the cross of its colour, which is the requirement. A triangle is the "
        "upper bound where none was missed."
    )
    cells: dict[str, list[sim.Conformance]] = {}
    for outcome in outcomes:
        config = outcome.requirement.config
        title = f"Format {config.format}, {config.spacing_hz / 1e3:g} kHz"
        cells.setdefault(title, []).append(outcome)
    for title, members in cells.items():
        page.add_section(title, passed=all(outcome.passed for outcome in members))
        axes = {}
        for outcome in members:
            test = outcome.requirement
            if test.fading not in axes:
                fading = f"TDLC300-100 fading, {test.offset_hz:g} Hz of frequency offset."
                axes[test.fading] = page.add_plot(fading if test.fading else "White noise.")
            report.plot_detection_curve(
                outcome.curve,
                required_snr_db=test.snr_db,
                label=f"{test.ports} ports",
                ax=axes[test.fading],
            )
