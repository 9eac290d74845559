"""The group Lasso as a scikit-learn estimator. It needs the `sklearn` extra."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from certify import inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.solvers.group_lasso import group_lasso


class GroupLasso(RegressorMixin, BaseEstimator):
    """Minimise ‖y − Xz − b‖²/2n + α Σ wᵢ‖zᵢ‖, where n is the number of samples.

    The loss has scikit-learn's factor 1/n, so `alpha` is `group_lasso`'s λ divided by n. Columns
    are not standardised, and the weights are not scaled by the groups' sizes.

    Args:
        alpha: α > 0.
        groups: A group size, or one label a feature. By default one feature a group: the Lasso.
        weights: wᵢ ≥ 0, as `group_lasso` takes them.
        fit_intercept: Whether to fit the unpenalised intercept b.
        tol: The relative duality gap at which to stop.

    Attributes:
        coef_: z.
        intercept_: b.
        active_groups_: The sorted labels of the groups that are not 0.
        gap_: The relative duality gap reached.
    """

    def __init__(
        self,
        alpha: float = 1.0,
        groups: object = None,
        *,
        weights: object = None,
        fit_intercept: bool = True,
        tol: float = 1e-8,
    ) -> None:
        self.alpha = alpha
        self.groups = groups
        self.weights = weights
        self.fit_intercept = fit_intercept
        self.tol = tol

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to a dense or sparse X and a vector y."""
        X, y = self._validated(X, y, accept_sparse="csc", dtype=float, y_numeric=True)
        y = inputs.reals(y, "y")
        lam = len(y) * inputs.positive(self.alpha, "alpha")
        means, level = np.zeros(X.shape[1]), 0.0
        if inputs.switch(self.fit_intercept, "fit_intercept"):
            means, level = np.asarray(X.mean(axis=0)).ravel(), y.mean()
            if issparse(X):  # subtracting the means would fill it
                offsets = aslinearoperator(np.ones((len(y), 1))) @ aslinearoperator(means[None])
                X = aslinearoperator(X) - offsets
            else:
                X = X - means
        solution = group_lasso(X, y - level, lam, self.groups, weights=self.weights, tol=self.tol)
        self.coef_, self.intercept_ = solution.coef, float(level - means @ solution.coef)
        self.active_groups_, self.gap_ = solution.support, solution.gap
        return self

    def predict(self, X: Any) -> Array:
        """Return Xz + b."""
        check_is_fitted(self)
        X = self._validated(X, accept_sparse=("csr", "csc"), reset=False)
        return X @ self.coef_ + self.intercept_

    def _validated(self, *data: Any, **options: Any) -> Any:
        try:
            return validate_data(self, *data, **options)
        except ValueError as error:
            raise InputError(str(error)) from None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
