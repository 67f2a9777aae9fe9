"""Plots, and a report that gathers them in one self-contained HTML file.

Each plot function draws on ``ax``, or else on a new pyplot figure, and returns the axes. Labels are
plain text, so a file name can be one.
"""

from warpband.report._amplifiers import plot_am_am, plot_am_pm, plot_spectra
from warpband.report._page import Report
from warpband.report._profile import plot_delay_profile
from warpband.report._rates import plot_detection_curve, plot_error_rate
from warpband.report._sweep import plot_sweep

__all__ = [
    "Report",
    "plot_am_am",
    "plot_am_pm",
    "plot_delay_profile",
    "plot_detection_curve",
    "plot_error_rate",
    "plot_spectra",
    "plot_sweep",
]
