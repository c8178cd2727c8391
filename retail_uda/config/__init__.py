"""A run's settings, and the recipes that fill them in. No torch."""
