"""Serving the staff app: the entry point, and how to set up a till."""
