"""The two sources of `certify` as an executable ledger: run `python -m theory_checks`."""
