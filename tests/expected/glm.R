# Generalised linear models, for glm.json. Every model has an intercept.

source("common.R")

coded_design <- function(X) cbind("(Intercept)" = 1, X)

# glm stops on the deviance, which settles long before the coefficients do, and takes its standard
# errors from the step before the last. Restarting from the solution settles both.
settled_glm <- function(design, y, family, offset = NULL, weights = NULL) {
  start <- NULL
  for (restart in 1:10) {
    fit <- glm(
      y ~ 0 + design,
      family = family, offset = offset, weights = weights, start = start, control = TIGHT
    )
    start <- coef(fit)
  }
  fit
}

describe_coefficients <- function(fit, design) {
  table <- coef(summary(fit))
  list(names = I(colnames(design)), coef = I(table[, 1]), se = I(table[, 2]))
}

# Fits every subset of the terms. `term` says which term each column of X belongs to.
all_subsets <- function(X, term, table, family) {
  terms <- unique(term)
  choices <- as.matrix(expand.grid(rep(list(c(FALSE, TRUE)), length(terms))))
  lapply(seq_len(nrow(choices)), function(row) {
    columns <- which(term %in% terms[choices[row, ]])
    design <- coded_design(X[, columns, drop = FALSE])
    fit <- glm.fit(design, table$y, family = family, offset = table$offset, control = TIGHT)
    list(
      size = sum(choices[row, ]),
      columns = columns,
      deviance = fit$deviance,
      AIC = fit$aic,
      BIC = fit$aic + (log(nrow(X)) - 2) * fit$rank
    )
  })
}

field <- function(models, name) sapply(models, `[[`, name)
lowest <- function(models, name) models[[which.min(field(models, name))]]
best_of_each_size <- function(models) {
  unname(lapply(split(models, field(models, "size")), lowest, "deviance"))
}

describe_path <- function(models) {
  list(deviance = field(models, "deviance"), AIC = field(models, "AIC"), BIC = field(models, "BIC"))
}

# The best of all whole-term subsets by `criterion`, which need not have its size's least deviance.
winner <- function(models, criterion, X, table, family) {
  best <- lowest(models, criterion)
  design <- coded_design(X[, best$columns, drop = FALSE])
  fit <- settled_glm(design, table$y, family, table$offset)
  result <- describe_coefficients(fit, design)
  result$p <- coef(summary(fit))[, "Pr(>|z|)"]
  result[[criterion]] <- best[[criterion]]
  if (family$family == "poisson") {
    # The dispersion is Pearson's statistic over the residual degrees of freedom.
    quasi <- summary(settled_glm(design, table$y, quasipoisson(), table$offset))
    result$quasi_se <- coef(quasi)[, "Std. Error"]
    result$quasi_p <- coef(quasi)[, "Pr(>|t|)"]
    result$dispersion <- quasi$dispersion
  }
  result
}

# In by_column each dummy is a term. In by_term a factor is one term. Sizes run from 0.
search_case <- function(table, family) {
  X <- dummies(table$X)
  by_column <- best_of_each_size(all_subsets(X, colnames(X), table, family))
  supports <- lapply(by_column, function(model) I(model$columns - 1))
  whole_terms <- all_subsets(X, attr(X, "term"), table, family)
  list(
    by_column = c(list(support = supports), describe_path(by_column)),
    by_term = describe_path(best_of_each_size(whole_terms)),
    aic = winner(whole_terms, "AIC", X, table, family),
    bic = winner(whole_terms, "BIC", X, table, family)
  )
}

# The full and the intercept-only model under prior weights, with R's conventions:
# - BIC's n is the number of rows, not the sum of the weights.
# - Binomial: the weights are trials, and the likelihood includes the binomial coefficients.
# - Poisson and Gamma: each row's log density is multiplied by its weight.
# - Gamma: the likelihood takes deviance / sum(weights) as the dispersion, and counts it as a
#   parameter. The standard errors take Pearson's statistic / (rows - coefficients) instead.
weighted_case <- function(table, family, weights) {
  full <- coded_design(dummies(table$X))
  lapply(list(full = full, null = full[, 1, drop = FALSE]), function(design) {
    fit <- settled_glm(design, table$y, family, weights = weights)
    c(
      list(deviance = deviance(fit), AIC = AIC(fit), BIC = BIC(fit)),
      describe_coefficients(fit, design)
    )
  })
}

# The share of cases, on agegp, alcgp and tobgp as unordered factors with levels in text order.
esoph_case <- function() {
  table <- read_table("esoph", "ncases")
  trials <- table$y + table$X$ncontrols
  shares <- list(X = table$X[c("agegp", "alcgp", "tobgp")], y = table$y / trials)
  weighted_case(shares, binomial(), trials)
}

quine <- read_quine()
trees <- read_table("trees", "Volume")

cat(to_json(list(
  source = paste0(
    R_VERSION, ": glm.fit on every subset, and summary of glm on the winners",
    " and on the full and null models with prior weights."
  ),
  birthwt = search_case(read_birthwt(), binomial()),
  quine = search_case(quine, poisson()),
  insurance = search_case(read_insurance(), poisson()),
  esoph = esoph_case(),
  # Days on Eth, Sex, Age and Lrn, with weights 1, 2, 3, 1, ...
  weighted_poisson = weighted_case(quine, poisson(), cyclic_weights(length(quine$y))),
  # Volume on Girth and Height, with weights 1, 2, 3, 1, ...
  weighted_gamma = weighted_case(trees, Gamma("log"), cyclic_weights(length(trees$y)))
)))
