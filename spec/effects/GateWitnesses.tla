---------------------------- MODULE GateWitnesses ----------------------------
(***************************************************************************)
(* A gate that refused everything would keep most of the promises.  Each   *)
(* invariant here denies that a promise's good case ever happens, so the   *)
(* counterexample that its config in witnesses/ demands is a witness.      *)
(***************************************************************************)
EXTENDS GateModels

NeverReleasedAfterTheBarrier == ~(Released /\ This.behind # {} /\ This.hold = "none")

NeverApprovedDespiteARejection ==
  ~(Released /\ \E h \in DOMAIN past.effects :
                  past.effects[h].hold = "fell" /\ CameWith(Known, Name, h))

NeverRetriedWhenNotPerformed == ~(Released /\ This.outcome = "not_performed" /\ This.kind = "once")

NeverResumedByAnotherAttempt == ~(Released /\ This.permit > 0 /\ ~Going(past, This.attempt))

NeverRunsAnEdit == ~(Released /\ Verdict.call # This.proposed)

NeverReleasedInTurn ==
  ~(Released /\ \E m \in Predecessors(Known, Name) : Recorded(past.effects[m]))

NeverResolvesADoubt ==
  ~(/\ ~Quiet /\ Command.op = "report" /\ Verdict.code = "ok"
    /\ past.effects[Name].outcome = "lapsed" /\ Command.outcome = "done")

NeverRepeatsASeenCall ==
  ~(/\ Released /\ This.hold = "none"
    /\ \E m \in Twins : /\ Recorded(past.effects[m])
                        /\ past.attempts[past.effects[m].attempt].end = "broken")

=============================================================================
