import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import sklearn_sparseaudio as sa
from sklearn_sparseaudio.utils import _blas, _parallel
from sklearn_sparseaudio.utils._parallel import map_items, map_rows


@pytest.fixture
def fitted(spectra, monkeypatch):
    monkeypatch.setattr(_parallel, "_WORTH_SPREADING_SECONDS", 0)
    dictionary = sa.CosineThresholdDictionary(10, random_state=0)
    return sa.SparseSourceClassifier(dictionary).fit(spectra.X, spectra.y)


@pytest.mark.parametrize(("seconds", "threaded"), [(1, False), (4, True)])
def test_light_work_on_short_clips_stays_on_one_thread(monkeypatch, seconds, threaded):
    pools, start = [], _parallel._in_threads
    monkeypatch.setattr(_parallel, "_in_threads", lambda *job: pools.append(1) or start(*job))
    data = sa.make_sources(2, n_clips=2, duration=seconds, random_state=0)
    model = sa.make_sound_classifier(n_jobs=2).set_params(encoder__augmenter=None)
    model.fit(data.clips, data.target)
    assert bool(pools) == threaded
    pools.clear()
    found = sa.classify(model, ["missing.wav", *data.clips], return_errors=True, n_jobs=2)
    assert isinstance(found[0], ValueError)
    assert bool(pools) == threaded


def blas_threads(_=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_results_do_not_depend_on_the_workers(fitted, spectra, backend):
    X = np.tile(spectra.X_test, (80, 1))
    coder = sa.ASNACoder(fitted.components_).fit(X)
    methods = (fitted.predict, fitted.source_scores, fitted.predict_sequence, coder.transform)
    expected = [method(X) for method in methods]
    with joblib.parallel_config(backend, n_jobs=2):
        for method, serial in zip(methods, expected, strict=True):
            assert_array_equal(method(X), serial)


def test_two_jobs_run_at_once_on_one_blas_thread_each():
    both_running = threading.Barrier(2, timeout=30)

    def job(_):
        both_running.wait()
        return blas_threads()

    with threadpool_limits(2):
        before = blas_threads()
        assert list(map_items(job, range(2), n_jobs=2)) == [{1}, {1}]
        assert blas_threads() == before


@pytest.fixture
def threaded_blas():
    """Two BLAS threads, set by a thread that has ended and so owns nothing."""
    with ThreadPoolExecutor(1) as pool:
        limits = pool.submit(threadpool_limits, 2).result()
    if blas_threads() != {2}:
        pytest.skip("needs a BLAS with one pool for the process")
    yield
    with ThreadPoolExecutor(1) as pool:
        pool.submit(limits.restore_original_limits).result()


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_overlapping_calls_from_two_threads_restore_blas(threaded_blas, order):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        calls = [(thread, map_items(abs, range(3), n_jobs=2)) for thread in (one, other)]
        for thread, results in calls:
            thread.submit(next, results).result()
        for thread, results in (calls[i] for i in order):
            thread.submit(next, results).result()
            assert blas_threads() == {1}
            thread.submit(list, results).result()
        assert blas_threads() == {2}


def test_other_threads_can_set_limits_after_a_call(threaded_blas):
    def limited():
        with threadpool_limits(1):
            return blas_threads()

    list(map_items(abs, range(3), n_jobs=2))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}
    assert blas_threads() == {2}


def test_a_call_does_not_prolong_the_limit_of_another_thread(threaded_blas):
    with ThreadPoolExecutor(1) as other:
        results = map_items(abs, range(3), n_jobs=2)
        with threadpool_limits(1):
            other.submit(next, results).result()
        other.submit(list, results).result()
    assert blas_threads() == {2}


def test_workers_limit_a_blas_whose_limits_are_thread_local(monkeypatch):
    class Library(threading.local):
        """Behaves as threadpoolctl's controller of MKL does."""

        user_api, internal_api, prefix, filepath, num_threads = "blas", "mkl", "mkl_rt", "mkl", 4

        def info(self, **_):
            names = "user_api", "internal_api", "prefix", "filepath", "num_threads"
            return {name: getattr(self, name) for name in names}

        def set_num_threads(self, n):
            self.num_threads = n

    mkl, controller = Library(), ThreadpoolController()
    controller.lib_controllers = [mkl]
    monkeypatch.setattr(_blas, "_controller", lambda: controller)
    assert set(map_items(lambda _: mkl.num_threads, range(4), n_jobs=2)) == {1}
    assert mkl.num_threads == 4


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_workers_keep_the_configuration_of_scikit_learn(backend):
    with sklearn.config_context(transform_output="pandas"), joblib.parallel_config(backend):
        seen = map_items(lambda _: sklearn.get_config()["transform_output"], range(4), n_jobs=2)
        assert set(seen) == {"pandas"}


def test_inner_loop_does_not_spread_over_busy_workers():
    def outer(_):
        inner = map_items(lambda _: threading.get_ident(), range(8), n_jobs=-1)
        return set(inner) == {threading.get_ident()}

    assert all(map_items(outer, range(2), n_jobs=2))


@pytest.mark.parametrize("n_rows", [0, 1, 16, 17, 100])
def test_blocks_cover_every_row_once(n_rows):
    X, seen = np.arange(n_rows), np.zeros(n_rows)
    for rows, block in map_rows(np.copy, X, block_rows=16, n_jobs=2):
        assert len(block) <= 16
        seen[rows] += block + 1
    assert_array_equal(seen, X + 1)


def test_interrupt_stops_the_remaining_work():
    started = []

    def job(item):
        started.append(item)
        time.sleep(0.005)
        if item == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(map_items(job, range(5000), n_jobs=2))
    assert len(started) < 2500


def test_progress_goes_to_stderr(spectra, capsys):
    sa.CosineThresholdDictionary(5, verbose=1).fit(spectra.X, spectra.y)
    captured = capsys.readouterr()
    assert "Selecting atoms" in captured.err
    assert not captured.out


def test_threads_may_share_a_model(fitted, spectra):
    batches = [np.tile(spectra.X_test[i:], (10, 1)) for i in range(8)]
    with ThreadPoolExecutor(4) as pool:
        for batch, labels in zip(batches, list(pool.map(fitted.predict, batches)), strict=True):
            assert_array_equal(labels, fitted.predict(batch))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_fork_after_a_call(fitted, spectra):
    X = np.tile(spectra.X_test, (80, 1))
    expected = fitted.set_params(n_jobs=2).predict(X)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(fitted.predict, [X]).get(60), expected)


def test_works_where_no_cache_folder_is_writable(tmp_path):
    # Permissions do not stop root, so a file stands wherever a cache folder would be made.
    package = tmp_path / sa.__name__
    shutil.copytree(Path(sa.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "_kernels" / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    env = os.environ | dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    script = (
        "import sklearn_sparseaudio as sa; print(sa.__file__);"
        "print(sa.emd([[1, 3]], 1)[0, 1].sum())"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=env, text=True
    )
    assert output.split() == [str(package / "__init__.py"), "4.0"]


@pytest.mark.filterwarnings("error")
def test_leaving_a_parallel_loop_stops_it_quietly():
    done = []
    results = map_items(lambda item: done.append(time.sleep(0.01)), range(1000), n_jobs=2)
    next(results)
    results.close()
    assert len(done) < 1000
