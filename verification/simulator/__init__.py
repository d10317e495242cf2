"""A seeded simulation of the whole kernel under faults. docs/simulator.md describes it."""
