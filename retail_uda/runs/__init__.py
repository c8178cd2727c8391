"""A run's folder: its inputs, journal, checkpoint and report."""
