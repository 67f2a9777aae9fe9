import io
import warnings
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

from warpband import InputError, dpd, prach, report, sim
from warpband.sim._counts import Tally
from warpband.sim._transport.results import block_error_rate

CELL = prach.Config(format="B4", spacing_hz=30_000, root_index=0, zero_correlation_zone=0)
SIGNAL = dpd.ofdm_signal(samples=8192, sample_rate_hz=100e6, bandwidth_hz=20e6, seed=1)


@pytest.fixture
def ax():
    """Axes that must draw without a warning, to well-formed SVG, once the test has filled them."""
    ax = Figure().subplots()
    with warnings.catch_warnings(action="error"):
        # Older Matplotlib uses names that newer pyparsing deprecates.
        warnings.filterwarnings(
            "ignore", category=DeprecationWarning, module="matplotlib|pyparsing"
        )
        yield ax
        ax.figure.savefig(svg := io.BytesIO(), format="svg")
    ElementTree.fromstring(svg.getvalue())


def _line(ax, label=None, marker=None):
    (line,) = (x for x in ax.lines if x.get_label() == label or x.get_marker() == marker)
    return line.get_xydata()


def _legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def _curve(lost):
    """Of 1000 frames of 100 bits at each Eb/N0, where each lost one has 5 wrong bits."""
    points = tuple(
        sim.ErrorRate._of(db, Tally(1000, n, 5 * n, 25 * n), 100) for db, n in lost.items()
    )
    return sim.ErrorCurve(
        label="ours", settings={}, code_rate=0.5, points=points, seconds=1, bits_per_s=1
    )


def test_without_axes_a_plot_goes_to_pyplot():
    pyplot.switch_backend("agg")
    ax = report.plot_sweep({"a": ([1, 2], [3, 4])}, xlabel="x", ylabel="y")
    assert ax is pyplot.gca()
    pyplot.close(ax.figure)


def test_delay_profile_marks_each_detection_on_its_peak(ax):
    ue = sim.Ue(preamble=20, snr_db=3, delay_s=4e-6)
    occasion = sim.prach_occasions(CELL, [ue], ports=2, seed=1)[0]
    found = prach.Detector(CELL, ports=2, backend="reference").detect(occasion).detections
    assert report.plot_delay_profile(prach.delay_profile(occasion, CELL), found, ax=ax) is ax
    assert _line(ax, marker="o")[0] == pytest.approx([4, 3], abs=0.3)
    assert [text.get_text() for text in ax.texts] == ["20"]


def test_delay_profile_of_silence(ax):
    report.plot_delay_profile(prach.delay_profile(np.zeros((1, 12, 139), complex), CELL), ax=ax)
    assert "preamble 0, not detected" in _legend(ax)


def test_error_rate_with_its_band_a_bound_and_published_points(ax):
    curve, known = _curve({2: 0, 0: 500, 1: 10}), ([0.5, 3], [1e-2, 1e-8])
    report.plot_error_rate(curve, published=known, ax=ax)
    np.testing.assert_equal(_line(ax, "ours"), [[0, 0.025], [1, 5e-4], [2, np.nan]])
    np.testing.assert_equal(_line(ax, marker="v"), [[2, curve.points[0].ber_interval[1]]])
    np.testing.assert_equal(_line(ax, "published").T, known)
    band = set(ax.collections[0].get_paths()[0].vertices[:, 1])
    assert band == {edge for point in curve.points[1:] for edge in point.ber_interval}
    assert (ax.get_yscale(), ax.get_ylim()[0]) == ("log", 1e-8)


@pytest.mark.parametrize("lost", [0, 1, 1000])
def test_frame_error_rate_of_one_point(ax, lost):
    curve = _curve({1: lost})
    report.plot_error_rate(curve, rate="fer", label="one", ax=ax)
    np.testing.assert_equal(_line(ax, "one"), [[1, lost / 1000 or np.nan]])
    assert 0 < ax.get_ylim()[0] < curve.points[0].fer_interval[1] < ax.get_ylim()[1]
    assert ax.get_xlim()[0] < 1 < ax.get_xlim()[1]


