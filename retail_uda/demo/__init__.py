"""A built-in store, drawn in code, and the real pipeline run on it."""
