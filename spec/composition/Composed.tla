------------------------------ MODULE Composed ------------------------------
(***************************************************************************)
(* All the families as one pure function.  Ask(s, c) is the [state,        *)
(* verdict] that command c gives in state s, starting from Fresh.  Each    *)
(* family's own module decides; this one holds only the order in which a   *)
(* submit meets them: recall, premises, claim, policy, barrier, order,     *)
(* limits.                                                                 *)
(*                                                                         *)
(* The gate that counts is the one in `world`.  Every submit has `charges` *)
(* and comes with no time passing, and one that needs a claim names it     *)
(* each time.                                                              *)
(***************************************************************************)
EXTENDS Memory

C == INSTANCE Claims
H == INSTANCE Changes
L == INSTANCE Limits

Fresh == [world |-> Blank, claims |-> C!Unclaimed, ledger |-> H!Unaltered, books |-> L!Unspent]

Lent(s, family) == [family EXCEPT !.gate = s.world.gate]
Kept(family)    == [family EXCEPT !.gate = Empty]

\* Nothing answers the submit before the policy does, not even a failed premise.
AsksPolicy(s, c) ==
  /\ \A i \in Named(s.world.gate, NameOf(c)) : s.world.gate.effects[i].reason # "denied"
  /\ Answer(s.world, [c EXCEPT !.ruling = "deny"]).verdict.reason = "denied"

Objection(s, c) == IF "claim" \in DOMAIN c THEN C!Objection(s.claims, c.claim) ELSE "none"
Used(s, c)      == IF "claim" \in DOMAIN c THEN C!Used(s.claims, c.claim) ELSE s.claims
Unmet(s, c)     == L!Unmet(Lent(s, s.books), c)

Paid(s, c, r) ==
  [s EXCEPT !.world  = r.state,
            !.claims = Used(s, c),
            !.books  = L!Pay(Lent(s, s.books), c, Empty, r.verdict.number)]

\* A fresh proposal is a new call, so it leaves no trace.
Stopped(s, c, unmet) ==
  LET stale == {i \in Named(s.world.gate, NameOf(c)) : BasisOf(s.world, i).failed} IN
  IF stale # {} THEN Gives(s, Denial("over_limit"))
  ELSE Only({Gives([s EXCEPT !.world.gate = r.state.gate], r.verdict)
             : r \in {L!NotNow(Lent(s, s.books), c, unmet)}})

Measured(s, c, r) ==
  IF r.verdict.code # "released" THEN Gives([s EXCEPT !.world = r.state], r.verdict)
  ELSE Only({IF unmet = {} THEN Gives(Paid(s, c, r), r.verdict) ELSE Stopped(s, c, unmet)
             : unmet \in {Unmet(s, c)}})

Submitted(s, c) ==
  IF Objection(s, c) # "none" /\ AsksPolicy(s, c) THEN Gives(s, Denial(Objection(s, c)))
  ELSE Only({Measured(s, c, r) : r \in {Answer(s.world, c)}})

Altered(s, c) == H!OnAlter(Lent(s, s.ledger), c)

Ask(s, c) ==
  CASE c.op = "submit" -> Submitted(s, c)
    [] c.op = "apply"  -> Only({Gives([s EXCEPT !.ledger = Kept(r.state)], r.verdict)
                                : r \in {Altered(s, c)}})
    [] c.op \in {"declare", "end"} ->
         Only({Gives([s EXCEPT !.claims = r.state], r.verdict) : r \in {C!Reply(s.claims, c)}})
    [] OTHER -> Only({Gives([s EXCEPT !.world = r.state], r.verdict) : r \in {Answer(s.world, c)}})

=============================================================================
