# What the R scripts share. make.py gives each a folder of CSV files and reads the JSON it prints.

# A warning, such as a fit that did not converge, must not end up as an expected value.
options(warn = 2)

R_VERSION <- paste("R", getRversion())
TIGHT <- glm.control(epsilon = 1e-13, maxit = 100)

version_of <- function(package) packageDescription(package)$Version

# Returns the predictors X and the response y. Text columns and `codes` become unordered factors.
read_table <- function(name, response, unused = NULL, codes = NULL) {
  folder <- commandArgs(trailingOnly = TRUE)[1]
  rows <- read.csv(file.path(folder, paste0(name, ".csv")))
  rows <- na.omit(rows[setdiff(names(rows), unused)])
  X <- rows[setdiff(names(rows), response)]
  for (column in names(X)) {
    if (is.character(X[[column]]) || column %in% codes) {
      text <- as.character(X[[column]])
      # A radix sort orders text as Python does, whatever the locale.
      X[[column]] <- factor(text, levels = sort(unique(text), method = "radix"))
    }
  }
  list(X = X, y = rows[[response]])
}

read_credit <- function() read_table("Credit", "Balance", unused = "ID")
read_hitters <- function() read_table("Hitters", "Salary")
read_birthwt <- function() read_table("birthwt", "low", unused = "bwt", codes = "race")
read_quine <- function() read_table("quine", "Days")

read_insurance <- function() {
  table <- read_table("Insurance", "Claims", codes = "District")
  table$offset <- log(table$X$Holders)
  table$X$Holders <- NULL
  table
}

# Codes X as pandas.get_dummies(drop_first=True) does: numbers first, then the factors.
# The attribute "term" names the column of X that each coded column comes from.
dummies <- function(X) {
  is_factor <- vapply(X, is.factor, TRUE)
  coded <- as.matrix(X[!is_factor])
  term <- names(X)[!is_factor]
  for (name in names(X)[is_factor]) {
    kept <- levels(X[[name]])[-1]
    block <- 1 * outer(as.character(X[[name]]), kept, "==")
    colnames(block) <- paste(name, kept, sep = "_")
    coded <- cbind(coded, block)
    term <- c(term, rep(name, length(kept)))
  }
  structure(coded, term = term)
}

# 1, 2, 3, 1, 2, 3, ...
cyclic_weights <- function(n) 1 + (seq_len(n) - 1) %% 3

# The fold of each row under scikit-learn's unshuffled KFold(10): the first folds are the longer.
ten_folds <- function(n) rep(1:10, times = n %/% 10 + (1:10 <= n %% 10))

# A named list becomes an object, and a matrix an array of its rows.
# A vector of length one becomes a scalar, unless it is wrapped in I().
to_json <- function(value) {
  enclose <- function(opening, items, closing) {
    paste0(opening, paste(items, collapse = ","), closing)
  }
  if (is.matrix(value)) {
    return(enclose("[", apply(value, 1, function(row) to_json(I(row))), "]"))
  }
  if (is.list(value)) {
    items <- vapply(value, to_json, "")
    if (is.null(names(value))) {
      return(enclose("[", items, "]"))
    }
    return(enclose("{", sprintf('"%s":%s', names(value), items), "}"))
  }
  items <- if (is.character(value)) encodeString(value, quote = '"') else sprintf("%.15g", value)
  if (length(value) == 1 && !inherits(value, "AsIs")) items else enclose("[", items, "]")
}
