"""What the operator sees, and picks a target in."""
