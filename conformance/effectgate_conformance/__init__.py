"""The conformance suite: vectors, named scenarios, their runner and its report."""
