"""The demonstration: standard signals through each block, with what was sent and what was found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from warpband import channel, dpd, ldpc, prach, sim, turbo
from warpband._files.access import PathLike, writable
from warpband._runtime.compiling import in_other_processes, watched_by
from warpband._runtime.machine import in_use, info
from warpband._runtime.seeds import generator
from warpband._runtime.timing import median_s
from warpband.report._layouts import error_rates, predistortion
from warpband.report._layouts.common import drawing
from warpband.report._page import Report
from warpband.report._profile import plot_delay_profile
from warpband.report._rates import plot_detection_curve

_TIMING_S = 0.1
_TRIALS = {"cuda": 5000, "cpu": 1000, "reference": 20}  # For each point of a curve.
# Another process runs this while the first scene's kernel compiles, which takes longer.
_COMPILE_THE_CODES = """
import gc, os
gc.disable()
from warpband import sim
one = dict(ebn0_db=[9], frames=1, backend="cpu", threads=1)
sim.turbo_ber(block_size=1024, **one)
sim.ldpc_ber(base_graph=1, lifting_size=64, rate="5/6", **one)
os._exit(0)
"""


@dataclass(frozen=True)
class Scene:
    """One block's part of ``demo``: a table of what was sent and what was found.

    Attributes:
        title: The block and its signal.
        header, rows: The table's headings and cells, as text.
        correct: Whether the block found what was sent.
        speed: How long it took, as a sentence.
        headline: The name of the figure that sums it up, and that figure.
        draw: A function that adds the plots to a ``Report``, and does the further work that only
            they need.
    """

    title: str
    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    correct: bool
    speed: str
    headline: tuple[str, str]
    draw: Callable[[Report], None] = field(repr=False)


def demo(
    path: PathLike | None = None,
    *,
    seed: int = 0,
    facts: Mapping[str, object] | None = None,
    progress: Callable[[Scene], None] | None = None,
    backend: str | None = None,
    threads: int | None = None,
) -> dict[str, Scene]:
    """Detect preambles, decode LTE and NR data and linearise PAs, as ``warpband demo`` does.

    Args:
        path: The HTML file for the page with the plots, if one is wanted.
        seed: An integer for the random numbers.
        facts: Further lines below the page's heading, by name.
        progress: A function that is given each ``Scene`` as it ends.
        backend, threads: Where the work runs; see ``warpband``.

    Returns:
        A ``Scene`` for each block, by the name of its package.

    Raises:
        InputError: ``path`` cannot be written. That is checked first.

    Examples:
        >>> scenes = report.demo()
        >>> all(scene.correct for scene in scenes.values())
        True
    """
    machine = info(backend=backend, threads=threads)
    if path is not None:
        writable(path)
    scenes = {}
    has_cores = machine["backend"] == "cpu" and machine["backends"]["cpu"]["threads"] > 1
    ahead = [_COMPILE_THE_CODES] if has_cores else []
    with watched_by(in_other_processes(ahead)):
        for name, play in _PLAYS.items():
            scenes[name] = play(machine["backend"], threads, seed)
            ahead.clear()
            if progress:
                progress(scenes[name])
    if path is None:
        return scenes
    with drawing(path, facts) as given:
        page = Report("Four signals through warpband", facts={"Back end": in_use(machine)} | given)
        page.add_headlines(dict(scene.headline for scene in scenes.values()))
        for scene in scenes.values():
            page.add_section(scene.title, passed=scene.correct)
            page.add_table(scene.header, scene.rows)
            page.add_text(scene.speed)
            scene.draw(page)
        page.save(path)
    return scenes


def _random_access(backend: str, threads: int | None, seed: int) -> Scene:
    rng = generator(seed)
    rate_hz = 30.72e6
    ports = 4
    config = prach.Config(format="B4", spacing_hz=30_000, root_index=0, zero_correlation_zone=0)
    place = prach.first_bin(config, uplink_spacing_hz=30_000, carrier_rbs=51)
    sent = {7: (2.0e-6, 10.0), 20: (9.5e-6, -3.0), 41: (5.25e-6, -12.0)}  # Delay, and SNR.
    air = np.zeros((ports, 1), np.complex64)
    for index, (delay_s, snr_db) in sent.items():
        wave = prach.modulate(config, index, sample_rate_hz=rate_hz, first_bin=place)
        share = config.length * config.spacing_hz / rate_hz  # Of the noise, on its subcarriers.
        gains = np.sqrt(share * 10 ** (snr_db / 10)) * np.exp(2j * np.pi * rng.random((ports, 1)))
        air = air + gains * channel.delay(wave, delay_samples=delay_s * rate_hz)
    air = channel.awgn(air, snr_db=0, signal_power=1, seed=rng)
    occasion = prach.demodulate(air, config, sample_rate_hz=rate_hz, first_bin=place)

    detector = prach.Detector(config, ports=ports, backend=backend, threads=threads)
    detections = detector.detect(occasion).detections
    found = {d.preamble: (d.delay_s, d.power_db) for d in detections}
    time_s = median_s(lambda: detector.detect(occasion), _TIMING_S)

    def shown(ue: tuple[float, float] | None) -> str:
        return "nothing" if ue is None else f"{1e6 * ue[0]:.2f} us late, {ue[1]:+.1f} dB"

    def draw(page: Report) -> None:
        profile = prach.delay_profile(occasion, config, detections=detections)
        caption = "Delay profiles by preamble, each with the other detected UEs taken out."
        plot_delay_profile(profile, detections, ax=page.add_plot(caption))
        ax = page.add_plot(
            "One UE in white noise, in the test of TS 38.104 8.4, with a 95 % confidence band. "
            "The cross is the requirement."
        )
        test = next(
            row
            for row in sim.prach_requirements()
            if (row.config.format, row.config.spacing_hz, row.ports, row.fading)
            == (config.format, config.spacing_hz, ports, None)
        )
        detector.reconfigure(test.config)
        trials = _TRIALS[backend] // 2  # Drawing their noise takes longer than the search.
        misses = {
            snr_db: sim.prach_misses(detector, test, snr_db=snr_db, trials=trials, seed=rng)
            for snr_db in test.snr_db - np.arange(8.0)
        }
        label = f"{trials:,} occasions at each SNR"
        plot_detection_curve(misses, required_snr_db=test.snr_db, label=label, ax=ax)

    return Scene(
        f"Random access: format B4, {ports} ports, {len(sent)} UEs",
        ("preamble", "sent", "found"),
        [(str(i), shown(sent.get(i)), shown(found.get(i))) for i in sorted(sent | found)],
        found.keys() == sent.keys() and all(abs(found[i][0] - sent[i][0]) < 0.26e-6 for i in sent),
        f"{1e6 * time_s:,.0f} us for the occasion, searching all 64 preambles.",
        ("to search a PRACH occasion", f"{1e6 * time_s:,.0f} µs"),
        draw,
    )


def _lte_data(backend: str, threads: int | None, seed: int) -> Scene:
    def draw(page: Report) -> None:
        page.add_text(
            f"The same code at rate 1/3, on {_TRIALS[backend]:,} short blocks for each point:"
        )
        curve = sim.turbo_ber(
            block_size=1024,
            ebn0_db=np.arange(6) / 5,
            frames=_TRIALS[backend],
            seed=seed,
            backend=backend,
            threads=threads,
        )
        error_rates.add_plots(page, [curve], curve.label)

    grant = turbo.Grant(payload_bits=75_376, coded_bits=158_400, bits_per_symbol=6, layers=2)
    receiver = turbo.TransportDecoder(backend=backend, threads=threads)
    return _transport_block(
        "LTE turbo", turbo.encode_transport_block, receiver, grant, 2.0, seed, draw
    )


def _nr_data(backend: str, threads: int | None, seed: int) -> Scene:
    """At a high rate, for which a GPU compiles only its smallest kernel."""

    def draw(page: Report) -> None:
        page.add_text(
            f"Base graph 1 at rate 5/6, on {_TRIALS[backend]:,} short blocks for each point:"
        )
        curve = sim.ldpc_ber(
            base_graph=1,
            lifting_size=64,
            rate="5/6",
            ebn0_db=2.5 + np.arange(6) / 4,
            frames=_TRIALS[backend],
            seed=seed,
            backend=backend,
            threads=threads,
        )
        error_rates.add_plots(page, [curve], curve.label)

    scheme = ldpc.mcs(24, table=2)
    grid: dict[str, Any] = {"prbs": 106, "symbols": 14, "dmrs_per_prb": 12}
    grant = ldpc.Grant(
        payload_bits=ldpc.transport_block_size(scheme, **grid),
        coded_bits=106 * (14 * 12 - 12) * scheme.bits_per_symbol,
        bits_per_symbol=scheme.bits_per_symbol,
        code_rate=scheme.code_rate,
    )
    receiver = ldpc.TransportDecoder(backend=backend, threads=threads)
    return _transport_block(
        "NR LDPC", ldpc.encode_transport_block, receiver, grant, 4.0, seed, draw
    )


def _transport_block(
    name: str,
    encode: Callable[[Any, Any], Any],
    receiver: Any,
    grant: Any,
    ebn0_db: float,
    seed: int,
    draw: Callable[[Report], None],
) -> Scene:
    rng = generator(seed)
    payload = rng.integers(0, 2, grant.payload_bits, np.uint8)
    coded = encode(payload, grant)
    llr = channel.bpsk_llr(coded, ebn0_db=ebn0_db, rate=len(payload) / len(coded), seed=rng)

    block = receiver.decode(llr, grant)
    time_s = median_s(lambda: receiver.decode(llr, grant), _TIMING_S)
    wrong = int(np.sum(block.payload != payload))
    starts = [np.packbits(bits[:32]).tobytes().hex() + "..." for bits in (payload, block.payload)]
    return Scene(
        f"{name}: {len(payload):,} bits in {len(block.iterations)} code blocks, Eb/N0 {ebn0_db} dB",
        ("", "sent", "found"),
        [
            ("payload", *starts),
            ("wrong bits", f"{np.sum((llr < 0) != coded):,} on the way", f"{wrong} after decoding"),
            ("CRC", "", "passes" if block.crc_ok else "fails"),
        ],
        block.crc_ok and not wrong,
        f"{1e6 * time_s:,.0f} us for the transport block, "
        f"{len(payload) / time_s / 1e6:,.1f} Mbit/s.",
        (f"to decode an {name} transport block", f"{1e6 * time_s:,.0f} µs"),
        draw,
    )


def _amplifiers(backend: str, threads: int | None, seed: int) -> Scene:
    rng = generator(seed)
    antennas = 8
    band: dict[str, Any] = {"sample_rate_hz": 491.52e6, "bandwidth_hz": 100e6}
    array = channel.AmplifierArray(
        channel.RappAmplifier(), antennas=antennas, spread=0.1, seed=seed
    )

    def signal() -> np.ndarray:
        seeds = rng.integers(2**32, size=antennas).tolist()
        return np.stack([dpd.ofdm_signal(samples=32768, seed=each, **band) for each in seeds])

    training, fresh = signal(), signal()
    basis = dpd.memory_polynomial(order=7, taps=4)
    model = dpd.fit_predistorter(training, array(training), basis, backend=backend, threads=threads)
    stream = dpd.Predistorter(model, backend=backend, threads=threads)
    outputs = array(fresh), array(stream.process(fresh))
    time_s = median_s(lambda: stream.process(fresh), _TIMING_S)
    leakage = [dpd.aclr(y, **band).worse_db for y in outputs]
    error = [dpd.nmse_db(fresh, y, remove_gain=True) for y in outputs]
    worst = int(np.argmax(leakage[0]))

    def draw(page: Report) -> None:
        shown = {"as it is": outputs[0][worst], "linearised": outputs[1][worst]}
        predistortion.add_plots(page, fresh[worst], shown, **band)

    return Scene(
        f"Predistortion: {antennas} simulated amplifiers, order 7, 4 taps",
        ("worst antenna", "as it is", "linearised"),
        [
            ("ACLR", *(f"{np.max(value):.1f} dB" for value in leakage)),
            ("NMSE", *(f"{np.max(value):.1f} dB" for value in error)),
        ],
        bool(np.all(leakage[1] < leakage[0] - 5)),
        f"{fresh.size / time_s / 1e6:,.0f} million samples a second, host to host.",
        ("less leakage after predistortion", f"{np.max(leakage[0]) - np.max(leakage[1]):.1f} dB"),
        draw,
    )


_PLAYS = {"prach": _random_access, "turbo": _lte_data, "ldpc": _nr_data, "dpd": _amplifiers}
