from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import kl_objective, scipy_kl_code
from scipy.optimize import nnls
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from sklearn_sparseaudio import (
    ASNACoder,
    BlockedKFold,
    CosineThresholdDictionary,
    FourierDictionary,
    IHTCoder,
    SparseSourceClassifier,
)
from sklearn_sparseaudio.classification._distortion import DistortionRule
from sklearn_sparseaudio.coding._base import BaseCoder, Solution

RULES = ["sdr", "nnz", "sw", "kl"]


def classifier(n_atoms=8, **params):
    return SparseSourceClassifier(CosineThresholdDictionary(n_atoms), random_state=0, **params)


def test_rules_match_their_definitions(spectra):
    fitted, X = classifier(joint_iter=None).fit(spectra.X, spectra.y), spectra.X_test[::6]
    expected = {rule: np.empty((len(X), 3)) for rule in RULES}
    for i, y in enumerate(X):
        joint = scipy_kl_code(y, fitted.components_)
        for k, label in enumerate(fitted.classes_):
            own = fitted.atom_classes_ == label
            atoms = fitted.components_[own]
            code = scipy_kl_code(y, atoms)
            residual = np.linalg.norm(y - code @ atoms)
            expected["sdr"][i, k] = 20 * np.log10(np.linalg.norm(y) / residual)
            expected["kl"][i, k] = -10 * np.log10(kl_objective(y, code, atoms) / y.sum())
            expected["nnz"][i, k] = (joint[own] > 1e-9).sum()
            expected["sw"][i, k] = joint[own].sum()
    for rule in RULES:
        assert_allclose(fitted.set_params(rule=rule).source_scores(X), expected[rule], atol=1e-3)


def test_nnz_ties_go_to_the_larger_sum_of_weights():
    fitted = classifier(1, rule="nnz").fit([[1, 0], [0, 1]], ["a", "b"])
    assert fitted.predict([[2, 1], [1, 2]]).tolist() == ["a", "b"]


@given(seed=st.integers(0, 2**31), n_atoms=st.integers(1, 20), spread=st.floats(1e-3, 3))
def test_pruned_decisions_equal_those_from_all_scores(seed, n_atoms, spread):
    random = np.random.default_rng(seed)
    y = np.arange(160) % 4
    X = random.random(24) + spread * random.random((4, 24))[y] * random.random((160, 24)) ** 3
    X[100:104] = 0
    fitted = classifier(n_atoms).fit(X[:80], y[:80])
    scores = fitted.source_scores(X)
    assert_array_equal(fitted.predict(X), scores.argmax(axis=1))
    for window in (1, 3, 1000, None):
        sums = [scores[max(0, i + 1 - (window or 160)) : i + 1].sum(axis=0) for i in range(160)]
        leads = np.max(sums, axis=1) - np.choose(
            fitted.predict_sequence(X, window), np.transpose(sums)
        )
        assert leads.max() < 1e-9
    weights = random.random(160) * (random.random(160) < 0.5)
    assert fitted.predict_total(X, weights) == (weights @ scores).argmax()


def test_bounds_are_just_above_non_negative_least_squares(spectra):
    fitted, X = classifier(20).fit(spectra.X, spectra.y), spectra.X_test
    residuals = [[nnls(atoms.T, y)[1] for atoms in np.split(fitted.components_, 3)] for y in X]
    best = 20 * np.log10(np.linalg.norm(X, axis=1, keepdims=True) / residuals)
    slack = fitted.scorer().rule.upper_bounds(X) - best
    assert 0 <= slack.min() <= slack.max() < 0.05


@pytest.mark.parametrize("rule", RULES)
def test_silence_casts_no_vote(spectra, rule):
    fitted = classifier(rule=rule).fit(spectra.X, spectra.y)
    X = np.vstack([spectra.X_test[-10:], np.zeros((30, 48))])
    assert not fitted.source_scores(X)[10:].any()
    assert fitted.predict_sequence(X)[-1] == fitted.predict_total(X) == "rain"


