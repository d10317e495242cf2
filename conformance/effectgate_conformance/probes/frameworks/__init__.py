"""One module for each framework, found by its place here. Each is a `wiring.Wiring`."""
