"""What ``seed=`` takes wherever one signal is drawn."""

import numpy as np

from warpband._runtime import checks

Seed = int | np.random.Generator | None


def generator(seed: Seed) -> np.random.Generator:
    """NumPy's generator for a seed, or the generator itself."""
    if seed is None or isinstance(seed, np.random.Generator):
        return np.random.default_rng(seed)
    return np.random.default_rng(checks.integer("seed", seed, 0, 2**128))
