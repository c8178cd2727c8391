"""Deploying the model file: the entry point, its format, and a client that needs no retail-uda."""
