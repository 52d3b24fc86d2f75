"""Multinomial, negative binomial and Cox searches beside R's fitters, stepAIC and abess."""

from functools import partial

from sklearn_subset import BestSubsetClassifier, BestSubsetRegressor, best_subset_path

from ..peers import abess, r_families
from ..problems import simulate_family
from ..timing import compare, measure, same
from .glm import by_size
from .stepwise import moves_by_aic

STRENGTHS = {"multinomial": 0.6, "negative_binomial": 0.24, "cox": 0.6}


def by_bic(X, y, family):
    model = (
        BestSubsetClassifier() if family == "multinomial" else BestSubsetRegressor(family=family)
    )
    return model.set_params(criterion="bic", time_limit=None).fit(X, y)


def against_abess(X, y, family, model, _):
    size, ours = model.n_features_to_select_, model.path_.deviance[model.best_index_]
    columns = abess.subset(X, y, family, size)
    if columns is None:
        return f"deviance {ours:.8g}; abess skipped"
    theirs = best_subset_path(X[:, columns], y, family=family, include=range(len(columns)))
    return f"proven: {model.is_optimal_}; deviance {ours:.8g} / abess {theirs.deviance[0]:.8g}"


def rows(seeds):
    for family, strength in STRENGTHS.items():
        fitter = r_families.FITTERS[family][1].partition("(")[0]
        for seed in seeds:
            X, y = simulate_family(family, 1000, 15, 0.5, 5, strength, seed)
            ours, theirs = (
                measure(partial(by_size, X, y, family)),
                r_families.every_subset(X, y, family),
            )
            yield compare(f"{family}, 1000 x 15, seed {seed}", "all sizes", ours, fitter, theirs)

            X, y = simulate_family(family, 500, 100, 0.35, 5, strength, seed)
            ours, theirs = (
                measure(partial(moves_by_aic, X, y, "forward", family)),
                r_families.step_aic(X, y, family),
            )
            label = f"{family}, 500 x 100, seed {seed}"
            yield compare(label, "forward by AIC", ours, "stepAIC", theirs, same("moves"))

            X, y = simulate_family(family, 1000, 30, 0.5, 5, strength, seed)
            ours, theirs = (
                measure(partial(by_bic, X, y, family)),
                r_families.every_subset(X[:, :8], y, family),
            )
            label, check = f"{family}, 1000 x 30, seed {seed}", partial(against_abess, X, y, family)
            yield compare(label, "BIC", ours, f"{fitter} on 8 columns", theirs, check)
