"""Framework adapters. Each module needs its own extra and uses only the public API."""
