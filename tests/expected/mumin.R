# Every model within 10 of the best AICc, and their full average, for mumin.json.

source("common.R")
library(MASS)
library(MuMIn)
library(nnet)
library(survival)
options(na.action = "na.fail")

# Spells the name of a coefficient as the tests do. With several classes that is "class/name".
respell <- function(names) {
  names <- sub("(Intercept)", "Intercept", names, fixed = TRUE)
  sub("^(.+)\\((.+)\\)$", "\\1/\\2", names)
}

describe <- function(full, ...) {
  every <- suppressMessages(dredge(full, rank = "AICc", ...))
  close <- subset(every, delta <= 10)
  average <- model.avg(get.models(close, subset = TRUE))
  table <- summary(average)$coefmat.full # coefTable would give the "Adjusted SE"
  inclusion <- sw(close)
  inclusion <- inclusion[!startsWith(names(inclusion), "offset")]
  list(
    df = I(close$df), log_lik = I(close$logLik), aicc = I(close$AICc),
    weight = I(as.vector(close$weight)), inclusion = as.list(c(unclass(inclusion))),
    names = I(respell(rownames(table))), coef = I(table[, "Estimate"]),
    se = I(table[, "Std. Error"])
  )
}

rows_of <- function(table) cbind(table$X, response = table$y)

credit <- rows_of(read_credit())
credit$Gender <- factor(trimws(credit$Gender))
swiss <- rows_of(read_table("swiss", "Fertility"))
precision <- cyclic_weights(nrow(swiss))
birthwt <- rows_of(read_birthwt())
claims <- read_insurance()
insurance <- rows_of(claims)
exposure <- claims$offset
quine <- rows_of(read_quine())
trees <- rows_of(read_table("trees", "Volume"))
womenlf <- rows_of(read_table("Womenlf", "partic"))
veteran <- rows_of(read_table("veteran", "status"))
COX <- coxph.control(eps = 1e-11, toler.chol = 1e-13)
COUNTS <- glm.control(1e-12, 200)

cat(to_json(list(
  versions = list(R = R_VERSION, MuMIn = version_of("MuMIn")),
  credit = describe(lm(response ~ ., credit)),
  swiss = describe(lm(response ~ ., swiss, weights = precision)),
  birthwt = describe(glm(response ~ ., binomial(), birthwt, control = TIGHT)),
  insurance = describe(glm(response ~ ., poisson(), insurance, offset = exposure, control = TIGHT)),
  quine = describe(glm.nb(response ~ Age * Eth + Sex + Lrn, quine, control = COUNTS)),
  trees = describe(glm(response ~ Girth * Height, Gamma("log"), trees, control = TIGHT)),
  womenlf = describe(multinom(
    response ~ ., womenlf,
    trace = FALSE, maxit = 5000, reltol = 1e-16, abstol = 0, Hess = TRUE
  )),
  veteran = describe(coxph(
    Surv(time, response) ~ trt + celltype + karno + diagtime + age + prior, veteran,
    control = COX
  ))
)))
