"""The machinery of `make verify`. It is not part of the distribution."""
