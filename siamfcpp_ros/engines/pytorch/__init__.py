"""The engines that need torch."""
