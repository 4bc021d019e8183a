"""The locator node and its parts."""
