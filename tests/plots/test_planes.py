import matplotlib.pyplot as plt
import numpy as np
import pytest

import certify as ct

BLUR = ct.Product(ct.GaussianBlur(np.arange(9), 1), ct.GaussianBlur(np.arange(14), 1))
SPIKES = ct.Spikes([[3, 9]])
GRID = ct.Grid(0, (8, 13), (9, 14))
PLOTS = {
    "check": lambda: ct.check(BLUR, SPIKES, GRID).plot().child_axes[0],
    "check off the grid": lambda: ct.check(BLUR, SPIKES, method="blasso").plot(),
    "recover": lambda: ct.recover(BLUR, SPIKES, GRID).plot(),
    "dual": lambda: ct.recover(BLUR, SPIKES, method="blasso").plot_dual(),
    "compare": lambda: ct.compare(BLUR, SPIKES, GRID, methods="lasso").plot(),
}


@pytest.mark.parametrize("plot", PLOTS.values(), ids=PLOTS)
def test_every_plane_is_laid_out_as_an_array(plot):
    ax = plot()
    assert (ax.get_ylabel(), ax.get_xlabel()[:2]) == ("x₁", "x₂")
    assert ax.yaxis_inverted()
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[9, 3]], atol=1e-3)
    plt.close(ax.figure)
