"""abess, a heuristic. It returns one model per fit, so each size is fitted on its own."""

from ._python import run


def path(X, y, max_size):
    """Return the RSS of each size from 1."""

    def find_subsets():
        from abess import LinearRegression

        models = (LinearRegression(support_size=[size]) for size in range(1, max_size + 1))
        return [model.fit(X, y).coef_.nonzero()[0] for model in models]

    return run("abess", X, y, find_subsets)
