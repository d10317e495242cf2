----------------------------- MODULE GateModels -----------------------------
(***************************************************************************)
(* The bounds.  Each model is a few commands that stress a few features,   *)
(* sent in every order and any number of times.                            *)
(***************************************************************************)
EXTENDS GatePromises, GateFaults

\* Attempt 0 submits a call that no other key shares, in run 0.
Call(key)      == Submit(0, key, key, 0)
Member(key)    == [Call(key) EXCEPT !.group = 0]
Asks(c)        == [c EXCEPT !.ruling = "ask"]
Later(c)       == [c EXCEPT !.after = 1]
Done(run, key) == Report(run, key, 1, "done")
Yes(run, key)  == Decide(run, key, 1, "approve", key)
No(run, key)   == Decide(run, key, 1, "reject", key)

NoSetup     == <<>>
OneAttempt  == <<Begin(0, 0, Forever)>>
TwoAttempts == <<Begin(0, 0, Forever), Begin(1, 1, Forever)>>

(* A group of three with two holds, admitted in any order. *)
Groups ==
  {Asks(Member(0)), Asks(Member(1)), Member(2), Yes(0, 0), No(0, 0), Yes(0, 1), Withdraw(0, 1),
   Done(0, 0), Done(0, 1), Done(0, 2)}

(* A child's hold against its parent's write and read, and against another tree. *)
TreesSetup == OneAttempt \o <<Enter(1, 0), Enter(2, None)>>
Trees ==
  {Asks(Submit(1, 0, 0, 0)), Call(1), [Call(2) EXCEPT !.kind = "read"], Submit(2, 1, 1, 0),
   Yes(1, 0), No(1, 0), Cancel(1), Done(1, 0)}

(* An effect behind two holds of no group, or held itself once the policy changes. *)
BarriersSetup == OneAttempt \o <<Asks(Call(0))>>
Barriers ==
  {Asks(Call(0)), Asks(Call(1)), Call(2), Asks(Call(2)), Yes(0, 0), No(0, 1), Yes(0, 1), Yes(0, 2),
   Done(0, 0)}

(* A proposed group: 0 and 1 are ordered, 2 is parallel, and 3 has another parent. *)
OrderSetup ==
  OneAttempt \o <<[Member(0) EXCEPT !.take = FALSE], [Member(1) EXCEPT !.take = FALSE]>>
Order ==
  {Member(0), Member(1), [Member(2) EXCEPT !.parallel = TRUE], [Member(3) EXCEPT !.parent = 0],
   Withdraw(0, 0), Done(0, 1)}
    \cup {Report(0, 0, 1, o) : o \in {"done", "not_performed", "paused", "interrupted"}}

