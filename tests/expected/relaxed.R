# The relaxed lasso, for relaxed.json. gamma = 1 is the lasso and gamma = 0 its least-squares refit.
#
# glmnet is iterative, and replaces gamma = 0 by 1e-5, so it agrees only to about five digits.
# The other values take just the signs from glmnet, and solve the optimality equations exactly.

source("common.R")
suppressPackageStartupMessages(library(glmnet))

GAMMAS <- c(0, 0.5, 1)

# glmnet's standard deviation divides by n.
standardise <- function(X) {
  centred <- scale(X, scale = FALSE)
  scale(X, scale = sqrt(colMeans(centred^2)))
}

# Returns the lasso and the refit. Each has a row per lambda: the intercept, then the raw slopes.
solve_path <- function(X, y, lambdas) {
  Z <- standardise(X)
  gram <- crossprod(Z) / length(y)
  moments <- drop(crossprod(Z, y - mean(y))) / length(y)
  signs <- sign(as.matrix(glmnet(X, y, lambda = lambdas, thresh = 1e-14, maxit = 1e7)$beta))

  on_raw_scale <- function(slopes) {
    slopes <- slopes / attr(Z, "scaled:scale")
    c(mean(y) - sum(slopes * colMeans(X)), slopes)
  }
  lasso <- refit <- matrix(0, length(lambdas), ncol(X) + 1)
  for (row in seq_along(lambdas)) {
    active <- signs[, row] != 0
    solve_at <- function(penalty) {
      slopes <- numeric(ncol(X))
      target <- (moments - penalty * signs[, row])[active]
      if (any(active)) slopes[active] <- solve(gram[active, active], target)
      slopes
    }
    slopes <- solve_at(lambdas[row])
    # These two conditions prove that the signs were right, and so that this is the optimum.
    stopifnot(sign(slopes) == signs[, row])
    stopifnot(abs(moments - gram %*% slopes)[!active] <= lambdas[row])
    lasso[row, ] <- on_raw_scale(slopes)
    refit[row, ] <- on_raw_scale(solve_at(0))
  }
  list(lasso = lasso, refit = refit)
}

# The mean squared error over all held-out rows, by gamma and lambda.
cross_validate <- function(X, y, lambdas, folds) {
  lasso <- refit <- matrix(0, length(y), length(lambdas))
  for (fold in unique(folds)) {
    test <- folds == fold
    path <- solve_path(X[!test, ], y[!test], lambdas)
    lasso[test, ] <- cbind(1, X[test, ]) %*% t(path$lasso)
    refit[test, ] <- cbind(1, X[test, ]) %*% t(path$refit)
  }
  t(sapply(GAMMAS, function(gamma) colMeans((y - gamma * lasso - (1 - gamma) * refit)^2)))
}

relaxed_case <- function(table, lambdas) {
  X <- dummies(table$X)
  y <- table$y
  folds <- ten_folds(length(y))
  path <- solve_path(X, y, lambdas)
  # cv.glmnet evaluates its call again elsewhere, so do.call puts the values in the call.
  theirs <- do.call("cv.glmnet", list(
    X, y,
    lambda = lambdas, relax = TRUE, gamma = GAMMAS, foldid = folds, thresh = 1e-14, maxit = 1e7
  ))
  list(
    lambda = lambdas,
    lambda_max = max(abs(crossprod(standardise(X), y - mean(y)))) / length(y),
    glmnet_cvm = t(sapply(theirs$relaxed$statlist, `[[`, "cvm")),
    coef_lasso = path$lasso,
    coef_refit = path$refit,
    cvm = cross_validate(X, y, lambdas, folds)
  )
}

cat(to_json(list(
  source = paste0(
    "The lasso from its optimality equations, and glmnet ", version_of("glmnet"),
    " with relax=TRUE. cvm is by gamma (0, 0.5, 1) and lambda, weighted by fold size."
  ),
  diabetes = relaxed_case(read_table("diabetes", "target"), c(40, 20, 10, 5, 2, 1, 0.3, 0.05)),
  hitters = relaxed_case(read_hitters(), c(200, 100, 50, 20, 10, 5, 2, 0.5))
)))
