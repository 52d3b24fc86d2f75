"""
LassoRefit as a pipeline step
=============================

It picks a few of 65 quadratic features of the diabetes data for a nearest-neighbour model, which
suffers from useless columns. The selection is redone in each outer fold.
"""

from sklearn.datasets import load_diabetes
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from sklearn_subset import LassoRefit

X, y = load_diabetes(return_X_y=True, as_frame=True)

for name, selector in {
    "every column": "passthrough",
    "LassoRefit": LassoRefit(min_features=1),
}.items():
    pipeline = make_pipeline(
        PolynomialFeatures(include_bias=False), StandardScaler(), selector, KNeighborsRegressor(20)
    )
    print(f"{name}: R² = {cross_val_score(pipeline, X, y).mean():.2f}")
print(pipeline.fit(X, y)[:-1].get_feature_names_out())
