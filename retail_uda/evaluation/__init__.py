"""Scoring models on labelled photos, comparing them, and reporting. Nothing here changes a model."""
