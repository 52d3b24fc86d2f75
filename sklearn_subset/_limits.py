"""The largest problems that the methods take. doc/guide/limits.rst states them for users."""

# Past this, no column-by-column matrix is formed: the rows stay as they are.
MAX_REDUCED_COLUMNS = 10_000
# The widest term: for least squares, and in coefficients for a model that needs Newton's method.
MAX_TERM_COLUMNS, MAX_TERM_COEFS = 7_000, 2_000
# A GLM of all the candidates is not fitted for a test if it is larger than this.
MAX_FULL_GLM_RANK = 500
# The most float64 values (4 GB) in one search's workspace.
MAX_WORKSPACE = 500_000_000


def check_workspace(n_values: int, job: str, cure: str) -> None:
    """Refuse a job before it allocates more than the limit."""
    if n_values > MAX_WORKSPACE:
        raise ValueError(
            f"{job} needs {8e-9 * n_values:,.1f} GB, and the limit is "
            f"{8e-9 * MAX_WORKSPACE:.0f} GB. {cure}"
        )
