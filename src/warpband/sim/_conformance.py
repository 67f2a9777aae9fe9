"""The PRACH tests of TS 38.104 8.4, run on simulated occasions."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from warpband import prach
from warpband._runtime import checks
from warpband._runtime.arrays import Array
from warpband.channel._impairments import Seed, generator
from warpband.sim._counts import Count
from warpband.sim._occasions import Ue, prach_occasions
from warpband.sim._requirements import Requirement

MAX_MISSES = 0.01
MAX_FALSE_ALARMS = 1e-3
MIN_TRIALS, MAX_TRIALS = 500, 10**9  # With fewer, no count shows 99 % with confidence.
_NOISE_TRIALS = 5  # Times as many as at each SNR: the rate to test is ten times smaller.
_SIGNIFICANCE = 0.05 / 78  # For each test, so that the table as a whole has 95 %.
_STEP_DB = 1.0
_MAX_STEPS = 12
_VALUES_AT_ONCE = 1 << 23


@dataclass(frozen=True)
class Conformance:
    """One requirement's outcome."""

    requirement: Requirement
    misses: Count
    """At the required SNR."""
    snr_db: float
    """Where the detector reaches 99 %; NaN if it does not within 12 dB of the requirement."""
    snr_interval_db: tuple[float, float]
    """The 95 % confidence interval of ``snr_db``."""
    false_alarms: Count
    curve: dict[float, Count]
    """The misses at each SNR that was tried, in dB and in rising order."""

    @property
    def margin_db(self) -> float:
        return self.requirement.snr_db - self.snr_db

    @property
    def passed(self) -> bool:
        """At least 99 % detected, and no more false alarms than a rate of 0.1 % can explain."""
        from scipy import special

        alarms = self.false_alarms
        chance = special.bdtrc(alarms.events - 1, alarms.trials, MAX_FALSE_ALARMS)
        return self.misses.rate <= MAX_MISSES and bool(chance > _SIGNIFICANCE)


def prach_conformance(
    requirement: Requirement,
    *,
    trials: int = 2000,
    seed: Seed = None,
    backend: str | None = None,
    threads: int | None = None,
    device: int | None = None,
) -> Conformance:
    """Test the default detector, with ``trials`` occasions at each SNR; 5 times that of noise."""
    requirement = checks.instance("requirement", requirement, Requirement)
    trials = checks.integer("trials", trials, MIN_TRIALS, MAX_TRIALS)
    detector = prach.Detector(
        requirement.config, ports=requirement.ports, backend=backend, threads=threads, device=device
    )
    rng = generator(seed)
    curve: dict[float, Count] = {}
    for direction in (-1, 1):  # Down until it clearly fails, and up until it clearly passes.
        for step in range(_MAX_STEPS + 1):
            snr_db = requirement.snr_db + direction * step * _STEP_DB
            if snr_db not in curve:
                curve[snr_db] = prach_misses(
                    detector, requirement, snr_db=snr_db, trials=trials, seed=rng
                )
            low, high = curve[snr_db].interval
            if low > MAX_MISSES if direction < 0 else high < MAX_MISSES:
                break
    levels = sorted(curve)
    rates = np.array([(curve[level].rate, *curve[level].interval) for level in levels])
    middle, lowest, highest = (_crossing(levels, np.maximum(r, 0.5 / trials)) for r in rates.T)
    alarms = prach_false_alarms(detector, trials=min(_NOISE_TRIALS * trials, MAX_TRIALS), seed=rng)
    misses, curve = curve[requirement.snr_db], dict(sorted(curve.items()))
    return Conformance(requirement, misses, middle, (lowest, highest), alarms, curve)


def prach_misses(
    detector: prach.Detector,
    requirement: Requirement,
    *,
    snr_db: float,
    trials: int,
    seed: Seed = None,
) -> Count:
    """Occasions with no preamble, another one, or a delay too far from the strongest path's."""
    rng, fading, delays_s = generator(seed), requirement.fading, requirement.delays_s
    strongest_s = fading.delays_s[int(np.argmax(fading.powers_db))] if fading else 0.0
    hits = 0
    for place, delay_s in enumerate(delays_s):
        ue = Ue(
            preamble=requirement.preamble,
            snr_db=snr_db,
            delay_s=delay_s,
            offset_hz=requirement.offset_hz,
            fading=fading,
        )
        share = len(range(place, checks.integer("trials", trials, 1, MAX_TRIALS), len(delays_s)))
        for batch in _batches(detector, [ue], share, rng):
            error_s = abs(batch.delay_s[:, ue.preamble] - (delay_s + strongest_s))
            alone: Array = batch.detected.sum(axis=1) == 1
            hits += int((alone & (error_s <= requirement.tolerance_s)).sum())
    return Count(trials - hits, trials)


def prach_false_alarms(detector: prach.Detector, *, trials: int, seed: Seed = None) -> Count:
    """Occasions of noise alone that give any detection."""
    batches = _batches(
        detector, [], checks.integer("trials", trials, 1, MAX_TRIALS), generator(seed)
    )
    return Count(sum(int(batch.detected.any(axis=1).sum()) for batch in batches), trials)


def _batches(
    detector: prach.Detector, ues: list[Ue], trials: int, rng: np.random.Generator
) -> Iterator[prach.BatchResult]:
    config, ports = detector.config, detector.ports
    step = _VALUES_AT_ONCE // (ports * config.symbols * config.length)
    for start in range(0, trials, step):
        count = min(step, trials - start)
        yield detector.detect_batch(
            prach_occasions(config, ues, ports=ports, count=count, seed=rng, device=detector.device)
        )


def _crossing(levels_db: list[float], rates: Array) -> float:
    """Where the miss rate first falls through 1 %, interpolated on a logarithmic scale."""
    for (level, rate), (_, after) in itertools.pairwise(zip(levels_db, rates, strict=True)):
        if rate > MAX_MISSES >= after:
            return level + _STEP_DB * math.log(rate / MAX_MISSES) / math.log(rate / after)
    return math.nan
