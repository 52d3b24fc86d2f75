"""Pickles: today's, and those of earlier releases."""

import io
import json
import pickle

import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from sklearn_subset import (
    BestSubsetClassifier,
    BestSubsetRegressor,
    LassoRefit,
    OneSERule,
    StepwiseSelector,
)

from . import data
from .stored import cases

RESULTS = json.loads((cases.FOLDER / "results.json").read_text())["cases"]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def assert_same(found, stored):
    if isinstance(stored, dict):
        for key in stored:  # today's objects may have more
            assert_same(found[key], stored[key])
    elif isinstance(stored, list) and not any(isinstance(item, str) for item in stored):
        assert_allclose(found, stored, rtol=1e-12, atol=1e-14)
    else:
        assert found == stored


def is_within(old_line, line):
    words = iter(line.split())
    return all(word in words for word in old_line.split())


def assert_says_as_much(text, stored):
    """A summary that is made today has more lines and columns, but every old word, in order."""
    lines = iter(text.splitlines())
    for old_line in stored.splitlines():
        assert any(is_within(old_line, line) for line in lines), old_line


@pytest.mark.parametrize("name", cases.CASES)
def test_pickles_of_format_1(name):
    loaded, stored = pickle.loads(cases.pickle_file(name).read_bytes()), dict(RESULTS[name])
    stored.pop("repr", None)  # which lists every parameter, new ones too
    summary = stored.pop("summary") if cases.CASES[name].kind == "estimator" else ""
    for each in (loaded, pickle.loads(pickle.dumps(loaded))):
        found = cases.observe(name, each)
        assert_same(found, stored)
        assert_says_as_much(found.get("summary", ""), summary)


def test_an_old_estimator_can_be_refitted():
    loaded = pickle.loads(cases.pickle_file("lasso_frame").read_bytes())
    assert clone(loaded).fit(*data.plain_frame()).terms_.tolist() == ["a", "c"]
    with pytest.raises(ValueError, match="refit"):
        loaded.predict(cases.first_rows("lasso_frame").assign(colour="pink"))


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith(("sklearn_subset.", "formulaic")), f"{module} is private"
        return super().find_class(module, name)


@pytest.mark.parametrize("formula", [None, "poly(lwt, 2) + race * smoke"])
@pytest.mark.parametrize(
    "kind", [BestSubsetRegressor, BestSubsetClassifier, StepwiseSelector, LassoRefit]
)
def test_pickles_hold_only_public_classes(kind, formula):
    X, y = data.frame("birthwt")
    model = kind(criterion="cv", rule=OneSERule(n_se=0), formula=formula).fit(X, y)
    loaded = PublicOnly(io.BytesIO(pickle.dumps(model))).load()
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.choice_ == model.choice_


class Subclass(StepwiseSelector):
    pass


def test_a_users_subclass():
    loaded = pickle.loads(pickle.dumps(Subclass().fit(*data.plain_frame())))
    assert type(loaded) is Subclass
    assert loaded.terms_.tolist() == ["a", "c"]


def test_a_later_format_is_refused():
    with pytest.raises(ValueError, match="later release"):
        LassoRefit().__setstate__({"_format": 99})
