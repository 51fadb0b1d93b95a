"""The shortcuts that decisions take: 16-bit products, dual bounds and early stops."""

import joblib
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear
from scipy.special import kl_div
from sklearn.preprocessing import normalize

from sklearn_sparseaudio import ASNACoder
from sklearn_sparseaudio._kernels.bounds import DivergenceBounds, ResidualBounds
from sklearn_sparseaudio.classification._decision import MovingSum, WeightedSum, leading_sums
from sklearn_sparseaudio.classification._distortion import DistortionRule
from sklearn_sparseaudio.classification._scorer import VOTE_MARGIN, Scorer


@st.composite
def problems(draw):
    """Three classes of atoms, and frames that range from their exact sums to unrelated ones."""
    random = np.random.default_rng(draw(st.integers(0, 2**31)))
    n_bins, sizes = draw(st.integers(1, 150)), draw(st.tuples(*[st.integers(1, 20)] * 3))
    decades, density = draw(st.sampled_from([(0.3, 1), (2, 1), (8, 1), (2, 0.3)]))
    slope = np.exp(-draw(st.sampled_from([0, 0.2])) * np.arange(n_bins))

    def rows(n):
        values = 10 ** -random.uniform(0, decades, (n, n_bins)) * slope
        values *= random.random((n, n_bins)) < density
        values[:, 0] += 1e-3
        return values

    classes = [rows(size) for size in sizes]
    sums = np.vstack([random.random((4, len(atoms))) ** 4 @ atoms for atoms in classes])
    return classes, sums + rows(12) * np.tile([0, 0.1, 1, 100], 3)[:, np.newaxis]


def rule_of(classes, kl, **params):
    owners = np.repeat(range(len(classes)), [len(atoms) for atoms in classes])
    return DistortionRule(ASNACoder(**params).adopt(np.vstack(classes)), owners, kl=kl)


def score_of(X, atoms, kl, **params):
    models = ASNACoder(atoms, **params).fit_transform(X) @ atoms
    if kl:
        shares = kl_div(X, np.maximum(models, 1e-12 * X)).sum(axis=1) / X.sum(axis=1)
    else:
        shares = ((X - models) ** 2).sum(axis=1) / (X**2).sum(axis=1)
    return -10 * np.log10(np.maximum(shares, 1e-10))


@settings(max_examples=30)
@given(problems(), st.sampled_from([None, 1, 1e10]))
def test_no_code_beats_the_bounds(problem, reach):
    classes, X = problem
    bounds, divergences = ResidualBounds(classes), DivergenceBounds(classes)(X)
    residuals = np.maximum(bounds(X, reach), bounds.rough(X))
    for c, atoms in enumerate(classes):
        # SciPy 1.14's nnls fails on atoms that are parallel.
        least = [2 * lsq_linear(atoms.T, y, (0, np.inf), "bvls").cost for y in normalize(X)]
        assert (np.maximum(residuals[:, c], bounds.tight(X, c)) <= least).all()
        models = ASNACoder(atoms).fit_transform(X) @ atoms
        assert (
            divergences[:, c] <= kl_div(X, np.maximum(models, 1e-12 * X)).sum(1) / X.sum(1)
        ).all()


@settings(max_examples=30)
@given(problems(), st.sampled_from([1e-6, 1e-3]), st.booleans(), st.sampled_from([0, 0.1, 3]))
def test_early_stops_enclose_the_scores_of_finished_codes(problem, tol, kl, lead):
    classes, X = problem
    rule = rule_of(classes, kl, tol=tol)
    scores = np.array([score_of(X, atoms, kl, tol=tol) for atoms in classes]).ravel()
    owners, rows = np.divmod(np.arange(len(scores)), len(X))
    exact = rule.pair_scores(X, rows, owners)
    assert_allclose(10 ** (-exact / 10), 10 ** (-scores / 10), atol=1e-9, rtol=1e-6)
    for wins, loses, hasty in [(-lead, -np.inf, 0), (np.inf, lead, 0), (np.inf, -lead, 1)]:
        least, most = rule.pair_ranges(X, rows, owners, exact + wins, exact + loses, hasty)
        assert ((least <= exact) & (exact <= most)).all()
        assert hasty or ((least == most) | (least > exact + wins) | (most < exact + loses)).all()