(* Three in a row, and a read and another run's effect that carry the same group number. *)
QueueSetup == OrderSetup \o <<[Member(2) EXCEPT !.take = FALSE]>>
Queue ==
  {Member(0), Member(1), Member(2), [Member(3) EXCEPT !.kind = "read"],
   [Member(0) EXCEPT !.run = 1], [Member(1) EXCEPT !.ruling = "deny"], Report(0, 0, 1, "failed"),
   Done(0, 1)}

(* Holds and approvals that last two units of time, and a second hold on the same effect. *)
ExpirySetup == OneAttempt \o <<Configure(2)>>
Expiry ==
  {Asks(Member(0)), Later(Asks(Member(0))), Member(1), Call(2), Yes(0, 0), Later(Yes(0, 0)),
   Tick, Decide(0, 0, 2, "approve", 0), Report(0, 0, 1, "paused"), Report(0, 0, 1, "not_performed"),
   Configure(0)}

(* One key: every kind, every outcome, stale permits and resends. *)
Outcomes ==
  {[Call(0) EXCEPT !.kind = k, !.ticket = t] : k \in {"once", "idempotent", "read"}, t \in {0, 1}}
    \cup {Report(0, 0, 1, o) : o \in {"pending", "done", "failed", "not_performed", "paused",
                                      "interrupted", "lapsed", "happened", "did_not_happen"}}
    \cup {Report(0, 0, 2, "done"), Cancel(0)}

(* One key: three calls, every ruling, and an approver's edits. *)
Edits ==
  {[Submit(0, 0, call, 0) EXCEPT !.ruling = r] : call \in {0, 1}, r \in {"allow", "ask", "deny"}}
    \cup {Decide(0, 0, 1, "approve", call) : call \in {0, 1, 2}}
    \cup {[Decide(0, 0, 1, "approve", 1) EXCEPT !.edit_denied = TRUE], No(0, 0),
          Decide(0, 0, 1, "reuse", 0), Submit(0, 0, 2, 0), Withdraw(0, 0), Done(0, 0),
          Report(0, 0, 1, "paused")}

(* Three runs, nested in any way, and cancelled. *)
Runs ==
  {Enter(1, 0), Enter(2, 1), Enter(2, 0), Enter(0, 2), Enter(0, 0), Enter(1, None), Cancel(0),
   Cancel(1), Submit(2, 0, 0, 0), Done(2, 0)}

(* An attempt with a timeout, and another client's attempt inside it. *)
Attempts ==
  {[Begin(0, 0, Forever) EXCEPT !.timeout = 2], [Begin(1, 1, Forever) EXCEPT !.outer = 0],
   Finish(0, TRUE), Finish(1, FALSE), Renew(0, 0), Tick, Call(0), Submit(0, 0, 0, 1),
   Report(0, 0, 1, "paused")}

(* Three attempts, each inside the last, begun in any order. *)
Nesting ==
  {Begin(0, 0, 1), [Begin(1, 1, Forever) EXCEPT !.outer = 0],
   [Begin(2, 1, Forever) EXCEPT !.outer = 1], Finish(0, FALSE), Finish(1, TRUE), Finish(2, TRUE),
   Submit(0, 0, 0, 2), Later(Submit(0, 0, 0, 2))}

(* A lease of two units of time, and a second attempt that takes over. *)
LeasesSetup == <<Begin(0, 0, 2), Begin(1, 1, Forever)>>
Leases ==
  {Call(0), Later(Call(0)), [Call(0) EXCEPT !.kind = "read"], Submit(0, 0, 0, 1), Tick, Renew(0, 2),
   Later(Renew(0, 2)), Done(0, 0), Report(0, 0, 1, "happened"), Report(0, 0, 1, "did_not_happen")}

(* A second attempt repeats call 0 under a new key, in a child run. *)
TwinsSetup == TwoAttempts \o <<Enter(1, 0), Call(0)>>
Repeats ==
  {Submit(1, 1, 0, 1), [Submit(1, 1, 0, 1) EXCEPT !.seen = {<<0, 0>>}], Submit(1, 1, 0, 0),
   Submit(0, 0, 0, 1), Finish(0, TRUE), Finish(0, FALSE)}
    \cup {Report(0, 0, 1, o) : o \in {"done", "failed", "interrupted", "not_performed"}}
    \cup {Decide(1, 1, 1, a, 0) : a \in {"approve", "reuse"}}

(* Call 0 ran as its edit, call 1.  Another attempt repeats either, in this tree or another. *)
EditedSetup == TwoAttempts \o <<Asks(Call(0)), Decide(0, 0, 1, "approve", 1), Call(0)>>
EditedRepeats ==
  {Submit(0, 1, 0, 1), Submit(0, 1, 1, 1), [Submit(0, 1, 1, 1) EXCEPT !.kind = "idempotent"],
   Submit(0, 2, 1, 0), Submit(1, 0, 1, 1), Done(0, 0), Renew(0, 0), Decide(0, 1, 1, "reuse", 0)}

(* Two runs want one business key. *)
Keyed(run, call) == [Submit(run, 0, call, 0) EXCEPT !.business = TRUE]
BusinessKeys ==
  {Keyed(0, 0), Keyed(1, 0), Asks(Keyed(1, 0)), Keyed(1, 1), Submit(0, 0, 0, 0), Yes(1, 0),
   No(1, 0), Cancel(0), Done(1, 0), Report(1, 0, 1, "not_performed")}
    \cup {Report(0, 0, 1, o) : o \in {"done", "paused", "interrupted", "did_not_happen"}}

=============================================================================