def test_scores_are_finite_for_exact_fits_and_uncovered_bins():
    fitted = classifier(1).fit([[1, 1, 0], [0, 0, 1]], ["a", "b"])
    assert fitted.source_scores([[2, 2, 0]]).tolist() == [[100, 0]]
    scores = fitted.set_params(rule="kl").source_scores([[2, 2, 0.1]])
    assert np.isfinite(scores).all()
    assert scores[0, 0] > scores[0, 1]


def test_unlabelled_dictionary_is_fitted_per_class(spectra):
    nmf = NMF(3, init="random", tol=1e-2)
    fitted = SparseSourceClassifier(nmf, random_state=0).fit(spectra.X, spectra.y)
    alone = nmf.set_params(random_state=0).fit(spectra.X[spectra.y == "hum"])
    assert_allclose(fitted.components_[fitted.atom_classes_ == "hum"], alone.components_)
    assert fitted.score(spectra.X_test, spectra.y_test) > 0.9


def test_frozen_dictionary_is_matched_by_label(spectra):
    two = spectra.y != "hum"
    knows_all = FrozenEstimator(CosineThresholdDictionary(8).fit(spectra.X, spectra.y))
    fitted = SparseSourceClassifier(knows_all).fit(spectra.X[two], spectra.y[two])
    assert_array_equal(fitted.components_, knows_all.components_[knows_all.atom_classes_ != "hum"])
    knows_two = FrozenEstimator(CosineThresholdDictionary(8).fit(spectra.X[two], spectra.y[two]))
    with pytest.raises(ValueError, match="no atoms for class 'hum'"):
        SparseSourceClassifier(knows_two).fit(spectra.X, spectra.y)


def test_refit_keeps_nothing_cached(spectra):
    reused = classifier().fit(spectra.X, spectra.y)
    reused.predict(spectra.X_test)
    reused.set_params(dictionary__n_atoms=15).fit(spectra.X, spectra.y)
    fresh = classifier(15).fit(spectra.X, spectra.y)
    assert_array_equal(reused.source_scores(spectra.X_test), fresh.source_scores(spectra.X_test))


def test_unconverged_codes_warn_once_per_call(spectra):
    fitted = classifier(30, coder=ASNACoder(max_iter=1)).fit(spectra.X, spectra.y)
    for method in (fitted.predict, fitted.source_scores, fitted.predict_sequence):
        with pytest.warns(ConvergenceWarning) as caught:
            method(spectra.X_test)
        assert len(caught) == 1


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"dictionary": np.eye(48)}, "array of atoms gives every class the same"),
        ({"dictionary": FourierDictionary(64), "coder": IHTCoder()}, "every class the same"),
        ({"dictionary": FrozenEstimator(FourierDictionary(64).fit(np.eye(48)))}, "frozen"),
        ({"dictionary": StandardScaler()}, "no components_"),
        ({"joint_iter": 0}, "joint_iter"),
        ({"class_weight": {"hum": -1}}, "class_weight"),
        ({"rule": "likelihood"}, "for waveforms"),
        ({"dictionary": NMF(6000)}, "18,000 atoms is past the limit"),
        ({"rule": "SDR"}, "rule must be"),
        ({"rule": "kl", "coder": IHTCoder()}, "needs ASNACoder"),
        ({"coder": ASNACoder(np.eye(48))}, "dictionary of its own"),
        ({"coder": "asna"}, "coder must be"),
    ],
)
def test_unworkable_parameters_name_the_cause(spectra, params, message):
    with pytest.raises(ValueError, match=message):
        classifier().set_params(**params).fit(spectra.X, spectra.y)


def test_single_class_is_named(spectra):
    with pytest.raises(ValueError, match="only one class, 'hum'"):
        classifier().fit(spectra.X[:60], spectra.y[:60])


@pytest.mark.parametrize(
    ("n_atoms", "rule", "floor"),
    [(100, "sdr", 0.945), (300, "kl", 0.982), (100, "nnz", 0.9), (100, "sw", 0.95)],
)
def test_accuracy_on_the_real_sources(sources12, n_atoms, rule, floor):
    X, y = sources12
    predicted = cross_val_predict(classifier(n_atoms, rule=rule), X, y, cv=BlockedKFold())
    assert balanced_accuracy_score(y, predicted) >= floor


