import numpy as np
import pytest
from scipy.sparse.linalg import LinearOperator
from threadpoolctl import threadpool_info, threadpool_limits

import certify as ct


def blas_threads():
    pools = (pool for pool in threadpool_info() if "scs" not in pool["filepath"])  # CVXPY's own
    return {pool["num_threads"] for pool in pools if pool["user_api"] == "blas"}


def test_a_solve_uses_one_thread_and_restores_the_users_setting():
    seen = []

    def identity(v):
        seen.append(blas_threads() == {1})
        return v

    matrix = LinearOperator((3, 3), identity, identity, dtype=float)
    ct.group_lasso(np.eye(2), np.ones(2), 0.5)  # loads SciPy's BLAS
    with threadpool_limits(2):
        before = blas_threads()
        ct.group_lasso(matrix, np.ones(3), 0.5)
        with pytest.raises(ct.InputError):
            ct.group_lasso(matrix, np.ones(3), -1)
        assert blas_threads() == before
    assert seen
    assert all(seen)
