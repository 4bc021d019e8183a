"""The parts of the locator node."""
