"""Training the click model."""