@settings(max_examples=30)
@given(problems(), st.booleans(), st.booleans())
def test_winners_are_those_of_all_scores(problem, kl, twins):
    classes, X = problem
    rule = rule_of(classes + classes[:1] * twins, kl)
    X = np.vstack([X, 0 * X[:1]])
    scores = rule.scores(X)
    winners = leading_sums(rule, MovingSum(1), X, margin=None).argmax(axis=1)
    assert_array_equal(winners, scores.argmax(axis=1))
    close = scores >= scores.max(axis=1, keepdims=True) - 1
    assert_array_equal(leading_sums(rule, MovingSum(1), X, margin=1.0)[close], scores[close])
    for sums in MovingSum(3), WeightedSum(np.linspace(0, 1, len(X))):
        found, expected = leading_sums(rule, sums, X, margin=None), sums.sums(scores)
        winning = expected[range(len(found)), found.argmax(axis=1)]
        assert_allclose(winning, expected.max(axis=1), rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("kl", "wins", "loses"), [(False, -5, -99), (True, -1, -99), (True, 99, 1)]
)
@pytest.mark.parametrize(("params", "stops"), [({}, True), ({"alpha": 0.1}, False)])
def test_clear_leads_are_proved_before_the_optimum(spectra, kl, wins, loses, params, stops):
    X, rule = spectra.X_test, rule_of([spectra.X], kl, **params)
    scores, rows = rule.scores(X)[:, 0], np.arange(len(X))
    least, most = rule.pair_ranges(X, rows, 0 * rows, scores + wins, scores + loses, False)
    assert (np.mean(least < most) > 0.5) == stops


@settings(max_examples=20)
@given(problems(), st.booleans())
def test_a_frame_has_the_same_leading_scores_alone(problem, kl):
    classes, X = problem
    rule = rule_of(classes, kl)
    alone = [leading_sums(rule, MovingSum(1), row[np.newaxis], margin=1.0) for row in X]
    assert_array_equal(np.vstack(alone), leading_sums(rule, MovingSum(1), X, margin=1.0))


@settings(max_examples=20)
@given(problems(), st.booleans(), st.sampled_from([None, np.array([0, -0.7, -3])]))
def test_a_winner_with_class_weights_or_from_votes_is_that_of_all_scores(problem, kl, shifts):
    classes, X = problem
    scorer, X = Scorer("kl" if kl else "sdr", rule_of(classes, kl), True, 1, shifts), X[::2]
    X[-1], weights = 0, np.linspace(1, 2, len(X))
    sums = weights @ scorer.scores(X)
    for voting in None, scorer.leading(X, VOTE_MARGIN):
        assert sums[scorer.winner(X, weights, voting)] == pytest.approx(sums.max(), abs=1e-9)


@pytest.mark.parametrize("kl", [False, True])
def test_a_rule_that_arrives_read_only_still_decides(spectra, tmp_path, kl):
    rule = DistortionRule(ASNACoder(spectra.X).fit(spectra.X), np.arange(180) // 60, kl=kl)
    expected = leading_sums(rule, MovingSum(1), spectra.X_test)
    joblib.dump(rule._bounds, tmp_path / "bounds")  # As loky sends large arrays.
    rule._bounds = joblib.load(tmp_path / "bounds", mmap_mode="r")
    assert_array_equal(leading_sums(rule, MovingSum(1), spectra.X_test), expected)


def test_one_class_wins_alone(spectra):
    rule = DistortionRule(ASNACoder(spectra.X).fit(spectra.X), np.zeros(180, int), kl=False)
    assert leading_sums(rule, MovingSum(1), spectra.X_test, margin=None).shape[1] == 1
