"""Several workers, a Dask cluster, interruption, and the kernel cache."""

import _thread
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    LassoRefit,
    ModelAverage,
    StepwiseSelector,
    best_subset_path,
    cross_validate_path,
    selection_stability,
    split_inference,
)

from . import data
from .test_families import exact, simulate


def hard_problem(p=50):
    X, y = data.noise(70, p)
    return X + np.random.default_rng(1).standard_normal((70, 1)), y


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
    [BestSubsetRegressor(criterion="aic"), BestSubsetClassifier(criterion="aic", max_features=8)],
    ids=repr,
)
def test_workers_give_the_same_choice(rounds, model):
    X, y = hard_problem(50 if isinstance(model, BestSubsetRegressor) else 26)
    one, two = (clone(model).set_params(n_jobs=n_jobs).fit(X, y > 0) for n_jobs in (1, 2))
    assert rounds
    assert_array_equal(two.support_, one.support_)
    assert two.is_optimal_


def test_workers_give_ties_to_the_earlier_column(rounds):
    X, y = hard_problem(44)
    path = best_subset_path(np.column_stack([X, -3 * X[:, :3]]), y, n_jobs=2)
    assert rounds
    assert_array_equal(path.supports[:, :44], best_subset_path(X, y).supports)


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


@pytest.mark.parametrize("family", ["multinomial", "negative_binomial", "cox"])
def test_each_family_gives_one_answer_here_in_processes_and_on_dask(client, rounds, family):
    X, y = simulate(family, p=6)

    def results(n_jobs):
        walk = StepwiseSelector(family=family, criterion="cv", cv=3, n_jobs=n_jobs).fit(X, y)
        average = ModelAverage(exact(family, n_jobs=n_jobs), delta=12).fit(X, y)
        best = exact(family, criterion="cv", cv=3, n_jobs=n_jobs).fit(X, y)
        scores = (model.cv_results_["mean_test_score"] for model in (walk, best))
        return np.concatenate([*scores, average.weights_, best.coef_.ravel()])

    alone = results(1)
    assert_allclose(results(2), alone, rtol=1e-7)
    with client.as_current(), joblib.parallel_config(backend="dask", client=client):
        assert_allclose(results(2), alone, rtol=1e-7)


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
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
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


SHUFFLES = {
    "merge": lambda frame, ids: frame.merge(ids, on="id"),
    "set_index": lambda frame, ids: frame.set_index("key"),
    "sort_values": lambda frame, ids: frame.sort_values("key"),
}


@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_x_and_y_stay_paired_after_a_dask_shuffle(shuffle):
    X, y = data.plain_frame(2000)
    rng = np.random.default_rng(1)
    weight = rng.integers(1, 4, 2000)
    table = X.assign(y=y, w=weight, id=range(2000), key=rng.integers(50, size=2000))
    ids = dd.from_pandas(pd.DataFrame({"id": rng.permutation(2000)}), 8)
    frame = SHUFFLES[shuffle](dd.from_pandas(table, 8), ids)
    for model in (BestSubsetRegressor(), BestSubsetRegressor(criterion="cv", min_features=4)):
        lazy = clone(model).fit(frame[list(X)], frame.y, frame.w)
        assert_allclose(lazy.coef_, model.fit(X, y, weight).coef_)
    assert model.score(frame[list(X)], frame.y) == pytest.approx(model.score(X, y))
    for table, response in ((frame[list(X)], y), (frame[list(X)].compute(), frame.y)):
        with pytest.raises(ValueError, match="persist"):
            model.fit(table, response)


def test_a_dask_frame_of_many_files(tmp_path):
    X, y = data.plain_frame(120)
    dd.from_pandas(X.assign(y=y), 12).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    lazy = BestSubsetRegressor().fit(frame[list(X)], frame.y)
    assert_allclose(lazy.coef_, BestSubsetRegressor().fit(X, y).coef_)


def test_dask_rows_for_a_classifier_and_for_resampling():
    X, y = data.simple(200, noise=4)
    model, lazy = BestSubsetClassifier().fit(X, np.where(y > 0, "up", "down")), da.from_array(X, 70)
    assert_allclose(model.predict_proba(lazy).compute(), model.predict_proba(X))
    assert_array_equal(model.predict(lazy).compute(), model.predict(X))
    for function in (selection_stability, split_inference):
        with pytest.raises(ValueError, match="in memory"):
            function(BestSubsetRegressor(), lazy, y)


def test_shared_memory_may_be_required():
    X, y = data.simple(noise=4)
    with joblib.parallel_config(require="sharedmem"):
        model = BestSubsetClassifier(criterion="cv", n_jobs=2).fit(X, y > 0)
    assert_array_equal(model.support_, model.set_params(n_jobs=1).fit(X, y > 0).support_)


def test_a_generator_of_splits_with_processes():
    X, y = data.simple(noise=4)
    splits = [(np.flatnonzero(np.arange(60) % 3 != k), np.arange(k, 60, 3)) for k in range(3)]
    listed, generated = (
        BestSubsetClassifier(criterion="cv", cv=cv, scoring="roc_auc", n_jobs=2).fit(X, y > 0)
        for cv in (splits, iter(splits))
    )
    assert_allclose(generated.cv_results_["mean_test_score"], listed.cv_results_["mean_test_score"])


def test_fits_in_several_threads_leave_blas_as_it_was():
    def fit(seed):
        StepwiseSelector(criterion="cv", n_jobs=2).fit(*data.simple(seed=seed))

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(3) as threads:
        before = threadpool_info()
        list(threads.map(fit, range(24)))
        assert threadpool_info() == before


def test_read_only_arrays_compile_nothing_new():
    """joblib hands its processes any large array as a read-only memory map."""
    X, y = data.noise(60, 9)
    selector = StepwiseSelector(criterion="cv", cv=2, max_features=2)

    def count_signatures(model, X, y):
        from sklearn_subset._models import _updates

        return len(_updates.visit.signatures)

    with joblib.parallel_config(backend="loky", max_nbytes=0):
        selector.set_params(scoring=count_signatures, n_jobs=2, rule="min").fit(X, y)
    assert selector.cv_results_["mean_test_score"].max() == 1
