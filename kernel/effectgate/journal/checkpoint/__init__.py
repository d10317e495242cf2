"""Checkpoints: the state as blobs in the store, from which it comes back on demand.

A checkpoint holds nothing that the journal does not give. Its bytes follow from the one before
and the records between, whatever else its writer had looked at, so an audit can make it again.
"""
