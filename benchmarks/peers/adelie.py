"""adelie, at its default precision. ADELIE_PYTHON names an interpreter that has it."""

import numpy as np

from ._elsewhere import run

_LOSSES = {
    "multinomial": "multinomial(np.eye(4)[y.astype(int)])",
    "cox": "cox(np.zeros(len(y)), y[:, 1].copy(), y[:, 0].copy())",
}


def path(Z, y, family, alphas, width):
    """Return the coefficients as glmnet's adapter does. Z's groups must be orthonormal already."""
    n_classes = 4 if family == "multinomial" else 1  # it divides its loss by this
    groups = np.arange(0, Z.shape[1], width)
    arrays = {"Z": np.asfortranarray(Z), "y": y, "alphas": alphas / n_classes, "groups": groups}
    call = (
        f"adelie.grpnet(Z, adelie.glm.{_LOSSES.get(family, f'{family}(y)')}, groups=groups, "
        f"penalty=np.full(len(groups), {width**0.5}), lmda_path=alphas, early_exit=False, "
        f"intercept={family != 'cox'}, progress_bar=False, n_threads=1)"
    )
    slopes = f"fit.betas.toarray().reshape(len(fit.lmdas), -1, {n_classes}).transpose(0, 2, 1)"
    result = f"np.dstack([fit.intercepts.reshape(-1, {n_classes}, 1), {slopes}])"
    return run("ADELIE_PYTHON", arrays, "import adelie", call, result)
