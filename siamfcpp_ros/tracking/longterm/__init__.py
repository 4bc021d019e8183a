"""The long-term tracker, which reports a loss and finds its target again."""
