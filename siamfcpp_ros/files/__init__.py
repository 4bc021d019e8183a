"""Writing files safely: whole or not at all, and never over an input."""
