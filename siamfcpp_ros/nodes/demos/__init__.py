"""The demonstrations, which start nodes as processes of their own."""
