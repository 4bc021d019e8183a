"""The code that reads and writes models, beside the shipped weights."""