def _link(mcs, lost):
    """Of 100 blocks at each Es/N0, with what was lost after each of two transmissions."""
    tallies = {db: Tally(100, last, earlier_errors=(first,)) for db, (first, last) in lost.items()}
    return sim.ErrorCurve(
        label=f"LTE downlink MCS {mcs}, 6 PRBs",
        settings={},
        code_rate=0.5,
        points=tuple(block_error_rate(db, tally, 2e6) for db, tally in tallies.items()),
        required=sim.RequiredSnr(bler=0.1, snr_db=1.5, interval_db=(1.2, np.inf)),
        seconds=1,
        bits_per_s=1,
    )


def test_block_errors_after_each_transmission_and_the_target(ax):
    report.plot_error_rate(_link(9, {2: (25, 5), 0: (100, 50)}), label="last", ax=ax)
    np.testing.assert_equal(_line(ax, "last"), [[0, 0.5], [2, 0.05]])
    np.testing.assert_equal(_line(ax, "after transmission 1"), [[0, 1], [2, 0.25]])
    np.testing.assert_equal(_line(ax, marker="|"), [[1.2, 0.1], [2, 0.1]])
    assert (ax.get_xlabel(), ax.get_yscale()) == ("Es/N0 (dB)", "log")
    assert _legend(ax) == ["after transmission 1", "last"]


def test_throughput_of_many_schemes(ax):
    report.plot_throughput([_link(mcs, {0: (100, 50), 2: (0, 0)}) for mcs in range(12)], ax=ax)
    assert _legend(ax) == [f"MCS {mcs}" for mcs in range(12)]
    np.testing.assert_equal(_line(ax, "MCS 3"), [[0, 0.5], [2, 2]])
    assert len({tuple(line.get_color()) for line in ax.lines}) == 12


def test_detection_curve(ax):
    misses = {-20: sim.Count(100, 1000), -18: sim.Count(0, 1000)}
    report.plot_detection_curve(misses, required_snr_db=-16.5, label="B4", ax=ax)
    np.testing.assert_equal(_line(ax, "B4"), [[-20, 0.1], [-18, 0]])
    assert ax.get_ylim()[0] < 0
    np.testing.assert_equal(_line(ax, marker="X"), [[-16.5, 0.01]])


def test_spectra_are_relative_to_the_band_whatever_the_gain(ax):
    noise = np.random.default_rng(0).standard_normal((len(SIGNAL), 2)) @ [1, 1j] / 2**0.5
    noisy = 1e-4 * (SIGNAL + 0.01 * SIGNAL.std() * noise)
    report.plot_spectra({"a": SIGNAL, "b": noisy}, sample_rate_hz=100e6, bandwidth_hz=20e6, ax=ax)
    frequency_mhz, level_db = _line(ax, "b").T
    assert np.median(level_db[abs(frequency_mhz) < 8]) == pytest.approx(0, abs=1)
    assert np.median(level_db[abs(frequency_mhz) > 15]) == pytest.approx(-47.5, abs=1)


def test_the_limit_spans_two_carriers_on_either_side(ax):
    band = {"sample_rate_hz": 100e6, "bandwidth_hz": 20e6, "carriers": 2}
    report.plot_spectra({"a": SIGNAL}, aclr_limit_db=-45, ax=ax, **band)
    limits = [line.get_xydata().tolist() for line in ax.lines[1:]]
    assert limits == [[[-10, -45], [-30, -45]], [[10, -45], [30, -45]]]


def test_a_glitch_does_not_shrink_the_constellation(ax):
    points = np.append(np.tile([1 + 1j, -1 - 1j], 2000), 99)
    report.plot_constellation(points, label="a", ax=ax)
    np.testing.assert_equal(_line(ax, "a") @ [1, 1j], points)
    assert 1 < ax.get_xlim()[1] < 1.5


def test_the_best_round_is_ringed(ax):
    report.plot_rounds({"a": [-29, np.nan, -53, -51]}, limit_db=-45, ax=ax)
    np.testing.assert_equal(_line(ax, "a")[:, 0], [1, 2, 3, 4])
    assert ax.lines[1].get_xydata().tolist() == [[3, -53]]


def test_am_am_shows_compression(ax):
    x = SIGNAL / abs(SIGNAL).max()
    report.plot_am_am({"linear": (x, 30j * x), "bent": (x, x * (1 - 0.3 * abs(x) ** 2))}, ax=ax)
    np.testing.assert_allclose(*_line(ax, "linear").T, rtol=1e-5)
    given, found = _line(ax, "bent").T
    np.testing.assert_allclose(found / found[0] * given[0], given * (1 - 0.3 * given**2), rtol=0.01)


