"""What happens when the target is in doubt: the search for it, and the checks of what is found."""
