import pickle

import numpy as np
import pytest

from dpd_support import GMP124, GMP312, MP16, random_model
from warpband import InputError, dpd


def names(basis):
    return [str(term) for term in basis.terms]


def test_a_memory_polynomial_is_order_major():
    assert [(t.order, t.delays[0]) for t in MP16.terms] == [
        (order, tap) for order in (1, 3, 5, 7) for tap in range(4)
    ]
    assert names(dpd.memory_polynomial(order=2, taps=1, look_ahead=1, even_orders=True)) == [
        "x[n+1]",
        "x[n]",
        "x[n+1] |x[n+1]|",
        "x[n] |x[n]|",
    ]


def test_lagging_then_leading_then_conjugate_then_constant():
    basis = dpd.generalised_memory_polynomial(
        order=3, taps=1, lag=1, lead=1, conjugate=True, dc=True
    )
    plain = ["x[n]", "x[n] |x[n]|^2", "x[n] |x[n-1]|^2", "x[n] |x[n+1]|^2"]
    assert names(basis) == [*plain, *(n.replace("x[n]", "conj(x[n])", 1) for n in plain), "1"]
    assert (basis.memory_samples, basis.look_ahead_samples) == (1, 1)


@pytest.mark.parametrize(("lag", "lead"), [(0, 0), (2, 0), (1, 3)])
@pytest.mark.parametrize("conjugate", [False, True])
def test_the_coefficient_count_matches_the_basis(lag, lead, conjugate):
    basis = dpd.generalised_memory_polynomial(
        order=5, taps=2, lag=lag, lead=lead, conjugate=conjugate, dc=True
    )
    assert len(basis) == (6 + 4 * (lag + lead)) * (1 + conjugate) + 1
    with pytest.raises(InputError, match=rf"\[antennas, {len(basis)}\]"):
        dpd.Model(basis, np.ones(len(basis) + 1))


def test_a_union_holds_each_term_once():
    assert (len(GMP124), len(GMP312)) == (124, 312)
    cubic = dpd.generalised_memory_polynomial(order=3, taps=2, lag=1, lead=1)
    added = names(cubic + dpd.volterra(delays=[0, 1]))[len(cubic) :]
    assert added == ["x[n] x[n] conj(x[n-1])", "x[n-1] x[n-1] conj(x[n])"]


def test_crossover_grows_with_the_neighbours_and_not_the_array():
    ring = [[(i - 1) % 128, (i + 1) % 128] for i in range(128)]
    basis = dpd.crossover(dpd.memory_polynomial(order=1, taps=1, dc=True), np.array(ring))
    assert names(basis) == ["x[n]", "1", "x1[n]", "x2[n]"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dpd.memory_polynomial(order=4, taps=1), "order must be odd"),
        (lambda: dpd.memory_polynomial(order=17, taps=1), "order must be an integer from 1 to 15"),
        (lambda: dpd.memory_polynomial(order=3, taps=10**9), "taps must be"),
        (lambda: dpd.memory_polynomial(order=3.0, taps=1), "order must be"),
        (lambda: dpd.memory_polynomial(order=15, taps=190), "terms in a branch"),
        (lambda: dpd.generalised_memory_polynomial(order=15, taps=90, lag=90), "at most 4096"),
        (lambda: dpd.Basis([]), "one or more terms"),
        (lambda: dpd.Basis([dpd.Term(), dpd.Term()]), "none repeated"),
        (lambda: dpd.Basis([dpd.Term(branch=1)]), "branch"),
        (lambda: dpd.Term(delays=3), "delays must be a list"),
        (lambda: dpd.crossover(MP16, [[0], [0]]), r"neighbours\[0\] must be other antennas"),
        (lambda: dpd.crossover(MP16, [[1], [2]]), r"neighbours\[1\]"),
        (lambda: random_model(dpd.crossover(MP16, [[1], [0]]), 3), "must have 3 lists"),
        (lambda: dpd.Model(MP16, np.full(16, np.nan)), "finite"),
        (lambda: dpd.Model(MP16, np.ones(16), limit=0), "limit must be"),
        (lambda: dpd.Model(MP16, np.ones((2, 16)), limit=[1, 1, 1]), "limit must be"),
        (lambda: dpd.Model("mp", np.ones(16)), "basis must be a Basis"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_model_is_immutable_and_pickles():
    given = np.ones((2, 16), complex)
    model = dpd.Model(MP16, given, limit=[1, 2])
    given[:] = 0
    for copy in model, pickle.loads(pickle.dumps(model)):
        assert (copy.basis, copy.coefficients.sum(), list(copy.limit)) == (MP16, 32, [1, 2])
        with pytest.raises(ValueError, match="read-only"):
            copy.coefficients[0, 0] = 2
