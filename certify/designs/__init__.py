"""The matrix Γ behind one protocol."""
