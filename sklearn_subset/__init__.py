"""Choose the variables of a linear model: exact best subset, stepwise search and the lasso."""

from ._data._terms import polynomial_hierarchy
from ._estimators._best_subset import BestSubsetClassifier, BestSubsetRegressor, best_subset_path
from ._estimators._lasso import LassoRefit, lasso_refit_path
from ._estimators._stepwise import StepwiseSelector, stepwise_path
from ._path import SubsetPath
from ._report._cv_display import CrossValidationDisplay
from ._report._path_displays import CoefficientPathDisplay, PathDisplay, SubsetDisplay
from ._report._summary import Summary
from ._selection._cross_validation import cross_validate_path
from ._selection._one_se import OneSERule
from ._selection._resampling import selection_stability, split_inference

__all__ = [
    "BestSubsetClassifier",
    "BestSubsetRegressor",
    "CoefficientPathDisplay",
    "CrossValidationDisplay",
    "LassoRefit",
    "OneSERule",
    "PathDisplay",
    "StepwiseSelector",
    "SubsetDisplay",
    "SubsetPath",
    "Summary",
    "best_subset_path",
    "cross_validate_path",
    "lasso_refit_path",
    "polynomial_hierarchy",
    "selection_stability",
    "split_inference",
    "stepwise_path",
]
__version__ = "0.1.0"

# Pickles then refer to the public names, and outlive any move of the private modules.
for _public in (globals()[name] for name in __all__ if name[0].isupper()):
    _public.__module__ = __name__
