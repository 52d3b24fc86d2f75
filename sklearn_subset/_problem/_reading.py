"""From what the user passed to a checked problem."""

import math
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._checks import check_flag, check_option
from .._data import _dask
from .._data._frames import refuse_total_row
from .._data._gaps import MISSING, PASS
from .._data._layout import Names
from .._data._response import check_length, find_gaps, open_response, restore_type
from .._data._tables import columns_not_finite, open_table, take
from .._data._weights import WEIGHT_TYPES, interpret, open_weights, read_weights
from .._families import Family, family_named
from .._tolerances import EPS
from .._typing import Ints, Table
from ._candidates import Candidates
from ._design import Design, LeastSquaresDesign, Problem
from ._options import ModelOptions
from ._widths import refuse_wide_terms

# A linear predictor that spans more than this overflows its exponential.
_WIDEST_OFFSET = 700


def read_design(
    X: Table, y: Any, sample_weight: Any, options: ModelOptions, n_moves: float = math.inf
) -> tuple[Design, Ints | None]:
    """Check and code the input of a linear model. Also return the rows kept, or None if all."""
    family = family_named(options.family)
    X, y, sample_weight = _dask.in_step(X, y, sample_weight)
    if _dask.is_lazy(X):
        return _read_lazy(X, y, sample_weight, options, family), None
    if not family.has_intercept:  # a constant cancels, so it is free whatever the user says
        check_flag("fit_intercept", options.fit_intercept)
        options = options._replace(fit_intercept=True)
    family.check_names(y)
    problem, rows = read_coded(X, y, sample_weight, options)
    family = family.suited_to(problem.y)
    if options.offset is not None and not family.takes_offset:
        raise ValueError(f"offset has no meaning for family={family.name!r}: it would cancel.")
    weight = problem.weights.values
    values, classes = family.read(problem.y, weight)
    is_rate = weight is not None and family.is_rate(
        values[problem.counted], weight[problem.counted]
    )
    kind = LeastSquaresDesign if family.is_least_squares else Design
    design = kind(
        problem.X,
        values,
        interpret(weight, options.weight_type, are_denominators=is_rate),
        problem.layout,
        problem.terms,
        family,
        bool(options.fit_intercept),
        classes,
        _precision_of(problem.y.dtype),
        n_moves,
    )
    design.check_response()
    refuse_wide_terms(design)
    if not family.is_least_squares:
        _check_offset(design)
    return design, rows


def read_coded(
    X: Table, y: Any, sample_weight: Any, options: ModelOptions, *, takes_gaps: bool = False
) -> tuple[Problem, Ints | None]:
    """Check and code X, and leave y as it is. Also return the rows kept, or None if all."""
    table, candidates = _open(X, options)
    if takes_gaps and options.missing == "error" and options.formula is None:
        candidates.options = options._replace(missing=PASS)
    y = open_response(y, table.shape[0])
    weight = open_weights(sample_weight, table.shape[0])
    refuse_total_row(table, y)
    matrix, layout, rows = candidates.code(table, find_gaps(y), weight)
    if rows is not None:
        y, weight = restore_type(y[rows]), take(weight, rows)
    weights = interpret(weight, options.weight_type, are_denominators=False)
    terms = candidates.terms(layout)
    candidates.check_hierarchy(matrix)
    return Problem(matrix, y, weights, layout, terms), rows


def read_as_is(
    X: Table, y: Any, sample_weight: Any, options: ModelOptions, *, takes_gaps: bool
) -> Problem:
    """Find the terms of a table for another estimator, which gets X and y as they are."""
    table, candidates = _open(X, options)
    y = open_response(y, table.shape[0])
    weights = interpret(read_weights(sample_weight, len(y)), "frequency", are_denominators=False)
    layout = candidates.uncoded_layout()
    is_frame = isinstance(table, nw.DataFrame)
    if takes_gaps or is_frame or len(columns_not_finite(table)):  # the estimator will judge them
        layout = replace(layout, missing=PASS)
    return Problem(
        X if is_frame else table,
        y,
        weights,
        layout,
        candidates.terms(layout),
    )


def _open(X: Table, options: ModelOptions) -> tuple[Any, Candidates]:
    check_flag("fit_intercept", options.fit_intercept)
    check_option("missing", options.missing, MISSING)
    check_option("weight_type", options.weight_type, WEIGHT_TYPES)
    table, names = open_table(X)
    if 0 in table.shape:
        raise ValueError(
            f"X has shape {table.shape}, but needs at least one row and one column. If it came "
            "from a file, check the separator that it was read with."
        )
    return table, Candidates(Names(table.shape[1], names), options)


def _read_lazy(X: Table, y: Any, weight: Any, options: ModelOptions, family: Family) -> Design:
    if not family.is_least_squares or options.formula is not None or options.missing != "error":
        raise ValueError(
            "A Dask X works only for least squares, without formula or missing. Compute the "
            "frame that holds both X and y first."
        )
    table, candidates = _open(X, options)
    n_rows = table.shape[0]
    if _dask.is_lazy(y):
        y = _dask.as_array(y).astype(np.float64)
        check_length("y", y.shape, n_rows)
        if not np.isfinite(y).all().compute():
            raise ValueError("y contains NaN or infinity.")
    else:
        y = family.read(open_response(y, n_rows), None).values
    weights = interpret(read_weights(weight, n_rows), options.weight_type, are_denominators=False)
    layout = candidates.uncoded_layout()
    layout.check_array(table)
    terms = candidates.terms(layout)
    return LeastSquaresDesign(table, y, weights, layout, terms, family, bool(options.fit_intercept))


def _precision_of(dtype: np.dtype[Any]) -> float:
    return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else EPS


def _check_offset(design: Design) -> None:
    offset = design.coded.offset
    if offset is not None and np.ptp(offset[design.counted]) > _WIDEST_OFFSET:
        raise ValueError(
            f"The offset runs from {offset.min():g} to {offset.max():g}, but it is added to the "
            "linear predictor, so no model can fit. For an exposure, give its logarithm."
        )
