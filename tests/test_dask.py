import logging
import os
import signal
import threading

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import sklearn_sparseaudio as sa
from sklearn_sparseaudio.cluster import DurableClient
from sklearn_sparseaudio.utils import _parallel


@pytest.fixture
def cluster():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,
    ) as local:
        yield local


def classifier():
    return sa.SparseSourceClassifier(sa.CosineThresholdDictionary(20), random_state=0)


def test_results_equal_local_ones(cluster, spectra, monkeypatch):
    monkeypatch.setattr(_parallel, "_WORTH_SPREADING_SECONDS", 0)
    sources = sa.make_sources(n_sources=3, n_clips=4, duration=1.0, random_state=0)
    by_frames = make_pipeline(sa.MagnitudeSTFT(), sa.ClipClassifier(classifier()))
    by_frames.fit(sources.clips, sources.target)
    pooled = sa.make_sound_classifier(random_state=0)
    coder = sa.ASNACoder(spectra.X).fit(spectra.X)
    jobs = [
        lambda: coder.transform(np.tile(spectra.X_test, (60, 1))),
        lambda: by_frames.decision_function(sources.clips),
        lambda: cross_val_score(pooled, sources.clips, sources.target, cv=2),
    ]
    with Client(cluster):
        for job in jobs:
            with joblib.parallel_config("dask"), get_task_stream() as tasks:
                remote = job()
            assert tasks.data
            assert_allclose(remote, job(), rtol=1e-6)


@pytest.mark.parametrize(("client_type", "kill"), [(Client, False), (DurableClient, True)])
def test_grid_search_outlives_a_worker(cluster, spectra, client_type, kill):
    X, y = np.repeat(spectra.X, 4, axis=0), np.repeat(spectra.y, 4)
    grid = {"dictionary__T_i": np.linspace(0.75, 0.9, 12), "rule": ["sdr", "nnz"]}
    search = GridSearchCV(classifier(), grid, cv=sa.BlockedKFold(), error_score="raise")
    expected = search.fit(X, y).cv_results_["mean_test_score"]

    with client_type(cluster) as client:
        address, pid = next(iter(client.run(os.getpid).items()))
        finished, stopped = threading.Event(), threading.Event()

        def stop_a_worker_once_it_is_busy():
            while not finished.wait(0.01):
                counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
                if counts[address] >= 3:
                    stopped.set()
                    if kill:
                        return os.kill(pid, getattr(signal, "SIGKILL", signal.SIGTERM))
                    return client.retire_workers([address])

        watcher = threading.Thread(target=stop_a_worker_once_it_is_busy)
        watcher.start()
        try:
            with joblib.parallel_config("dask"):
                search.fit(X, y)
        finally:
            finished.set()
            watcher.join()
    assert stopped.is_set()
    assert_array_equal(search.cv_results_["mean_test_score"], expected)
