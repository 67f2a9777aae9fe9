"""Counts and their intervals."""

import pytest
from scipy import stats

from warpband import sim


@pytest.mark.parametrize(("events", "trials"), [(0, 1), (1, 1), (0, 50), (7, 50), (3, 10**9)])
def test_the_interval_is_wilsons(events, trials):
    confidence = 2 * stats.norm.cdf(1.96) - 1
    wanted = stats.binomtest(events, trials).proportion_ci(confidence, method="wilson")
    assert sim.Count(events, trials).interval == pytest.approx(tuple(wanted), rel=1e-9, abs=0)
