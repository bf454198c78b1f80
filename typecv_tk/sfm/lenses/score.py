"""The one score by which camera models are compared, for pairs of views and for whole maps."""

import numpy as np
from numpy.typing import ArrayLike

# Errors in real footage are correlated, so more observations do not make a small gain significant,
# as they would under BIC. Each parameter of a view must take this share off the variance instead.
CHARGE = 0.1


def score(
    variance_px2: ArrayLike, parameters_per_view: ArrayLike, fitted_share: ArrayLike = 0.0
) -> np.ndarray:
    """Lower is better. Any lens but a pinhole counts as one parameter a view.

    `fitted_share` is the fit's unknowns over its residuals: by that much it gains from noise alone.
    """
    unbiased = np.add(variance_px2, 1e-6) / np.maximum(np.subtract(1, fitted_share), 1e-3)
    return np.log(unbiased) + np.multiply(CHARGE, parameters_per_view)
