"""Runs an agent with no way out but the gate and a proxy that the gate controls."""
