"""Fault campaigns against real processes, disks and databases. docs/faults.md describes them."""
