"""Check every TLA+ config under spec/ on two independent model checkers."""
