"""Hunt for wrong verdicts: random problems against 120-digit arithmetic and the full solvers.

    python -m benchmarks.audit --seed 0 --count 20000 --workers 2
    python -m benchmarks.audit --seed 2000000 --count 2000 --rare

`problems` draws a problem from a seed. `atoms` and `reference` compute its certificates from the
textbook formulas, with no code of the package. `comparison` holds `check` against them.
"""
