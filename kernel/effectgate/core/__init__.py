"""The verified part: no I/O, no clock, no threads, standard library only.

Every decision is a look-up in `table`, which is generated from the Lean model in proofs/Spec. The
rest of this package derives the facts that the tables ask for (`facts`) and carries out their
answers (`step`, `moves`). The model reads its facts off the whole state; `state` keeps the indexes
that give the same answers without a scan.
"""
