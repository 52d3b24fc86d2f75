# Least-squares subsets from leaps, for leaps.json.

source("common.R")
library(leaps)

METHODS <- c(exhaustive = "exhaustive", forward = "forward", backward = "backward")

# Returns the summary of regsubsets, with the columns of X in each model as `supports`.
find_subsets <- function(X, y, ...) {
  found <- summary(regsubsets(X, y, nvmax = ncol(X), ...))
  # leaps moves forced columns to the front, so they are matched by name.
  inside <- found$which[, colnames(X)]
  found$supports <- lapply(seq_len(nrow(inside)), function(row) which(inside[row, ]))
  found
}

describe_path <- function(found) {
  list(support = lapply(found$supports, function(columns) I(columns - 1)), rss = found$rss)
}

# The three searches. They start one column above the empty or the forced model.
paths <- function(X, y, ...) {
  lapply(METHODS, function(method) {
    found <- find_subsets(X, y, method = method, ...)
    c(describe_path(found), if (method == "exhaustive") list(adjr2 = found$adjr2))
  })
}

# AIC and BIC of the best model of each size from 0, and the table of the best model of size 4.
lm_results <- function(X, y, weights = rep(1, length(y)), intercept = TRUE) {
  found <- find_subsets(X, y, weights = weights, intercept = intercept)
  fits <- lapply(c(list(integer(0)), found$supports), function(columns) {
    design <- cbind(if (intercept) 1, X[, columns, drop = FALSE])
    lm(if (ncol(design)) y ~ 0 + design else y ~ 0, weights = weights)
  })
  size4 <- summary(fits[[4 + 1]])
  list(
    AIC = sapply(fits, AIC),
    BIC = sapply(fits, BIC),
    size4 = list(
      coef = coef(size4)[, "Estimate"],
      se = coef(size4)[, "Std. Error"],
      p = coef(size4)[, "Pr(>|t|)"],
      sigma = size4$sigma
    )
  )
}

plain_case <- function(X, y) {
  nbest3 <- describe_path(find_subsets(X, y, nbest = 3))
  c(paths(X, y), list(nbest3 = nbest3), lm_results(X, y))
}

# The search is redone in each training fold. Sizes run from 0, and the folds count equally.
cross_validate <- function(method, X, y) {
  folds <- ten_folds(length(y))
  fold_mse <- t(sapply(1:10, function(fold) {
    train <- folds != fold
    found <- find_subsets(X[train, ], y[train], method = method)
    sapply(c(list(integer(0)), found$supports), function(columns) {
      design <- cbind(1, X[, columns, drop = FALSE])
      coefs <- lm.fit(design[train, , drop = FALSE], y[train])$coefficients
      mean((y - design %*% coefs)[!train]^2)
    })
  }))
  c(
    if (method == "exhaustive") list(fold_mse = fold_mse),
    list(mean = colMeans(fold_mse), se = apply(fold_mse, 2, sd) / sqrt(10))
  )
}

credit <- read_credit()
hitters <- read_hitters()
X <- dummies(hitters$X)
y <- hitters$y
# These are precision weights: n stays the number of rows.
weights <- cyclic_weights(length(y))

cat(to_json(list(
  source = paste0(
    R_VERSION, ": regsubsets of leaps ", version_of("leaps"),
    ", and AIC, BIC and summary of lm.",
    " Supports are 0-based dummy columns. Folds are an unshuffled KFold(10)."
  ),
  credit = plain_case(dummies(credit$X), credit$y),
  hitters = plain_case(X, y),
  forced = paths(X, y, force.in = match(c("Years", "League_N"), colnames(X))),
  weighted = c(paths(X, y, weights = weights), lm_results(X, y, weights = weights)),
  no_intercept = c(paths(X, y, intercept = FALSE), lm_results(X, y, intercept = FALSE)),
  cv = lapply(METHODS, cross_validate, X, y)
)))
