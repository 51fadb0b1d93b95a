"""Pooled codes, their classifier, and the pipeline that joins them."""

import pickle
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import sklearn_sparseaudio as sa
from sklearn_sparseaudio.clips._pooled._pooling import STATISTICS, Pool

TRAIN = sa.make_sources(3, n_clips=6, duration=1, noise=0.5, random_state=0)
TEST = sa.make_sources(3, n_clips=2, duration=1, noise=0.5, random_state=1)


@pytest.fixture(scope="module")
def model():
    return sa.make_sound_classifier(random_state=0).fit(TRAIN.clips, TRAIN.target)


@given(
    n_times=st.integers(1, 200),
    cuts=st.lists(st.integers(1, 199), max_size=4, unique=True),
    n_regions=st.sampled_from([1, 2, 3, 6]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_pooling_in_blocks_equals_the_definition(n_times, cuts, n_regions, dtype):
    random = np.random.default_rng(n_times)
    codes = random.normal(size=(n_times, 6, 19)).astype(dtype)
    weights = np.r_[1, random.choice([0, 0.3, 1], n_times - 1)]
    roots = np.sqrt(weights)[:, None, None]
    pool = Pool(STATISTICS, 6, n_regions, signed=True)
    for rows in np.split(np.arange(n_times), sorted(cut for cut in cuts if cut < n_times)):
        pool.add(codes[rows], weights[rows])

    regions = codes.astype(float).reshape(n_times, n_regions, -1, 19)
    activity = np.stack([regions.clip(0), (-regions).clip(0)], axis=3).mean(axis=2)
    mean = np.average(activity, 0, weights)
    changes = np.diff(regions.mean(axis=2) * np.where(roots, roots, 1), axis=0)
    products = np.array(
        [(changes[lag:] * changes[: max(0, len(changes) - lag)]).sum((0, 2)) for lag in range(64)]
    )
    ranges = np.split(products / (products[0] + 1e-30), [1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 36, 48])
    expected = [
        mean**0.5,
        np.average((activity - mean) ** 2, 0, weights) ** 0.25,
        (activity * roots[..., None]).max(axis=0) ** 0.5,
        np.transpose([lags.max(axis=0) for lags in ranges[1:]]),
    ]
    assert pool.sizes() == [values.size for values in expected]
    assert_allclose(pool.result(), np.hstack([values.ravel() for values in expected]), atol=1e-3)


def test_whitening_without_regularization_equals_pca():
    X = np.random.default_rng(0).normal(size=(300, 6)) @ np.random.default_rng(1).random((6, 6))
    expected = PCA(4, whiten=True).fit_transform(X) * np.sqrt(300 / 299)
    assert_allclose(abs(sa.Whitener(4, regularization=0).fit_transform(X)), abs(expected), 1e-6)


def test_the_ridge_classifier_equals_scikit_learns_regression():
    X, y = np.random.default_rng(0).normal(size=(90, 5)), np.arange(90) % 3
    X[:, :3] += np.eye(3)[y]
    ours = sa.KernelRidgeClassifier(0.1, gamma=0.5, relevance=0).fit(X[:60], y[:60])
    ridge = KernelRidge(0.1, kernel="rbf", gamma=0.5 / X[:60].var(axis=0).sum())
    expected = ridge.fit(X[:60], np.eye(3)[y[:60]] - 1 / 3).predict(X[60:]) + 1 / 3
    logits = ours.decision_function(X[60:])
    assert_allclose(logits / logits.sum(axis=1, keepdims=True), expected, atol=1e-8)


@pytest.mark.parametrize("max_centers", [2000, 100])
def test_probabilities_are_calibrated(max_centers):
    y = np.arange(3000) % 3
    X = np.random.default_rng(0).normal(size=(3000, 10)) + 1.5 * np.eye(3, 10)[y]
    ridge = sa.KernelRidgeClassifier(max_centers=max_centers, random_state=0).fit(X[:600], y[:600])
    accuracy = ridge.score(X[600:], y[600:])
    assert accuracy > 0.7  # The best possible is 0.77.
    assert ridge.predict_proba(X[600:]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


@pytest.mark.parametrize(
    ("frames", "transformer"),
    [
        (sa.MelPatches(), sa.KMeansDictionary(8)),
        (sa.MelPatches(), sa.ASNACoder(sa.CosineThresholdDictionary(4))),
        (sa.MagnitudeSTFT(), make_pipeline(sa.CosineThresholdDictionary(4), sa.ASNACoder())),
        (sa.Framer(frame_length=64), sa.IHTCoder(sa.KEMDDictionary(26), n_nonzero_coefs=4)),
        (sa.MagnitudeSTFT(), PCA(8)),
    ],
)
def test_any_dictionary_and_coder_can_be_pooled(frames, transformer):
    encoder = sa.ClipEncoder(transformer, random_state=0)
    pipeline = make_pipeline(frames, encoder, LogisticRegression()).fit(TRAIN.clips, TRAIN.target)
    assert pipeline.score(TEST.clips, TEST.target) == 1
    assert len(encoder.get_feature_names_out()) == pipeline[-1].n_features_in_


def test_the_shortcut_for_products_equals_transform():
    patches = sa.MelPatches().fit_transform(TRAIN.clips)
    steps = sa.Whitener(), sa.KMeansDictionary(8)
    direct, checked = (
        sa.ClipEncoder(make_pipeline(*steps, *more), random_state=0).fit_transform(patches)
        for more in ([], [FunctionTransformer()])
    )
    assert_allclose(direct, checked, rtol=1e-4, atol=1e-4)


def test_level_rate_storage_and_company_do_not_matter(model, tmp_path):
    waveform, sr = TEST.clips[0]
    soundfile.write(tmp_path / "a.flac", soxr.resample(waveform, sr, 44_100), 44_100)
    expected = model.predict_proba(TEST.clips)[0]
    assert_allclose(model.predict_proba([waveform])[0], expected, atol=1e-5)
    assert_allclose(model.predict_proba([1e-9 * waveform, 1e9 * waveform]), [expected] * 2, 1e-3)
    others = [tmp_path / "a.flac", np.pad(waveform, 3 * sr), np.tile(waveform, 30)]
    assert_array_equal(model.predict(others), [TEST.target[0]] * 3)


def test_silence_favours_no_class_and_a_sample_is_a_clip(model):
    silent, short = model.predict_proba([np.zeros(8000), np.ones(1)])
    assert_allclose(silent, 1 / 3)
    assert short.sum() == pytest.approx(1)


def test_jobs_and_pickling_change_nothing(model, monkeypatch):
    monkeypatch.setattr("sklearn_sparseaudio.clips._input._SHORT_SAMPLES", 0)
    monkeypatch.setattr("sklearn_sparseaudio.utils._parallel._WORTH_SPREADING_SECONDS", 0)
    other = sa.make_sound_classifier(n_jobs=2, random_state=0).fit(TRAIN.clips, TRAIN.target)
    actual = pickle.loads(pickle.dumps(other)).predict_proba(TEST.clips)
    assert_allclose(actual, model.predict_proba(TEST.clips), atol=1e-5)


def test_a_search_reaches_the_dictionary():
    grid = {"encoder__transformer__dictionary__n_atoms": [5]}
    search = GridSearchCV(sa.make_sound_classifier(), grid, cv=2).fit(TRAIN.clips, TRAIN.target)
    fitted = search.best_estimator_["encoder"].transformers_
    assert [len(each["dictionary"].components_) for each in fitted] == [5] * 5


def test_fit_holds_a_sample_and_the_features_only():
    def peak(n_clips):
        pipeline = sa.make_sound_classifier().set_params(patches__cache=False)
        tracemalloc.start()
        features = pipeline[:-1].fit_transform(
            ([(w[:2000], sr) for w, sr in TRAIN.clips] * 20)[:n_clips]
        )
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size - features.nbytes

    assert peak(240) < 1.1 * peak(110)


@pytest.mark.parametrize(
    "pipeline",
    [
        sa.make_sound_classifier(random_state=0).set_params(encoder__augmenter__n_copies=2),
        make_pipeline(
            sa.MagnitudeSTFT(),
            sa.ClipClassifier(
                sa.SparseSourceClassifier(sa.CosineThresholdDictionary(), random_state=0)
            ),
        ),
    ],
    ids=["pooled", "frames"],
)
def test_shuffled_labels_score_at_chance(pipeline):
    data = sa.make_sources(4, n_clips=30, duration=0.3, random_state=0)
    labels = np.random.default_rng(0).permutation(data.target)
    assert cross_val_score(pipeline, data.clips, labels, cv=3).mean() < 0.37  # 3 sigma over 0.25.


@pytest.mark.parametrize(
    ("options", "labels", "cause"),
    [
        ({"encoder__pooling": "mean"}, TRAIN.target, "pooling must be a tuple"),
        ({"encoder__transformer": None}, TRAIN.target, "transformer must turn frames into codes"),
        ({"encoder__window": "long"}, TRAIN.target, "window must be seconds"),
        ({"encoder__augmenter": 3}, TRAIN.target, "augmenter must be an Augmenter"),
        ({}, TRAIN.target[1:], "Expected 18 labels"),
        ({}, ["a"] * 18, "only one class"),
    ],
)
def test_bad_input(options, labels, cause):
    with pytest.raises(ValueError, match=cause):
        sa.make_sound_classifier().set_params(**options).fit(TRAIN.clips, labels)


def test_a_class_of_silence_is_named():
    with pytest.raises(ValueError, match="class 'pause': it holds only silence"):
        sa.make_sound_classifier(8000).fit([*TRAIN.clips, np.zeros(99)], [*TRAIN.target, "pause"])


def test_accuracy_on_esc10(data_dir):
    data = sa.load_label_list(data_dir / "esc10" / "meta.csv")
    pipeline = sa.make_sound_classifier(random_state=0)
    pipeline.set_params(encoder__augmenter__n_copies=1, encoder__foreign=False)  # For speed.
    scores = cross_val_score(pipeline, data.clips, data.target, cv=PredefinedSplit(data.folds))
    assert scores.mean() >= 0.92


@pytest.mark.parametrize("floor", [0, 1e-4])
def test_silence_around_a_clip_does_not_matter(model, floor):
    quiet = floor * np.random.default_rng(0).uniform(-1, 1, 8000).astype(np.float32)
    padded = [np.r_[quiet, waveform, quiet[:900]] for waveform, _ in TEST.clips]
    assert_allclose(model.predict_proba(padded), model.predict_proba(TEST.clips), atol=1e-5)


def test_a_pause_within_a_clip_tells_rhythms_apart():
    t = np.arange(24_000) / 8000
    clips = [
        np.sin(2 * np.pi * pitch * t) * (t % period < 0.05)
        for pitch in range(800, 900, 10)
        for period in (0.3, 0.5)
    ]
    assert cross_val_score(sa.make_sound_classifier(8000), clips, ["fast", "slow"] * 10).min() == 1


def test_a_click_at_the_very_end_is_not_silence(model):
    clip = np.r_[np.zeros(8000), TEST.clips[0][0][:120]]
    untrimmed = sa.make_sound_classifier().set_params(patches__trim_db=None)
    for each in model, untrimmed.fit(TRAIN.clips, TRAIN.target):
        assert each[:-1].transform([clip]).any()


def test_pipeline_memory_notices_a_changed_file(tmp_path):
    paths = [tmp_path / f"{index}.wav" for index in range(len(TRAIN.clips))]
    pipeline = sa.make_sound_classifier(random_state=0).set_params(memory=str(tmp_path / "cache"))
    for clips in TRAIN.clips, TRAIN.clips[6:] + TRAIN.clips[:6]:
        for path, clip in zip(paths, clips, strict=True):
            soundfile.write(path, *clip)
        assert pipeline.fit(paths, TRAIN.target).score(paths, TRAIN.target) == 1

    soundfile.write(paths[0], TRAIN.clips[0][0], 16_000)
    with pytest.raises(ValueError, match=r"0\.wav: its sample rate has changed"):
        pipeline.fit(paths, TRAIN.target)


def test_saturation_follows_its_formula():
    X = np.random.default_rng(0).normal(size=(50, 6))
    plain = sa.Whitener(4).fit_transform(X)
    expected = plain / np.sqrt((plain**2).mean(axis=1, keepdims=True) + 0.2)
    assert_allclose(sa.Whitener(4, saturation=0.2).fit_transform(X), expected)


def quick(sr=8000):
    return sa.make_sound_classifier(sr, random_state=0).set_params(
        encoder__augmenter__n_copies=1, encoder__foreign=False, encoder__max_frames=1000
    )


def test_length_gives_no_class_away():
    random = np.random.default_rng(0)
    train = [random.normal(size=n) for n in [80_000] + [4000] * 20]
    fitted = quick(4000).fit(train, ["long"] + ["short"] * 20)
    long, short = (fitted.predict_proba(random.normal(size=(12, n))) for n in (24_000, 4000))
    assert abs(long[:, 0].mean() - short[:, 0].mean()) < 0.15


def test_one_recording_of_each_class_is_enough():
    data = sa.make_sources(3, n_clips=1, duration=6, noise=0.5, random_state=0)
    fitted = quick().fit(data.clips, data.target)
    assert fitted["encoder"].window_ == 1
    assert_array_equal(fitted.predict(TEST.clips), TEST.target)


def test_a_sound_buried_in_a_long_quiet_clip_keeps_its_label(model):
    scenes = np.random.default_rng(0).normal(size=(len(TEST.clips), 80_000))
    for scene, (waveform, _) in zip(scenes, TEST.clips, strict=True):
        scene *= waveform.std() / 30
        scene[35_000:43_000] += waveform
    assert_array_equal(model.predict(scenes), TEST.target)


def test_memory_does_not_grow_with_a_clips_length(monkeypatch):
    monkeypatch.setattr("sklearn_sparseaudio.preprocessing._base._PASSAGE_SECONDS", 1)
    noise = np.random.default_rng(0).normal(size=1_200_000).astype(np.float32)

    def peak(n_samples):
        encoder = sa.ClipEncoder(sa.KMeansDictionary(4), window=2, max_frames=100)
        tracemalloc.start()
        make_pipeline(sa.MelPatches(8000), encoder).fit([noise[:n_samples]]).transform(
            [noise[:n_samples]]
        )
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    peak(1000)
    assert peak(1_200_000) < 1.2 * peak(400_000)