def test_pruning_is_exact_and_effective_on_the_real_sources(sources12, monkeypatch):
    X, y = sources12
    fitted = classifier(100).fit(X[::2], y[::2])
    expected = fitted.classes_[fitted.source_scores(X).argmax(axis=1)]
    solve, solved = DistortionRule.pair_ranges, []

    def counting(rule, frames, rows, *others):
        solved.append(len(rows))
        return solve(rule, frames, rows, *others)

    monkeypatch.setattr(DistortionRule, "pair_ranges", counting)
    assert_array_equal(fitted.predict(X), expected)
    assert len(X) <= sum(solved) < 1.2 * len(X)


def test_the_fitted_coder_works_alone(spectra):
    fitted = classifier().fit(spectra.X, spectra.y)
    expected = ASNACoder(fitted.components_).fit_transform(spectra.X_test)
    assert_array_equal(fitted.coder_.transform(spectra.X_test), expected)


def test_renumbered_labels_are_not_matched_to_a_frozen_dictionary(spectra):
    y = np.unique(spectra.y, return_inverse=True)[1]
    frozen = FrozenEstimator(CosineThresholdDictionary(8).fit(spectra.X, y))
    with pytest.raises(ValueError, match="also knows class 2"):
        OneVsRestClassifier(SparseSourceClassifier(frozen)).fit(spectra.X, y)


def test_atoms_are_held_once(spectra):
    fitted = classifier().fit(spectra.X, spectra.y)
    assert fitted.components_ is fitted.dictionary_.components_ is fitted.coder_.dictionary


def drifting(n, seed, spread=0.12):
    """Three close sources whose frames resemble their neighbours, and a foreign fourth."""
    envelopes = 1 + spread * np.random.default_rng(0).normal(size=(4, 1, 40))
    envelopes[3] = np.arange(40) % 3 + 0.1
    noise = np.random.default_rng(seed).rayleigh(size=(4, n + 3, 40))
    X = envelopes * sum(noise[:, k : k + n] for k in range(4))
    return X[:3].reshape(-1, 40), np.repeat(list("abc"), n), X[3]


@pytest.mark.parametrize("rule", RULES)
def test_probabilities_are_calibrated_and_fall_on_foreign_sound(rule):
    (X, y, _), (X_test, y_test, foreign) = drifting(120, 1), drifting(150, 2)
    fitted = classifier(30).fit(X, y).set_params(rule=rule)
    chances = fitted.predict_proba(X_test)
    assert_array_equal(fitted.classes_[chances.argmax(axis=1)], fitted.predict(X_test))
    assert 0.5 < fitted.score(X_test, y_test) < 0.97
    assert chances.max(axis=1).mean() == pytest.approx(fitted.score(X_test, y_test), abs=0.08)
    assert fitted.predict_proba(foreign).max(axis=1).mean() < 0.5
    assert fitted.score_samples(foreign).max() < fitted.score_samples(X_test).min()
    assert_allclose(fitted.predict_proba(0 * foreign[:1]), 1 / 3)


@pytest.mark.parametrize("rule", RULES)
def test_class_weights_multiply_the_odds(rule):
    (X, y, _), (X_test, _, _) = drifting(60, 1), drifting(20, 2)
    plain = classifier(rule=rule).fit(X, y)
    weighted = classifier(rule=rule, class_weight={"b": 5}).fit(X, y)
    usual = (plain.score_samples(X_test) > -1.5) & (weighted.score_samples(X_test) > -1.5)
    before, after = (model.predict_proba(X_test[usual]) for model in (plain, weighted))
    assert_allclose(after[:, 1] / after[:, 0], 5 * before[:, 1] / before[:, 0], rtol=1e-6)
    scores = weighted.source_scores(X_test)
    assert_array_equal(weighted.predict(X_test), weighted.classes_[scores.argmax(axis=1)])
    assert weighted.predict_total(X_test) == weighted.classes_[scores.sum(axis=0).argmax()]
    assert np.sum(weighted.predict(X_test) == "b") > np.sum(plain.predict(X_test) == "b")


