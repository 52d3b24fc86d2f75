"""mlxtend's ExhaustiveFeatureSelector, which fits every subset."""

from sklearn.linear_model import LinearRegression

from ._python import run


def path(X, y):
    """Return the RSS of each size from 1."""

    def find_subsets():
        from mlxtend.feature_selection import ExhaustiveFeatureSelector

        search = ExhaustiveFeatureSelector(
            LinearRegression(), 1, X.shape[1], print_progress=False, scoring="r2", cv=0
        )
        worst_first = sorted(search.fit(X, y).subsets_.values(), key=lambda fit: fit["avg_score"])
        best = {len(fit["feature_idx"]): fit["feature_idx"] for fit in worst_first}
        return [best[size] for size in sorted(best)]

    return run("mlxtend", X, y, find_subsets)
