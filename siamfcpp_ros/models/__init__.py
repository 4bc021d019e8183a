"""The code that reads and writes manifests, beside the shipped weights."""
