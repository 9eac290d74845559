"""Bounds on a second-order Taylor form g·d + ½dᵀHd, for steps d in a box around 0."""

from collections.abc import Sequence

from flint import arb

from certify.proofs.outward import Ball

type Matrix = Sequence[Sequence[Ball]]

# A square is completed along an axis only if its vertex is within this many half-widths.
VERTEX_REACH = 3


def term_by_term(g: Sequence[Ball], h: Matrix, d: Sequence[Ball]) -> Ball:
    """Enclose the form, using only that a square is never negative."""
    total = arb(0)
    for i, step in enumerate(d):
        total += step * sum((h[i][j] * d[j] for j in range(i)), g[i])
        total += (h[i][i] * step.abs_upper() ** 2 / 2).union(0)
    return total


def peak(g: Sequence[Ball], h: Matrix, d: Sequence[Ball]) -> Ball:
    """Return a ball whose top bounds the form, by completing squares where it is concave.

    Along a ridge of maxima this errs by the cube of the box's width, not by its square.
    """
    axes = range(len(d))
    concave = [i for i in axes if abs(g[i]) < -VERTEX_REACH * h[i][i] * d[i].rad()]
    if not concave:
        return term_by_term(g, h, d)
    p = min(concave, key=lambda i: float(h[i][i] * d[i].rad() ** 2))
    rest = [i for i in axes if i != p]
    return -g[p] * g[p] / (2 * h[p][p]) + peak(
        [g[i] - g[p] * h[p][i] / h[p][p] for i in rest],
        [[h[i][j] - h[p][i] * h[p][j] / h[p][p] for j in rest] for i in rest],
        [d[i] for i in rest],
    )
