"""The gate's side of a call: policy, the state machine and the journal, behind one commit."""
