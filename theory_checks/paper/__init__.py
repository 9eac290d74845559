"""Poon and Peyré, "Super-resolved Lasso": one module a section."""

SOURCE = 'Poon and Peyré, "Super-resolved Lasso"'
