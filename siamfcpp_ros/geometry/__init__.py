"""Vectors, lenses and attitudes."""
