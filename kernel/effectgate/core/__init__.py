"""The verified part: no I/O, no clock, no threads, standard library only."""