def test_am_pm_is_in_degrees(ax):
    x = SIGNAL / abs(SIGNAL).max()
    report.plot_am_pm({"turned": (x, -x * np.exp(1j * np.radians(12) * abs(x)))}, ax=ax)
    assert np.polyfit(*_line(ax, "turned").T, 1)[0] == pytest.approx(12, abs=0.2)


def test_sweep_is_logarithmic_only_over_a_wide_range(ax):
    report.plot_sweep({"a": ([64, 1, 8], [3, 2, np.inf])}, xlabel="batch", ylabel="rate", ax=ax)
    assert (ax.get_xscale(), ax.get_yscale(), ax.get_ylim()[0]) == ("log", "linear", 0)
    assert ax.get_xticks().tolist() == [1, 8, 64]


def test_a_long_label_leaves_room_for_the_axes():
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    label = "LTE downlink MCS 14, 6 PRBs, TDLC300-100, 2 antennas, 4 transmissions"
    for ax in figure.subplots(1, 3):
        report.plot_error_rate(_link(14, {0: (100, 50), 2: (25, 5)}), label=label, ax=ax)
    figure.draw_without_rendering()
    assert ax.get_position().width > 0.25
    assert _legend(ax)[-1].split() == label.split()


def test_labels_are_text(ax):
    names = ["a$\\nosuchcommand$.csv", "_first", "cost\\$5$", "bell\a --> \udcff"]
    report.plot_sweep({name: ([1], [1]) for name in names}, xlabel="$\\x$", ylabel="y", ax=ax)
    shown = [text.replace("\\$", "$").lstrip("\u200b") for text in _legend(ax)]
    assert shown == [*names[:3], "bell\ufffd --> \ufffd"]


@pytest.mark.parametrize(
    ("plot", "cause"),
    [
        (lambda: report.plot_error_rate([0.1]), "ErrorCurve"),
        (lambda: report.plot_error_rate(_curve({1: 1}), rate="bler"), "rate must be one of"),
        (lambda: report.plot_error_rate(_curve({1: 1}), published=[1, 2, 3]), "a pair"),
        (lambda: report.plot_error_rate(_curve({1: 1}), published=([1], [2])), "from 0 to 1"),
        (lambda: report.plot_error_rate(_curve({1: 1}), published=([1], [])), "must have shape"),
        (lambda: report.plot_error_rate(_curve({1: 1}), ax=3), "ax must be"),
        (lambda: report.plot_error_rate([_curve({1: 1}), _link(0, {1: (1, 1)})]), "one axis"),
        (lambda: report.plot_throughput(_curve({1: 1})), "transport blocks"),
        (lambda: report.plot_detection_curve({1: 0.5}), "Count"),
        (lambda: report.plot_detection_curve({np.nan: sim.Count(1, 2)}), "finite"),
        (lambda: report.plot_delay_profile(SIGNAL), "DelayProfile"),
        (lambda: report.plot_spectra(SIGNAL, sample_rate_hz=1), "dictionary"),
        (lambda: report.plot_spectra({"a": [SIGNAL] * 2}, sample_rate_hz=1), "one antenna's"),
        (lambda: report.plot_am_am({"a": (SIGNAL, SIGNAL[1:])}), "aligned"),
        (lambda: report.plot_am_pm({"a": (SIGNAL, 0 * SIGNAL)}), "silent"),
    ],
)
def test_bad_input(plot, cause):
    with pytest.raises(InputError, match=cause):
        plot()


@pytest.mark.parametrize("plot", [report.plot_am_am, report.plot_am_pm])
def test_a_capture_that_lags_is_not_drawn_as_distortion(plot):
    sent = dpd.ofdm_signal(samples=4096, sample_rate_hz=491.52e6, bandwidth_hz=100e6, seed=1)
    captured = sent * (1 - 0.2 * np.abs(sent) ** 2)
    page = report.Report("title")
    for lag in (1, -3, 700):
        with pytest.raises(InputError, match=f"dpd.align, got a lag of {lag} "):
            plot({"late": (sent, np.roll(captured, lag))}, ax=page.add_plot(""))
    tones = np.cos(2 * np.pi * np.arange(4096) / 64) + 0j
    memory = captured + 0.3 * np.roll(captured, 1)
    pairs = {"two tones": (tones, tones - 0.2 * tones**3), "memory": (sent, memory)}
    assert plot(pairs, ax=page.add_plot("")).get_legend_handles_labels()[1] == list(pairs)
