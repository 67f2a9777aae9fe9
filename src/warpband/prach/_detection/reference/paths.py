"""Successive interference cancellation with a constant false-alarm rate (CFAR) threshold.

Until no peak passes the threshold: find the highest, decide whose it is, and cancel it.

- A new UE's first path is projected out. An ideal UE needs no more.
- A path's Doppler image gives its CFO, and all its images are projected out as one shape. Where
  preambles share the root, so are those of the UE's later paths, which could hide a weak UE.
- Any other peak of a known UE shows that it is spread by fading or distortion. All the strong
  lags that the root's UEs explain are then blanked at once, and the rest counts as noise.
  Blanking also takes a share of every other UE, so among several it waits for a few more paths.
- In a crowd each UE is the others' noise. Peaks under the threshold are then taken on trial, and
  in the end each path must pass with all the others cancelled.

A peak outside every window is cancelled like any other but not reported, so its side lobes make no
false detection.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from warpband._runtime.arrays import HostArray
from warpband.prach._detection import plan as p
from warpband.prach._detection.base import HostEngine
from warpband.prach._detection.plan import Plan
from warpband.prach._detection.reference.residual import Peak, Residual
from warpband.prach._waveform import complex_from_pairs


class Engine(HostEngine):
    def fill(self, plan: Plan, occasions: HostArray, kind: int, results: HostArray) -> None:
        if kind >= p.FIRST_PACKING:
            occasions = p.PACKINGS[kind - p.FIRST_PACKING].unpack(occasions, plan.shape.length)
        elif kind != p.COMPLEX64:
            occasions = complex_from_pairs(occasions)
        shape = (len(results), plan.shape.ports, plan.shape.symbols, plan.shape.length)
        results[:] = 0
        results["delay_s"] = np.nan
        results["power_db"] = results["rssi_db"] = -np.inf
        for occasion, result in zip(occasions.reshape(shape), results, strict=True):
            if not np.isfinite(occasion).all():
                result["rssi_db"] = np.nan
            elif occasion.any():
                values = occasion.astype(np.complex128)
                result["rssi_db"] = 10 * np.log10(np.mean(np.abs(values) ** 2))
                _Occasion(plan, values).report(result)


@dataclass
class _Path:
    root: int
    lag: float
    power: float
    metric: float
    preamble: int
    """Of its UE; -1 outside every window, and for an I/Q image."""
    delay: float
    """In the window that it stands for; NaN if none."""
    skirt: float = 0
    """The power of the side lobes that it may have left, one sample away."""
    images: float = 0
    """The same of its first Doppler images."""
    width: float = p.IMAGE_WIDTH
    """How far each of those reaches to both sides."""
    ghosts: float = 0
    """The power at any lag of the part of it that went when other roots were blanked."""
    cfo: float = 0
    """In subcarriers, once one of its images has shown it."""
    blanked: bool = False
    """Whether its root was blanked for it."""
    taken: HostArray | float = 0
    energy: float = 0
    """Of what was taken for it..."""
    spread: float = 0
    """...and for its images and by blanking."""


def _excess(power: Any, metric: Any) -> Any:
    """The least power that, with noise up to the threshold, makes a peak of this power."""
    return power * (1 - 1 / np.sqrt(np.maximum(metric, 1))) ** 2


class _Occasion(Residual):
    def __init__(self, plan: Plan, occasion: HostArray) -> None:
        super().__init__(plan, occasion)
        self.paths: list[_Path] = []
        self.floor = float(self.cell["floor"])
        self.strongest = self.largest_cfo = 0.0
        self.on_trial = False  # Whether any peak under the threshold has been taken.
        self.debt = 0.0  # What their metrics lack, less what later ones have to spare.
        self.trusted = 0  # The paths up to the last that left no debt.
        self.ues = self.paths_at_refit = 0

    def report(self, result: Any) -> None:
        for _ in range(p.MAX_SEARCHES):
            if not (self._has_room() and self._cancel_peak(*self.search())):
                break
        paths = self.paths
        if self.on_trial:
            self._refit(judge=True)
        found = [q for q in paths if q.preamble >= 0 and q.metric >= 1 and np.isfinite(q.delay)]
        for path in sorted(found, key=lambda path: path.power):  # The strongest is written last.
            energy = sum(q.energy + q.spread for q in paths if q.preamble == path.preamble)
            power = energy / self.subcarriers / self.live_ports
            result["delay_s"][path.preamble] = path.delay * self.cell["sample_s"]
            result["detected"][path.preamble] = True
            result["metric"][path.preamble] = path.metric
            result["power_db"][path.preamble] = 10 * np.log10(power)
        result["found"] = sum({1 << path.preamble for path in found})

    def _has_room(self) -> bool:
        return bool(
            self.subcarriers >= p.MIN_FREEDOM + 2 * len(self.paths)
            and len(self.paths) < p.MAX_PATHS
            and self.energy > self.floor * self.strongest
        )

    def _cancel_peak(self, root: int, lag: float) -> bool:
        """Account for a search's peak and cancel it. Returns whether to search again."""
        peak = self.measure(root, lag, self.shape.reach)
        in_range = peak.power >= self.floor * self.strongest
        if peak.metric < p.CLEAR and self.drop_bands():
            return True
        if not in_range or (peak.metric < 1 and not self._may_be_crowd(peak)):
            if self.on_trial:  # In a crowd the fits take more than one round to settle.
                self._refit()
            return False
        same_root = [path for path in self.paths if path.root == root]
        if self.ues > 1 and any(self._distance(peak.lag - q.lag) < p.SAME_LAG for q in same_root):
            self._refit()  # A second path there could cancel the first, and both would pass.
        else:
            self._cancel_path_or_images(root, peak, same_root)
        self.drop_tones()
        return True

    def _cancel_path_or_images(self, root: int, peak: Peak, same_root: list[_Path]) -> None:
        images = ((path, k) for path in same_root if (k := self._image_number(peak, path)))
        source, k = next(images, (None, 0))
        overlap = self._images_overlap(root)
        if source and not source.cfo and (self.cell["shift_step"] or not overlap):
            ratio = np.sqrt(peak.power / source.power)  # Which is e / (1 - e) for a CFO of e.
            source.cfo = p.SMALL_CFO if overlap else k * ratio / (1 + ratio)
            source.width = p.IMAGE_WIDTH if overlap else p.CANCELLED_WIDTH
            self.largest_cfo = max(self.largest_cfo, abs(source.cfo))
            self._cancel_images(source, source.cfo)
            return
        if source and not overlap:
            level = min(peak.power * k**2, self.shape.image_ratio * source.power)
            source.images = max(source.images, level)
        excess = _excess(peak.power, peak.metric)
        owners = (path for path in same_root if self._explains(path, peak.lag, excess))
        self._add_path(root, peak, source or next(owners, None))

    def _cancel_images(self, path: _Path, cfo: float) -> None:
        path.spread += self.cancel(self.images(path.root, path.lag, cfo))[1]

    def _may_be_crowd(self, peak: Peak) -> bool:
        return (
            self.energy > max(p.CROWD_POWER * self.noise, p.CROWD_SHARE * self.strongest)
            and peak.metric >= p.CROWD_METRIC
            and self.debt < p.CROWD_DEBT
        )

    def _add_path(self, root: int, peak: Peak, owner: _Path | None) -> None:
        preamble, delay = self._window(root, peak.lag)
        if owner and owner.preamble != preamble:
            preamble, delay = owner.preamble, np.nan
        elif any(self._is_mirror(root, peak, path) for path in self.paths):
            preamble = -1
        known = owner or any(path.preamble == preamble >= 0 for path in self.paths)
        path = _Path(root, peak.lag, peak.power, peak.metric, preamble, delay)
        path.ghosts = path.power * (self.visible(root) ** -0.5 - 1) ** 2
        self.paths.append(path)
        self.strongest = max(self.strongest, peak.power)
        self.on_trial |= peak.metric < 1
        self.debt = max(self.debt + 1 - peak.metric, 0)
        self.trusted = self.trusted if self.debt else len(self.paths)
        self.taken[root] += p.DEGREE
        self._fit(path)
        self.ues += not known
        path.skirt = p.SKIRT * path.power if known else 0
        if owner and owner.cfo and self.cell["shift_step"]:
            self._cancel_images(path, owner.cfo)
        if known and not self.debt and self.taken[root] >= self._dimensions_before_blanking(root):
            path.blanked = True
            for _ in range(p.BLANKINGS):  # Each lowers the noise, and so shows weaker lags.
                before = self.energy
                path.spread += self._blank(root)
                if self.energy > p.BLANKING_GAIN * before:
                    break
        if self.ues > 1 and len(self.paths) > p.REFIT_GROWTH * self.paths_at_refit:
            self._refit()

    def _dimensions_before_blanking(self, root: int) -> int:
        if self.ues > 1:
            return p.SHARED_DIMENSIONS
        return p.OVERLAP_DIMENSIONS if self.cell["shift_step"] and self._images_overlap(root) else 0

    def _fit(self, path: _Path) -> None:
        path.taken, energy = self.cancel(self.template(path.root, path.lag))
        path.energy = energy / self.visible(path.root)

    def _refit(self, judge: bool = False) -> None:
        """Put each path back and fit it again, now that the others no longer disturb it.

        To ``judge`` is to give each a new metric too, which allows for the noise in all the fits.
        """
        self.paths_at_refit = len(self.paths)
        overfit = (1 - p.FIT_DIMENSIONS * len(self.paths) / self.subcarriers) ** 2
        for index, path in enumerate(self.paths):
            self.rows += path.taken * self.mask
            peak = self.measure(path.root, path.lag, 0)
            path.delay += peak.lag - path.lag
            path.lag = peak.lag
            path.power = peak.power
            if judge:
                penalty = 1 if index < self.trusted else p.DEBT_PENALTY
                path.metric = peak.metric * overfit / penalty
            self._fit(path)

    def _blank(self, root: int) -> float:
        """Blank the strong lags that the root's paths explain. Returns their energy."""
        power, metric = self.profile(root)
        spacing = self.length / len(power)
        same_root = [path for path in self.paths if path.root == root]
        for path in same_root:  # A CFO leaves images on both sides, and another UE does not.
            k = np.ceil(p.SIDE_LOBE / self._distance(self._step(path)))  # The first that lie clear.
            sides = (path.lag + side * self._step(path) for side in (k, -k))
            reach = round(path.width)
            near = (round(lag / spacing) + np.arange(-reach, reach + 1) for lag in sides)
            weaker = min(power.take(points, mode="wrap").max() for points in near)
            path.images = max(path.images, weaker * (k + self.largest_cfo) ** 2)
        explained = np.zeros(len(power), bool)
        for point in np.flatnonzero(metric > 1):
            excess = _excess(power[point], metric[point])
            explained[point] = any(self._explains(q, point * spacing, excess) for q in same_root)
        other = (metric > 1) & ~explained  # Another UE's, whose main lobe must stay whole.
        return self.blank(root, explained & ~np.roll(other, 1) & ~np.roll(other, -1))

    def _step(self, path: _Path) -> int:
        return int(self.cell["doppler_lag"][path.root])

    def _images_overlap(self, root: int) -> bool:
        """Whether a path's first images lie among its side lobes, where they tell no CFO."""
        return self._distance(self.cell["doppler_lag"][root]) < p.SIDE_LOBE

    def _wrapped(self, lag: Any) -> Any:
        return (lag + self.length / 2) % self.length - self.length / 2

    def _distance(self, lag: float) -> float:
        return float(abs(self._wrapped(lag)))

    def _images_near(self, path: _Path, lag: float, reach: int) -> HostArray:
        """The number of the path's image at each whole lag within ``reach``: d_u u = 1 mod L_RA."""
        lags = round(lag - path.lag) + np.arange(-reach, reach + 1)
        return np.asarray(self._wrapped(lags * int(self.cell["physical_root"][path.root])))

    def _explains(self, path: _Path, lag: float, power: float) -> bool:
        """Whether this much power at a lag of the path's root may come from the path's UE."""
        if path.preamble >= 0 and not self.cell["shift_step"]:
            return True
        if (path.delay + lag - path.lag + p.EARLY) % self.length < self.cell["window"] + p.EARLY:
            return True
        distance = self._distance(lag - path.lag)
        if distance < (p.SIDE_LOBE if power < p.SIDE_LOBE_RATIO * path.power else p.SAME_PATH):
            return True
        k = self._images_near(path, lag, p.IMAGE_REACH)
        away = np.arange(-p.IMAGE_REACH, p.IMAGE_REACH + 1) / path.width
        images = np.max((k != 0) / np.maximum(k**2, 1) / np.maximum(away**2, 1))
        shadow = path.ghosts + path.skirt / distance**2 + p.IMAGE_MARGIN * path.images * images
        return bool(power < shadow)

    def _is_mirror(self, root: int, peak: Peak, path: _Path) -> bool:
        """Whether the peak is a receiver's I/Q image of the path: on root L_RA - u, d_u later."""
        roots = self.cell["physical_root"]
        return bool(
            roots[root] + roots[path.root] == self.length
            and peak.power < p.MIRROR_RATIO * path.power
            and np.abs(self._images_near(path, peak.lag, 0) - 1).min() <= p.MIRROR_REACH
        )

    def _image_number(self, peak: Peak, path: _Path) -> int:
        """Which of a path's nearest Doppler images the peak is; 0 if it may be another UE."""
        step = self._step(path)
        ratio = peak.power / path.power
        if ratio > self.shape.image_ratio or peak.metric < 1:
            return 0
        # A CFO that leaves so high an image in the plain means also makes the symbols differ.
        if len(self.rows) == self.live_ports and peak.power * self.shape.symbols > self.noise:
            return 0
        blanked = any(other.root == path.root and other.blanked for other in self.paths)
        numbers = (1, -1) if blanked else (1, -1, 2, -2)  # Blanking has measured the further ones.
        offsets = {k: self._distance(peak.lag - path.lag - k * step) for k in numbers}
        if path.cfo or self._images_overlap(path.root):
            nearest = min(offsets, key=offsets.__getitem__)
            return nearest * (offsets[nearest] < p.SIDE_LOBE)
        side = 1 if offsets[1] <= offsets[-1] else -1
        if offsets[side] >= p.SAME_PATH:
            return 0
        if self.ues == 1 and 0 < p.IMAGE_LIMIT * path.images < peak.power:
            return 0
        # A CFO of e leaves amplitudes 1 / (1 - e) and 1 / (1 + e) on the two sides; a UE that
        # happens to lie there leaves nothing opposite. Where noise, blanking or the other side
        # would hide that, a peak that is clearly the weaker is taken for an image.
        expected = 1 / (1 + 2 * np.sqrt(ratio)) ** 2
        rows = len(self.unit_rows()[0])
        noisy = expected * peak.snr < p.SIGMAS**2 * np.sqrt(rows)
        if ratio < 0.8 and (noisy or blanked or self._distance(2 * step) < p.SIDE_LOBE):
            return side
        opposite = self.measure(path.root, path.lag - side * step, 0)
        return side * bool(opposite.power > (expected / 4 + rows / peak.snr) * peak.power)

    def _window(self, root: int, lag: float) -> tuple[int, float]:
        """The preamble whose window holds a lag, and the delay in it; or -1 and NaN."""
        step = int(self.cell["doppler_lag"][root])
        for preamble in np.flatnonzero(self.cell["root"] == root):
            for image in range(-self.shape.reach, self.shape.reach + 1):
                late = lag + int(self.cell["shift"][preamble]) - image * step
                delay = (late + p.EARLY) % self.length - p.EARLY
                if delay < self.cell["window"]:
                    return int(preamble), delay
        return -1, np.nan
