"""Folder layouts and box files, for evaluation and training alike."""
