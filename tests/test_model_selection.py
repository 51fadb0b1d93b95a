import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, KFold, cross_validate

from sklearn_sparseaudio import BlockedKFold


@given(st.lists(st.integers(20, 60), min_size=1, max_size=4), st.integers(2, 6), st.integers(0, 4))
def test_each_class_is_an_unshuffled_kfold_less_the_gap(sizes, n_splits, gap):
    y = np.repeat(list("dcba")[: len(sizes)], sizes)
    splits = list(BlockedKFold(n_splits, gap=gap).split(y, y, groups=y))
    for label in set(y):
        rows = np.flatnonzero(y == label)
        for (train, test), (_, block) in zip(splits, KFold(n_splits).split(rows), strict=True):
            distance = np.abs(rows[:, None] - rows[block]).min(axis=1)
            assert test[y[test] == label].tolist() == rows[block].tolist()
            assert train[y[train] == label].tolist() == rows[distance > gap].tolist()


def test_without_labels_all_rows_are_one_recording():
    train, test = next(BlockedKFold(2, gap=1).split(np.ones((6, 1))))
    assert (train.tolist(), test.tolist()) == ([4, 5], [0, 1, 2])


@pytest.mark.parametrize("routing", [False, True])
def test_several_recordings_in_a_class_are_refused(routing):
    X, y, groups = np.ones((80, 1)), np.repeat(["a", "b"], 40), np.repeat([0, 1, 2], [40, 20, 20])
    options = {"params": {"groups": groups}} if routing else {"groups": groups}
    with (
        sklearn.config_context(enable_metadata_routing=routing),
        pytest.raises(ValueError, match=r"Class 'b' has 2 recordings.*StratifiedGroupKFold"),
    ):
        cross_validate(DummyClassifier(), X, y, cv=BlockedKFold(), **options)


@pytest.mark.parametrize(("n_frames", "gap"), [(4, 0), (6, 3)])
def test_too_few_frames(n_frames, gap):
    y = ["a"] * 50 + ["b"] * n_frames
    with pytest.raises(ValueError, match=f"Class 'b' has {n_frames} frames"):
        next(BlockedKFold(gap=gap).split(y, y))


@pytest.mark.parametrize("options", [{"n_splits": 1}, {"n_splits": 2.5}, {"gap": -1}])
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        BlockedKFold(**options)


def test_in_a_search():
    search = GridSearchCV(DummyClassifier(), {"strategy": ["prior"]}, cv=BlockedKFold(4))
    assert search.fit(np.ones((80, 1)), np.repeat([0, 1], 40)).n_splits_ == 4
    assert "BlockedKFold(gap=3, n_splits=4)" in repr(search)
