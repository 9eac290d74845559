import matplotlib.pyplot as plt
import numpy as np
import pytest

import certify as ct

KERNEL = ct.GaussianKernel(0.07)
GRID = ct.Grid(0, 1.96, 29)


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    assert figure.axes == [ax]
    plt.close(figure)


def marked(panel, label):
    return np.concatenate([line.get_xydata() for line in panel.lines if line.get_label() == label])


def test_f0_and_the_window_are_the_reports(ax):
    report = ct.check(KERNEL, ct.Spikes([0.8575, 1.1375]), GRID, tau=0.8)
    assert report.plot(ax) is ax
    whole, zoom, windows = ax.child_axes
    assert "squared" in whole.get_ylabel()
    np.testing.assert_allclose(marked(whole, "support"), [[0.84, 1], [1.12, 1]])
    np.testing.assert_allclose(marked(zoom, "worst of (IC)"), [[1.19, 0.92983526**2]])
    assert 0.5 < zoom.get_ylim()[0] < 0.92983526**2 < 1 < zoom.get_ylim()[1]
    (span,) = windows.patches
    corners = span.get_patch_transform().transform(span.get_path().vertices)[:, 0]
    assert [corners.min(), corners.max()] == pytest.approx([0.13931742, 0.98862492])
    assert {line.get_xdata()[0] for line in windows.lines} == {report.lam, report.lam_max}


def test_cbp_shows_eta(ax):
    ct.check(KERNEL, ct.Spikes([0.8575, 1.1375]), GRID, method="cbp").plot(ax)
    assert "eta_V" in ax.child_axes[0].get_ylabel()


@pytest.mark.parametrize("dimension", [1, 2, 3])
@pytest.mark.parametrize("shared", [False, True])
def test_every_dimension_with_or_without_a_certificate(ax, dimension, shared):
    operator = ct.Product(*[ct.GaussianKernel(1)] * dimension)
    positions = np.outer([1.1, 1.2 if shared else 3.9], np.ones(dimension))
    ct.check(operator, ct.Spikes(positions), ct.Grid(0, 5, [6] * dimension)).plot(ax)
    first, windows = ax.child_axes[0], ax.child_axes[-1]
    assert set(marked(first, "support")[:, 0]) == ({1} if shared else {1, 4})
    assert any("share a cell" in text.get_text() for text in first.texts) == shared
    assert bool(windows.patches) != shared
