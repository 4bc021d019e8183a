"""Vectors, attitudes, and rays that meet the ground."""
