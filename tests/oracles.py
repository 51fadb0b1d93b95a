"""Reference computations that share no code with the package."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import kl_div


def relative_gap(X, codes, atoms, alpha=0.0):
    """The duality gap of each KL code over the sum of its frame, on the bins that atoms cover."""
    X, codes, atoms = (np.asarray(a, np.float64) for a in (X, codes, atoms))
    covered, used = atoms.any(axis=0), atoms.any(axis=1)
    X, codes, atoms = X[:, covered], codes[:, used], atoms[used][:, covered]
    costs = atoms.sum(axis=1) + alpha
    ratio = np.divide(X, codes @ atoms, out=np.zeros_like(X), where=X > 0)
    return codes @ costs / X.sum(axis=1) - 1 + np.log((ratio @ atoms.T / costs).max(axis=1))


def kl_objective(y, code, atoms, alpha=0.0):
    return kl_div(y, code @ atoms).sum() + alpha * code.sum()


def scipy_kl_code(y, atoms, alpha=0.0):
    """Solve one small problem with L-BFGS-B."""
    return minimize(
        lambda x: kl_objective(y, x, atoms, alpha),
        np.full(len(atoms), y.sum() / atoms.sum()),
        jac=lambda x: atoms @ (1 - y / (x @ atoms)) + alpha,
        method="L-BFGS-B",
        bounds=[(1e-14, None)] * len(atoms),
        options={"ftol": 1e-16, "gtol": 1e-12, "maxiter": 10_000},
    ).x
