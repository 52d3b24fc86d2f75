"""Refusing a term with so many columns that one fit of it would exhaust memory or patience."""

from .._limits import MAX_REDUCED_COLUMNS, MAX_TERM_COEFS, MAX_TERM_COLUMNS, MAX_WORKSPACE
from ._design import Design

_COPIES = 8  # of a term's columns as dense rows, in a fit that is not made from cross-products
_NARROW = 64  # columns: however many the rows, they are then the cause


def refuse_wide_terms(design: Design, most: int = MAX_TERM_COLUMNS) -> None:
    """`most` is any lower limit of the search's own."""
    terms = design.terms
    if terms.are_columns or (width := int(terms.widths.max())) <= _NARROW:
        return
    limit = min(_most_columns(design), most)
    if width > limit:
        [name] = terms.names([int(terms.widths.argmax())])
        raise ValueError(
            f"The term {name!r} has {width:,} columns, and the limit for this table and model is "
            f"{limit:,}. If it is a factor, merge its rare levels, code it as numbers (with "
            "TargetEncoder, say), or exclude it."
        )


def _most_columns(design: Design) -> int:
    n_rows, n_columns = len(design.rows), len(design.terms.columns)
    is_reduced = n_columns <= MAX_REDUCED_COLUMNS and n_rows > n_columns + 1
    if design.family.is_least_squares and is_reduced:
        return MAX_TERM_COLUMNS
    n_predictors = 1 if design.family.is_least_squares else design.null_intercept.size
    by_memory = MAX_WORKSPACE // (_COPIES * n_rows * n_predictors**2)
    by_time = MAX_TERM_COLUMNS if design.family.is_least_squares else MAX_TERM_COEFS // n_predictors
    return max(min(by_memory, by_time), _NARROW)
