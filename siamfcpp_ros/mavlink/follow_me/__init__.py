"""Follow-me: whether the aircraft may move, where to, and how each autopilot is told."""
