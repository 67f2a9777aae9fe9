"""The plots of ``warpband turbo study``."""

import math
from typing import Any

from warpband import report
from warpband.cli._report.sweeps import add_sweep

_THROUGHPUT = "bits_per_s", 1e-6, "Throughput (Mbit/s)"
_PLOTS = {  # For each part: the swept field; then each plot's field, factor, axis and caption.
    "figure 2": (
        "packets",
        [
            (*_THROUGHPUT, "Each kind of parallelism within the trellis, with one subblock."),
            ("speedup", 1, "Speed-up", "The same, over no parallelism within the trellis."),
        ],
    ),
    "figures 3 and 4": (
        "subblocks",
        [
            (*_THROUGHPUT, "One packet, for each way to recover the subblocks' edges."),
            ("latency_s", 1e3, "Latency (ms)", "The time to decode that packet."),
            ("ebn0_db", 1, "Eb/N0 for a BER of 1e-5 (dB)", "Left out where 9 dB fell short."),
            ("ber_at_1_db", 1, "Bit error rate at 1 dB", "Left out where no error was seen."),
        ],
    ),
}


def add_plots(page: report.Report, part: str, points: list[dict[str, Any]]) -> None:
    swept, plots = _PLOTS.get(part, ("", []))
    for name, factor, ylabel, caption in plots:
        rows = (
            (point["scheme"], point[swept], factor * point[name] or math.nan) for point in points
        )
        add_sweep(page, caption, swept.capitalize(), ylabel, rows)
