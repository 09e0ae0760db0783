"""The Python client of quantwire."""
