# Several classes, overdispersed counts, survival times and proportions, for families.json.

source("common.R")
library(MASS)
library(nnet)
library(survival)

# Each fits a formula. do.call puts the values in the call, which stepAIC evaluates elsewhere.
FITTERS <- list(
  multinomial = function(formula, rows) {
    do.call("multinom", list(
      formula,
      data = rows, trace = FALSE, maxit = 5000, reltol = 1e-16, abstol = 0, Hess = TRUE
    ))
  },
  negative_binomial = function(formula, rows) {
    do.call("glm.nb", list(formula, data = rows, control = glm.control(1e-12, 200)))
  },
  cox = function(formula, rows) {
    control <- coxph.control(eps = 1e-11, toler.chol = 1e-13)
    do.call("coxph", list(formula, data = rows, control = control, model = TRUE))
  },
  binomial = function(formula, rows) {
    do.call("glm", list(formula, binomial(), rows, weights = rows$trials, control = TIGHT))
  }
)

# `rows` holds the candidates, named in `terms`, and whatever `response` and `fixed` refer to.
describe <- function(family, rows, terms, response, fixed = "1") {
  fit_of <- function(chosen) FITTERS[[family]](reformulate(c(fixed, chosen), response), rows)
  choices <- as.matrix(expand.grid(rep(list(c(FALSE, TRUE)), length(terms))))
  fits <- lapply(seq_len(nrow(choices)), function(row) fit_of(terms[choices[row, ]]))

  winner <- function(criterion) {
    values <- sapply(fits, criterion)
    fit <- fits[[which.min(values)]]
    coefs <- if (family == "multinomial") as.vector(t(coef(fit))) else coef(fit)
    result <- list(
      terms = I(terms[choices[which.min(values), ]]), value = min(values),
      coef = I(coefs), se = I(sqrt(diag(vcov(fit))))
    )
    result$theta <- fit$theta
    result
  }
  # BIC() fails on a Cox model with no terms, whose criteria are both -2 log L.
  bic <- function(fit) if (inherits(fit, "coxph.null")) -2 * fit$loglik else BIC(fit)
  aic <- function(fit) if (inherits(fit, "coxph.null")) -2 * fit$loglik else AIC(fit)
  result <- list(aic = winner(aic), bic = winner(bic))
  if (family %in% c("cox", "multinomial")) {
    steps <- stepAIC(fit_of(terms), direction = "backward", trace = 0)$anova$Step
    result$backward <- I(gsub(" ", "", as.character(steps)[-1]))
  }
  result
}

plain_case <- function(family, table) {
  rows <- cbind(table$X, y = if (family == "multinomial") factor(table$y) else table$y)
  describe(family, rows, names(table$X), "y")
}

survival_rows <- function(name, event, unused = NULL, codes = NULL) {
  table <- read_table(name, "status", unused, codes)
  cbind(table$X, event = table$y == event)
}

cox_case <- function(rows) {
  describe("cox", rows, setdiff(names(rows), c("time", "event")), quote(Surv(time, event)))
}

proportion_case <- function(table, trials) {
  rows <- cbind(table$X, y = table$y / trials, trials = trials)
  describe("binomial", rows, names(table$X), "y")
}

lung <- survival_rows("cancer", 2, "inst")
veteran <- survival_rows("veteran", 1)

# The full model of veteran, with weights 1, 2, 3, 1, ..., age / 100 as an offset, and pairs of rows
# as clusters. The curves are those of the first three rows.
weighted_cox <- function() {
  rows <- cbind(veteran, weight = cyclic_weights(nrow(veteran)))
  formula <- Surv(time, event) ~ trt + celltype + karno + offset(age / 100)
  control <- coxph.control(eps = 1e-11, toler.chol = 1e-13)
  fit <- coxph(formula, rows, weights = weight, control = control, robust = FALSE, model = TRUE)
  pairs <- (seq_len(nrow(rows)) - 1) %/% 2
  clustered <- coxph(formula, rows, weights = weight, control = control, cluster = pairs)
  times <- c(0.5, 1, 30, 100, 999)
  list(
    AIC = AIC(fit), coef = I(coef(fit)), se = I(sqrt(diag(vcov(fit)))),
    clustered_se = I(sqrt(diag(vcov(clustered)))), concordance = fit$concordance[["concordance"]],
    times = times, survival = t(summary(survfit(fit, rows[1:3, ]), times = times)$surv)
  )
}

esoph <- read_table("esoph", "ncases")
esoph_trials <- esoph$y + esoph$X$ncontrols
esoph$X$ncontrols <- NULL
snails <- read_table("snails", "Deaths", "N")

cat(to_json(list(
  source = paste0(
    R_VERSION, ": every subset by multinom of nnet ", version_of("nnet"), ", glm.nb of MASS ",
    version_of("MASS"), ", coxph of survival ", version_of("survival"), " and glm; and stepAIC."
  ),
  beps = plain_case("multinomial", read_table("BEPS", "vote", c("Blair", "Hague", "Kennedy"))),
  womenlf = plain_case("multinomial", read_table("Womenlf", "partic")),
  quine = plain_case("negative_binomial", read_quine()),
  epil = plain_case("negative_binomial", read_table("epil", "y", c("base", "age", "subject"))),
  lung = cox_case(lung),
  veteran = cox_case(veteran),
  esoph = proportion_case(esoph, esoph_trials),
  snails = proportion_case(snails, rep(20, length(snails$y))),
  weighted_cox = weighted_cox()
)))
