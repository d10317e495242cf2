"""The caller's side. Each operation is written once, as steps for sync and async drivers."""
