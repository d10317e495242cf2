"""The gate in a process of its own, over gRPC. It needs the `sidecar` extra."""
