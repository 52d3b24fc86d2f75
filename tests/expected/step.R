# Stepwise searches from MASS::stepAIC, for step.json. A factor moves as one term.

source("common.R")
library(MASS)

# Each is a direction and a start.
WALKS <- list(c("forward", "null"), c("backward", "full"), c("both", "null"), c("both", "full"))

# R orders the parts of a:b as they entered the model. The tests order them as in the table.
name_move <- function(step, columns) {
  parts <- strsplit(substring(step, 3), ":")[[1]]
  paste0(substring(step, 1, 1), paste(intersect(columns, parts), collapse = ":"))
}

# Every walk under AIC and then under BIC. Without a family, the model is least squares.
# With interactions, a:b is allowed only in a model that has both a and b.
runs <- function(table, family = NULL, interactions = FALSE) {
  rows <- cbind(table$X, y = table$y)
  terms <- paste(names(table$X), collapse = " + ")
  if (interactions) terms <- sprintf("(%s)^2", terms)
  fixed <- "1"
  if (!is.null(table$offset)) {
    rows$exposure <- table$offset
    fixed <- "offset(exposure)"
  }
  formulas <- list(null = reformulate(fixed, "y"), full = reformulate(c(fixed, terms), "y"))
  scope <- list(lower = formulas$null, upper = formulas$full)
  penalties <- c("2" = 2, "log n" = log(nrow(rows)))

  run <- function(walk, k) {
    formula <- formulas[[walk[2]]]
    # stepAIC evaluates the model's call again elsewhere, so do.call puts the values in the call.
    first <- if (is.null(family)) {
      do.call("lm", list(formula, data = rows))
    } else {
      do.call("glm", list(formula, family = family, data = rows, control = TIGHT))
    }
    steps <- stepAIC(first, scope, direction = walk[1], k = penalties[[k]], trace = 0)$anova
    moves <- vapply(as.character(steps$Step)[-1], name_move, "", names(table$X))
    list(direction = walk[1], start = walk[2], k = k, moves = I(moves), aic = I(steps$AIC))
  }
  c(lapply(WALKS, run, "2"), lapply(WALKS, run, "log n"))
}

credit <- read_credit()
small_credit <- credit
small_credit$X <- credit$X[c("Income", "Limit", "Age", "Student", "Ethnicity")]

cat(to_json(list(
  source = paste0(
    R_VERSION, ": stepAIC of MASS ", version_of("MASS"),
    ". aic is extractAIC, at the start and after each move."
  ),
  hitters = runs(read_hitters()),
  swiss = runs(read_table("swiss", "Fertility")),
  credit_terms = runs(credit),
  credit_interactions = runs(small_credit, interactions = TRUE),
  cement_both_removes = runs(read_table("cement", "y")),
  birthwt_logistic = runs(read_birthwt(), "binomial"),
  quine_poisson_interactions = runs(read_quine(), "poisson", interactions = TRUE),
  crabs_interactions = runs(read_table("crabs", "BD", c("index", "CL", "CW")), interactions = TRUE),
  insurance_poisson_offset = runs(read_insurance(), "poisson")
)))
