"""Choose the variables of a linear model: exact best subset, stepwise search and the lasso."""

from ._data._terms import polynomial_hierarchy
from ._estimators._best_subset import BestSubsetClassifier, BestSubsetRegressor, best_subset_path
from ._estimators._lasso import LassoRefit, lasso_refit_path
from ._estimators._stepwise import StepwiseSelector, stepwise_path
from ._path import SubsetPath
from ._selection._cross_validation import cross_validate_path
from ._selection._one_se import OneSERule
__all__=[]
