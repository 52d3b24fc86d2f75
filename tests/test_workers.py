"""Several workers, a Dask cluster, interruption, and the kernel cache."""

import _thread
import os
import signal
import subprocess
import sys
import threading

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    LassoRefit,
    StepwiseSelector,
    best_subset_path,
    cross_validate_path,
    selection_stability,
)
from sklearn_subset._search.exact import _explorer

from . import data


def hard_problem(p=50):
    X, y = data.noise(70, p)
    return X + np.random.default_rng(1).standard_normal((70, 1)), y


@pytest.fixture
def rounds(monkeypatch):
    """Share even a short search among the workers, and note each round."""
    seen, run_tasks = [], _explorer.run_tasks
    monkeypatch.setattr(_explorer, "_WORK_ALONE", 0)
    monkeypatch.setattr(
        _explorer, "run_tasks", lambda *a, **k: seen.append(a) or run_tasks(*a, **k)
    )
    return seen


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("options", [{}, {"n_best": 2, "max_features": 7}, {"hierarchy": {1: [0]}}])
def test_workers_give_the_same_path(rounds, options):
    X, y = hard_problem()
    X[:, 7] = X[:, 3]
    one, two = (best_subset_path(X, y, n_jobs=n_jobs, **options) for n_jobs in (1, 2))
    assert rounds
    assert_array_equal(two.supports, one.supports)
    assert two.proven.all()


@pytest.mark.parametrize(
    "model",
    [BestSubsetRegressor(criterion="aic"), BestSubsetClassifier(criterion="aic", max_features=3)],
    ids=repr,
)
def test_workers_give_the_same_choice(rounds, model):
    X, y = hard_problem(50 if isinstance(model, BestSubsetRegressor) else 20)
    one, two = (clone(model).set_params(n_jobs=n_jobs).fit(X, y > 0) for n_jobs in (1, 2))
    assert rounds
    assert_array_equal(two.support_, one.support_)
    assert two.is_optimal_


def test_folds_resamples_and_subtrees_on_dask(client, rounds):
    X, y = data.simple()

    def results():
        return (
            cross_validate_path(LassoRefit(), X, y, n_jobs=2)["mean_test_score"],
            selection_stability(
                StepwiseSelector(), X, y, n_resamples=6, random_state=0, n_jobs=2
            ).frequencies,
            best_subset_path(*hard_problem(), n_jobs=2).deviance,
        )

    local = results()
    with client.as_current(), joblib.parallel_config(backend="dask", client=client):
        remote = results()
    for ours, theirs in zip(remote, local, strict=True):
        assert_allclose(ours, theirs, rtol=1e-12)
    assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 3


def test_a_worker_dies_mid_search(client, rounds):
    X, y = hard_problem(56)
    expected, pids = best_subset_path(X, y), client.run(os.getpid)

    def kill_a_busy_worker():
        while not finished.is_set():
            for address, tasks in client.processing().items():
                if tasks:
                    os.kill(pids[address], signal.SIGKILL)
                    killed.append(address)
                    return

    finished, killed = threading.Event(), []
    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    try:
        with client.as_current(), joblib.parallel_config(backend="dask", client=client):
            path = best_subset_path(X, y, n_jobs=2, time_limit=None)
    finally:
        finished.set()
        killer.join()
    assert killed
    assert_array_equal(path.supports, expected.supports)
    assert path.proven.all()
    client.wait_for_workers(2)


@pytest.mark.parametrize(
    "model",
    [BestSubsetRegressor(offset=4), StepwiseSelector(direction="both"), LassoRefit()],
    ids=repr,
)
@pytest.mark.parametrize("dependent", [False, True])
def test_a_dask_array(model, dependent):
    X, y = data.simple(300, 6)
    X[:, 5] = X[:, 0] + X[:, 1] if dependent else X[:, 5] + 1e6
    weight, lazy_X = np.arange(300) % 3, da.from_array(X, chunks=(70, 2))
    lazy = clone(model).fit(lazy_X, da.from_array(y, chunks=110), sample_weight=weight)
    local = clone(model).fit(X, y, sample_weight=weight)
    assert_allclose(lazy.path_.deviance, local.path_.deviance)
    assert lazy.best_index_ == local.best_index_
    assert_allclose(lazy.predict(lazy_X).compute(), local.predict(X), atol=1e-8)
    assert lazy.transform(lazy_X).compute().shape == local.transform(X).shape


def test_a_dask_frame_on_the_cluster(client):
    X, y = data.dummies("credit")
    table = dd.from_pandas(X.assign(y=y), npartitions=5)
    with dask.config.set(scheduler=client):
        lazy = BestSubsetRegressor().fit(table[list(X)], table["y"])
        assert list(lazy.transform(table[list(X)]).compute()) == [
            "Income",
            "Limit",
            "Cards",
            "Student_Yes",
        ]
    assert_allclose(lazy.coef_, BestSubsetRegressor().fit(X, y).coef_)


def test_what_dask_input_refuses():
    X, y = data.frame("credit")
    with pytest.raises(ValueError, match=r"'Gender'.*numeric"):
        BestSubsetRegressor().fit(dd.from_pandas(X, npartitions=2), y)
    with pytest.raises(ValueError, match="only for least squares"):
        BestSubsetClassifier().fit(da.ones((400, 3)), y > 0)
    with pytest.raises(ValueError, match=r"'x0'.*NaN"):
        BestSubsetRegressor().fit(da.full((400, 3), np.nan), y)


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_ctrl_c_stops_a_search_that_would_not_end(n_jobs):
    X, y = data.noise(150, 120)
    best_subset_path(X, y, max_features=1)
    timer = threading.Timer(0.5, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        best_subset_path(X, y, time_limit=None, n_jobs=n_jobs)


def test_a_second_process_compiles_nothing():
    script = """if True:
        import numpy as np
        from numba.core.event import install_recorder
        from sklearn_subset import BestSubsetRegressor
        table = np.random.default_rng(0).standard_normal((60, 9))
        with install_recorder("numba:compile") as recorder:
            BestSubsetRegressor().fit(table[:, 1:], table[:, 0])
        print(len(recorder.buffer))
    """
    BestSubsetRegressor().fit(*data.simple())
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "0"
