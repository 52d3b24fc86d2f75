"""Every threshold that decides whether two numbers differ, each with its reason.

Kernels compile these in, and numba's cache does not notice an edit: see doc/contributing.rst.
"""

import numpy as np

EPS = float(np.finfo(np.float64).eps)

# Dependence. These are lengths, as shares of the centred column or response.

# A shorter residual counts as 0. Coefficients on such a column would keep under six digits.
NEGLIGIBLE = 1e-10
# A shorter residual is the rounding of an exact relation. Up to NEGLIGIBLE it may be real.
ROUNDING = 1e-13
# A column with a large mean has fewer digits, which raises both of those, but never past this.
COARSEST = 1e-7
# Outside 1 / EXTREME to EXTREME, squares times a criterion's penalty could leave float64's range.
EXTREME = 1e100

# Accuracy. These are factors by which rounding errors may grow.

# Cross-products then keep ten digits, which is enough to rank models to MODEL_TIE.
MAX_GRAM_MAGNIFICATION = 1e6
# The branching kernel's error then stays below PROOF_SLACK.
MAX_KERNEL_MAGNIFICATION = 1e7
# Past this variance inflation, a fit is rebuilt or orthogonalised, and not updated as it stands.
MAX_INFLATION = 1e6
# Past this one, the rounding of an exact relation can move a subset's fit by over PROOF_SLACK.
MAX_INFLATION_WITH_ALIASES = 1e10
# A sum that subtraction has cut to this share of itself is computed afresh.
STALE = 1e-5
# A subset whose Gram determinant is smaller cannot be ranked from cross-products.
MIN_VOLUME = 1e-6

# Ties. These are shares of the values compared.

# Whole models are refitted by different routes, which agree to about this.
MODEL_TIE = 1e-10
# Moves from one model share its rounding, so a smaller difference is real.
MOVE_TIE = 1e-11
# Cross-validated scores are sums of the same terms in another order.
SCORE_TIE = 1e-12

# Proofs.

# A bound closes a slot only if it is above the best model by this share, to allow for rounding.
PROOF_SLACK = 1e-8
# Exact fits all tie, so there a bound closes the slot from this share below.
EXACT_FIT_SLACK = 1e-12
# A proof is withheld if the model's careful refit is worse than the search's figure by this share.
REFIT_SLACK = 1e-6
# On ill-conditioned columns a move's predicted effect has few digits: only this share may prune.
TRUSTED_SHARE = 0.9999

# Newton's method.

# A GLM whose mean deviance is below this fits exactly.
EXACT_MEAN_DEVIANCE = 1e-12
# It stops when the next step would gain less than this share of the deviance.
NEWTON_PRECISION = 1e-12
# A fit is certified if duality shows that no other is better by this share. Bounds allow for it.
CERTIFIED_GAP = 1e-9
# A step that moves no linear predictor by more leaves errors of its square in the coefficients.
SETTLED_DRIFT = 1e-4
# Rows that move by more when the deviance no longer falls are running off to infinity.
RUNAWAY_DRIFT = 0.1
# An eigenvalue of a Hessian with a unit diagonal is rounding if it is below this.
FLAT = 1e-12

# The lasso's solver.

# It promises to meet the optimality conditions to 1e-6 of alpha. The rest is for rounding.
LASSO_PRECISION = 8e-7
# A refit's score is below this share of the length of the null model's: far under a standard error.
REFIT_PRECISION = 1e-9
