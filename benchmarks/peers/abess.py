"""abess, a heuristic. It returns one model per fit, so each size is fitted on its own."""

from importlib.util import find_spec

from ._python import run


def path(X, y, max_size):
    """Return the RSS of each size from 1."""

    def find_subsets():
        from abess import LinearRegression

        models = (LinearRegression(support_size=[size]) for size in range(1, max_size + 1))
        return [model.fit(X, y).coef_.nonzero()[0] for model in models]

    return run("abess", X, y, find_subsets)


def subset(X, y, family, size):
    """Return the columns that it picks, if it is installed. For counts it has only Poisson."""
    if find_spec("abess") is None:
        return None
    import abess

    if family == "multinomial":
        model = abess.MultinomialRegression(support_size=[size]).fit(X, y)
        return model.coef_.reshape(X.shape[1], -1).any(axis=1).nonzero()[0]
    if family == "cox":
        return (
            abess.CoxPHSurvivalAnalysis(support_size=[size]).fit(X, y[:, ::-1]).coef_.nonzero()[0]
        )
    return abess.PoissonRegression(support_size=[size]).fit(X, y).coef_.nonzero()[0]
