"""Choose the variables of a linear model: exact best subset, stepwise search and the lasso."""

from ._choice._one_se import OneSERule
from ._data._polynomials import polynomial_hierarchy
from ._estimators._average import ModelAverage
from ._estimators._best_subset import BestSubsetClassifier, BestSubsetRegressor, best_subset_path
from ._estimators._cross_validate import cross_validate_path
from ._estimators._lasso import LassoRefit, lasso_refit_path
from ._estimators._split_inference import split_inference
from ._estimators._stepwise import StepwiseSelector, stepwise_path
from ._inference._resampling import selection_stability
from ._path import SubsetPath
from ._report._coefficient_display import CoefficientDisplay
from ._report._coefficient_path_display import CoefficientPathDisplay
from ._report._cv_display import CrossValidationDisplay
from ._report._path_display import PathDisplay
from ._report._stability_display import StabilityDisplay
from ._report._subset_display import SubsetDisplay
from ._report._summary import Summary
from ._storage import _blank as _blank  # pickles refer to it here

__all__ = [
    "BestSubsetClassifier",
    "BestSubsetRegressor",
    "CoefficientDisplay",
    "CoefficientPathDisplay",
    "CrossValidationDisplay",
    "LassoRefit",
    "ModelAverage",
    "OneSERule",
    "PathDisplay",
    "StabilityDisplay",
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
__version__ = "0.2.0"
