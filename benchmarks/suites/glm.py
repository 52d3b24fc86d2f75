"""GLM searches beside the enumeration that bestglm does, and R's step."""

from functools import partial

from sklearn_subset import BestSubsetClassifier, BestSubsetRegressor, best_subset_path

from ..peers import r_stats
from ..problems import cases, simulate_glm
from ..timing import compare, measure, same, side_by_side
from .stepwise import moves_by_aic


def by_size(X, y, family):
    return best_subset_path(X, y, family=family, time_limit=None).deviance


def rows(seeds):
    models = {"binomial": BestSubsetClassifier(), "poisson": BestSubsetRegressor(family="poisson")}
    for family, model in models.items():
        X, y = simulate_glm(family, 15, seeds[-1])
        ours, theirs = measure(partial(by_size, X, y, family)), r_stats.enumerate_glm(X, y, family)
        yield compare(
            f"{family}, p = 15, seed {seeds[-1]}",
            "all sizes",
            ours,
            "glm.fit",
            theirs,
            side_by_side("deviance"),
        )

        theirs = r_stats.enumerate_glm(*simulate_glm(family, 12, seeds[-1]), family)
        for seed in seeds:
            ours = measure(
                partial(
                    model.set_params(criterion="bic", time_limit=None).fit,
                    *simulate_glm(family, 40, seed),
                )
            )
            yield compare(
                f"{family}, p = 40, seed {seed}", "BIC, proven", ours, "glm.fit at p = 12", theirs
            )
    for label, X, y in cases(["mid"], seeds):
        ours = measure(partial(moves_by_aic, X, y > 0, "forward", "binomial"))
        yield compare(
            label,
            "forward logistic by AIC",
            ours,
            "step",
            r_stats.step(X, y > 0, "forward", "binomial"),
            same("moves"),
        )
