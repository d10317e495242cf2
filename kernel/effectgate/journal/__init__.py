"""The append-only, hash-chained log, and the state that replaying it gives."""
