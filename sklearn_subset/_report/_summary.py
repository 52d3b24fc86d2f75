"""A report, as text, as HTML and as frames."""

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

from .._checks import check_option
from .._storage import Stored
from ._tables import (
    ESTIMATE_FORMATS,
    MODEL_FORMATS,
    Columns,
    Page,
    first_rows,
    html_table,
    on_one_line,
    text_table,
)

if TYPE_CHECKING:
    import pandas

MAX_PRINTED_MODELS = 30


@dataclass(repr=False)
class Summary(Stored):
    """What a `summary` method returns. It prints as text, and shows as HTML in a notebook.

    Attributes
    ----------
    title : str
        The estimator, its family and the number of observations.
    facts : dict of str
        The chosen terms, why they were chosen, whether that is proven, and the value of the
        criterion. Where they apply: the rows left out, overdispersion, the RMSE, the modelled
        class, and each factor's reference level.
    models : dict of ndarray
        The table of models, by column. Of a long path it has the rows nearest the choice. For a
        `ModelAverage` it has every model, with its coefficients, `df`, `log_lik`, criterion,
        `delta` and `weight`; the first 30 are printed.
    coefficients : dict of ndarray
        The `name`, `coef`, `std_error`, `statistic` and `p_value` of each coefficient, and its
        interval from `lower` to `upper`. An estimator's ignore the selection: see
        `split_inference`. Several classes add a `class`. A log or logit link adds exp(`coef`) as
        `odds_ratio`, `rate_ratio`, `mean_ratio` or `hazard_ratio`, from `ratio_lower` to
        `ratio_upper`. An aliased coefficient is NaN.
    notes : list of str
        What to keep in mind when reading the tables.
    terms : dict of ndarray or None
        For each `term`, the Wald test of all its `df` coefficients. The `statistic` is F if a
        dispersion was estimated, and otherwise chi-square. `vif` is the variance inflation
        factor: for several coefficients, the generalised one to the power 1 / df. For a
        `ModelAverage` it has each term's summed `weight` and its `n_models` instead.
    interval : str or None
        The level of the intervals, and what they allow for.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_subset import BestSubsetRegressor
    >>> model = BestSubsetRegressor().fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> model.summary().facts["Chosen"]
    '5 of 10 terms: sex, bmi, bp, s3, s5'
    >>> model.summary().to_frame("terms").columns.tolist()
    ['term', 'df', 'statistic', 'p_value', 'vif']
    """

    title: str
    facts: dict[str, str]
    models: Columns
    coefficients: Columns
    notes: list[str]
    terms: Columns | None = None
    interval: str | None = None

    def to_frame(self, table: str = "coefficients") -> "pandas.DataFrame":
        """Return one of the tables. This needs pandas.

        Parameters
        ----------
        table : {"coefficients", "terms", "models"}, default="coefficients"
            Which table.

        Returns
        -------
        pandas.DataFrame
            A copy of it, which is empty if the summary has no such table.
        """
        check_option("table", table, ("coefficients", "terms", "models"))
        import pandas

        return pandas.DataFrame(getattr(self, table))

    def __repr__(self) -> str:
        width = max(map(len, self.facts)) + 2
        facts = [f"{name + ':':<{width}}{on_one_line(fact)}" for name, fact in self.facts.items()]
        tables, notes = map(text_table, self._pages()), map(on_one_line, self._all_notes())
        return "\n\n".join(["\n".join([self.title, *facts]), *tables, *notes])

    def _repr_html_(self) -> str:
        facts = "".join(f"<br><b>{name}:</b> {escape(fact)}" for name, fact in self.facts.items())
        tables = "".join(map(html_table, self._pages()))
        notes = "".join(f"<p><small>{escape(note)}</small></p>" for note in self._all_notes())
        # These classes keep MathJax from reading a $ in a name as the start of a formula.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><b>{escape(self.title)}</b>{facts}</p>{tables}{notes}</div>"
        )

    def _all_notes(self) -> list[str]:
        if self.interval is None:
            return self.notes
        return [f"From lower to upper is the {self.interval}.", *self.notes]

    def _pages(self) -> list[Page]:
        pages = [first_rows(self.models, MODEL_FORMATS, MAX_PRINTED_MODELS)] if self.models else []
        estimates = self.coefficients, self.terms
        return pages + [Page(table, ESTIMATE_FORMATS) for table in estimates if table]