def test_frames_of_no_weight_are_left_out_in_both_spellings(spectra):
    kept = np.arange(180) % 3 > 0
    dictionary = CosineThresholdDictionary(8, random_state=0)
    expected = SparseSourceClassifier(dictionary).fit(spectra.X[kept], spectra.y[kept]).components_
    nested = SparseSourceClassifier(dictionary).fit(spectra.X, spectra.y, 0.3 * kept)
    flat = make_pipeline(dictionary, SparseSourceClassifier())
    flat.fit(spectra.X, spectra.y, sparsesourceclassifier__sample_weight=kept)
    assert_array_equal(nested.components_, expected)
    assert_array_equal(flat[-1].components_, expected)


def test_heavy_frames_become_atoms_more_often(spectra):
    heavy = np.arange(180) % 2 == 0
    model = classifier(10).set_params(dictionary__T_i=0.999, dictionary__T_I=1)
    atoms = model.fit(spectra.X, spectra.y, np.where(heavy, 9.5, 0.5)).components_
    assert heavy[(normalize(spectra.X) @ atoms.T).argmax(axis=0)].mean() > 0.8


@pytest.mark.parametrize("order", list(permutations(["fan", "hum", "rain"]))[::2])
def test_classes_may_come_in_any_call(spectra, order):
    model = classifier(20)
    for label in [*order, order[0]]:
        rows = np.flatnonzero(spectra.y == label)
        rows = rows[40:] if label in getattr(model, "classes_", ()) else rows[:40]
        model.partial_fit(spectra.X[rows], spectra.y[rows])
        assert np.mean(model.predict(spectra.X_test[spectra.y_test == label]) == label) > 0.8
    assert model.classes_.tolist() == ["fan", "hum", "rain"]
    assert model.n_frames_seen_.sum() == 140
    chances = model.predict_proba(spectra.X_test)
    assert np.mean(model.classes_[chances.argmax(axis=1)] == spectra.y_test) > 0.9


@pytest.mark.parametrize("weights", [None, {"hum": 30}])
@pytest.mark.parametrize(("coder", "n_rules"), [(None, 4), (IHTCoder(n_nonzero_coefs=3), 3)])
def test_all_rules_at_once_predict_as_each_does(spectra, coder, n_rules, weights):
    model = SparseSourceClassifier(
        CosineThresholdDictionary(10), coder=coder, class_weight=weights, random_state=0
    )
    together = model.fit(spectra.X, spectra.y).predict_by_rules(spectra.X_test)
    assert list(together) == RULES[:n_rules]
    for rule, labels in together.items():
        assert_array_equal(labels, model.set_params(rule=rule).predict(spectra.X_test))


class LeastSquaresCoder(BaseCoder):
    positive_only = True

    def __init__(self, dictionary=None, n_jobs=None, random_state=None, verbose=0):
        self.dictionary, self.n_jobs = dictionary, n_jobs
        self.random_state, self.verbose = random_state, verbose

    def _configure(self):
        pass

    def _solve(self, frames, max_iter=None):
        return Solution(np.array([nnls(self.components_.T, frame)[0] for frame in frames]), 1, 0)


def test_a_coder_needs_only_what_the_manual_says(spectra):
    model = SparseSourceClassifier(CosineThresholdDictionary(10), coder=LeastSquaresCoder())
    model.fit(spectra.X, spectra.y)
    owns = [model.components_[model.atom_classes_ == label].T for label in model.classes_]
    errors = [[nnls(own, frame)[1] for own in owns] for frame in spectra.X_test]
    assert_array_equal(model.predict(spectra.X_test), model.classes_[np.argmin(errors, axis=1)])


def test_one_class_so_far_is_always_predicted(spectra):
    model = SparseSourceClassifier(CosineThresholdDictionary(10))
    model.partial_fit(spectra.X[:60], spectra.y[:60])
    for rule in RULES:
        model.set_params(rule=rule)
        assert {*model.predict(spectra.X_test), model.predict_total(spectra.X_test)} == {"hum"}
