"""The HTTP API and the staff page, in one server. No torch."""
