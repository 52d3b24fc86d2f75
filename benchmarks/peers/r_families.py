"""R's fitters for several classes, overdispersed counts and survival times."""

from ._r import run

# family: its package, and a call that fits a formula to the frame `d`
FITTERS = {
    "multinomial": ("nnet", "multinom(%s, d, trace = FALSE)"),
    "negative_binomial": ("MASS", "glm.nb(%s, d)"),
    "cox": ("survival", "coxph(%s, d)"),
}
_RESPONSES = {"multinomial": "factor(y)", "negative_binomial": "y", "cox": "Surv(y[, 2], y[, 1])"}
_SAMPLE = 256


def every_subset(X, y, family):
    """Time a fit of every subset: of a random sample, scaled up, if they are many."""
    package, fitter = FITTERS[family]
    n_subsets = 2 ** X.shape[1]
    setup = f"""
    {_frame(family)}
    subsets <- as.matrix(expand.grid(rep(list(c(FALSE, TRUE)), ncol(X))))
    set.seed(1)
    subsets <- subsets[sample(nrow(subsets), {_SAMPLE}), ]
    fit_of <- function(chosen) {fitter % 'reformulate(c("1", colnames(X)[chosen]), "response")'}
    """
    timing = run(package, X, y, "apply(subsets, 1, function(row) logLik(fit_of(row)))", "0", setup)
    return timing._replace(seconds=timing.seconds * n_subsets / _SAMPLE)


def step_aic(X, y, family):
    """Search forward by AIC, and return the column of each move."""
    package, fitter = FITTERS[family]
    start = fitter % "response ~ 1"
    call = f'MASS::stepAIC({start}, reformulate(colnames(X)), direction = "forward", trace = 0)'
    moves = 'as.numeric(gsub("[^0-9]", "", fit$anova$Step[-1]))'
    return run(package, X, y, call, moves, _frame(family))


def _frame(family):
    return f"d <- data.frame(X); d$response <- {_RESPONSES[family]}"
