"""The verified part: no I/O, no clock, no threads, standard library only.

Every decision is a look-up in `table`, which is generated from the Lean model in proofs/Spec. The
rest of this package derives the facts that the tables ask for (`facts`) and carries out their
answers (`step`, `moves`). The model scans the whole state for its facts; `state` keeps indexes.
"""
