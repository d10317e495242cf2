----------------------------- MODULE GateFaults -----------------------------
(***************************************************************************)
(* Plausible mistakes.  Each config in broken/ puts one of these in place  *)
(* of an operator of Gate, and names the property that must then fail.     *)
(***************************************************************************)
EXTENDS Gate

\* For Barrier: a sub-agent's hold does not stop its parent.
BarrierOfOneRun(s, run) ==
  {i \in DOMAIN s.effects : s.effects[i].status = "held" /\ s.effects[i].name[1] = run}

\* For Fallen: a hold that expires lets its group go ahead.
FallenOnlyIfRejected(e) == e.status = "refused" /\ e.reason = "rejected"

\* For Finished: an error is not replayed, so the call is tried again.
FinishedOnlyIfDone(e) == e.status = "done"

\* For IsCancelled: a cancel does not reach the descendants.
CancelledItself(s, run) == run \in s.cancelled

\* For InTime: an attempt outlives its timeout.
InTimeWhileLeased(s, id) == Lives(s, id, "active") /\ Leased(s, id)

\* For Approve: the approver's edit is lost.
ApproveUnedited(s, e, call) == [e EXCEPT !.status = "ready", !.left = s.holdTime]

\* For Ended: an effect in doubt lets the next one start.
EndedEvenInDoubt(e) == e.status \notin {"ready", "held", "running"}

\* For Lapse: a lapsed lease frees the effect for another executor.
LapseAndRetry(e) == [e EXCEPT !.status = "repeatable", !.outcome = "lapsed"]

\* For Blind: a result that was recorded is taken to have been seen.
BlindOnlyInDoubt(s, id, o) == o.status = "doubt"

\* For Barrier: it stays up until the approved effect has run, and so stops that effect too.
BarrierUntilRun(s, run) ==
  {i \in DOMAIN s.effects :
     Waiting(s.effects[i]) /\ s.effects[i].holds > 0 /\ Root(s, s.effects[i].name[1]) = Root(s, run)}

\* For Binds: order binds across parents, so a body can wait for what waits for that body.
BindsAnyParent(p, e) == Follows(e, p) /\ e.ordered /\ p.ordered /\ ~Ended(p)

\* For Approve: an unused approval never expires.
ApproveForever(s, e, call) == [e EXCEPT !.status = "ready", !.call = call, !.left = Forever]

=============================================================================
