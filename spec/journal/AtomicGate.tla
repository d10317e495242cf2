----------------------------- MODULE AtomicGate -----------------------------
(***************************************************************************)
(* What the journal has to look like from outside: one gate that never     *)
(* fails, takes one command at a time, and forgets nothing.                *)
(***************************************************************************)
EXTENDS Gate

CONSTANTS First, Commands
VARIABLES gate, history

AtomicInit == gate = First /\ history = <<>>

AtomicNext ==
  \E c \in Commands :
    /\ Len(history') = Len(history) + 1 /\ history'[Len(history')].command = c
    /\ LET result == Step(gate, c) IN
         /\ gate' = result.state
         /\ history' = Append(history, [command |-> c, verdict |-> result.verdict])
=============================================================================
