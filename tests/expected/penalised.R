# glmnet's lasso and elastic net in each of its families, for penalised.json.

source("common.R")
suppressPackageStartupMessages(library(glmnet))

SHARES <- c(0.7, 0.3, 0.1, 0.02) # of the largest useful lambda

# Returns a row for each lambda, or each lambda and class: the intercept, then the slopes.
coefficients_of <- function(fit) {
  if (inherits(fit, "multnet")) {
    by_class <- simplify2array(lapply(coef(fit), as.matrix))
    return(do.call(rbind, lapply(seq_along(SHARES), function(i) t(by_class[, i, ]))))
  }
  rows <- t(as.matrix(coef(fit)))
  if (inherits(fit, "coxnet")) cbind(0, rows) else rows
}

case <- function(table, family, y = table$y, ...) {
  X <- dummies(table$X)
  # glmnet rescales the factors to a mean of 1, which these have.
  factors <- seq_len(ncol(X)) * 2 / (ncol(X) + 1)
  solve <- function(l1_ratio, weights, factors) {
    fit_at <- function(lambda) {
      glmnet(
        X, y, family, weights,
        alpha = l1_ratio, lambda = lambda, penalty.factor = factors, thresh = 1e-20, maxit = 1e8,
        type.multinomial = "grouped", ...
      )
    }
    top <- fit_at(NULL)$lambda[1]
    list(top = top, coef = coefficients_of(fit_at(top * SHARES)))
  }
  list(
    lasso = solve(1, rep(1, nrow(X)), rep(1, ncol(X))),
    elastic_net = solve(0.4, cyclic_weights(nrow(X)), factors)
  )
}

glmnet.control(epsnr = 1e-14, mxitnr = 1000)
hitters <- read_hitters()
weights <- cyclic_weights(length(hitters$y))
spread <- sqrt(weighted.mean((hitters$y - weighted.mean(hitters$y, weights))^2, weights))
insurance <- read_insurance()
veteran <- read_table("veteran", "status")
# This release of glmnet has only Breslow's rule, so the ties are broken.
survival <- survival::Surv(veteran$X$time + seq_along(veteran$y) / 1000, veteran$y)
veteran$X$time <- NULL

cat(to_json(list(
  source = paste0(
    "glmnet ", version_of("glmnet"), " with thresh=1e-20. The elastic net has alpha=0.4, weights ",
    "1, 2, 3, 1, ... and rising penalty factors. Its Gaussian y has a weighted variance of 1."
  ),
  shares = SHARES,
  gaussian = case(hitters, "gaussian", hitters$y / spread),
  binomial = case(read_birthwt(), "binomial"),
  poisson = case(insurance, "poisson", offset = insurance$offset),
  gamma = case(read_table("trees", "Volume"), Gamma(link = "log")),
  multinomial = case(read_table("BEPS", "vote", c("Blair", "Hague", "Kennedy")), "multinomial"),
  cox = case(veteran, "cox", survival)
)))
