---------------------------- MODULE GateProgress ----------------------------
(***************************************************************************)
(* Liveness.  Finitely many effects are proposed, in any order or never.   *)
(* A call whose `parent` is k is made from the body of the effect with key *)
(* k, and that body does not return before the call has ended.  A body     *)
(* pauses at most once: one that always pauses never ends.                 *)
(*                                                                         *)
(* With Attended = TRUE the one assumption is that clients and people do   *)
(* not all stop for ever while one of these duties would change the gate:  *)
(*   - an admitted effect is submitted again, by an attempt that is alive; *)
(*   - a body returns or is interrupted, unless it waits for a child;      *)
(*   - a person answers a hold, either way;                                *)
(*   - a person resolves a doubt.                                          *)
(* Those configs let nothing expire, so no timeout hides a deadlock.       *)
(*                                                                         *)
(* With Attended = FALSE the one assumption is that time passes.           *)
(***************************************************************************)
EXTENDS GateFaults

CONSTANTS Calls,      \* One submit for each effect.
          Flaky,      \* The keys whose bodies may pause or be interrupted.
          HoldTime,
          Attended

\* `owed` is a function of `gate`: the states that one fair step leads to.  It is a variable to
\* keep Step out of ENABLED, where TLC evaluates every LET again at each use.
VARIABLES gate, owed

Record(s, c)       == Oldest(s, Named(s, NameOf(c)))
Status(s, name)    == IF Named(s, name) = {} THEN "new" ELSE Oldest(s, Named(s, name)).status
Is(s, c, statuses) == Status(s, NameOf(c)) \in statuses
Pending(s, c)      == Is(s, c, {"ready", "held", "running", "doubt"})
Tell(s, c, outcome) == Report(c.run, c.key, Record(s, c).permits, outcome)

WaitsForChild(s, c) == \E k \in Calls : k.run = c.run /\ k.parent = c.key /\ Pending(s, k)

DutiesFor(s, c) ==
  CASE Is(s, c, {"ready"}) -> {c}
    [] Is(s, c, {"held"})  ->
         {Decide(c.run, c.key, Record(s, c).holds, a, c.call) : a \in {"approve", "reject"}}
    [] Is(s, c, {"running"}) /\ ~WaitsForChild(s, c) ->
         {Tell(s, c, "done")} \cup (IF c.key \in Flaky THEN {Tell(s, c, "interrupted")} ELSE {})
    [] Is(s, c, {"doubt"}) -> {Tell(s, c, "happened")}
    [] OTHER -> {}

ChoicesFor(s, c) ==
  CASE Is(s, c, {"new"}) /\ (c.parent = None \/ Status(s, <<c.run, c.parent>>) = "running") -> {c}
    [] Is(s, c, {"running"}) /\ c.key \in Flaky /\ Record(s, c).permits = 1 ->
         {Tell(s, c, "paused")}
    [] OTHER -> {}

Duties(s)   == UNION {DutiesFor(s, c) : c \in Calls}
Possible(s) == Duties(s) \cup UNION {ChoicesFor(s, c) : c \in Calls} \cup {Tick}
After(s, commands) == {Step(s, command).state : command \in commands}
Owed(s)     == After(s, IF Attended THEN Duties(s) ELSE {Tick})

\* Run 1 is a child of run 0.
Start == Step(Step(Step(Empty, Configure(HoldTime)).state, Begin(0, 0, Forever)).state,
              Enter(1, 0)).state

Init == gate = Start /\ owed = Owed(Start)
Next == \E s \in After(gate, Possible(gate)) : gate' = s /\ owed' = Owed(s)
FairStep == gate' \in owed

Spec == Init /\ [][Next]_<<gate, owed>> /\ WF_gate(FairStep)

-----------------------------------------------------------------------------

HasUnusedApproval(c) == Is(gate, c, {"ready"}) /\ Record(gate, c).answer = "approve"

ApprovedIsReleasedOrRefused ==
  \A c \in Calls : HasUnusedApproval(c) ~> Is(gate, c, {"running", "refused"})

(* Barrier and order never deadlock: every admitted effect ends. *)
NoDeadlock == \A c \in Calls : Pending(gate, c) ~> Is(gate, c, {"done", "refused"})

(* Denies the good case: every effect ran, though one of them had to stand behind a hold. *)
NeverAllDone ==
  (\A c \in Calls : Is(gate, c, {"done"})) => (\A c \in Calls : Record(gate, c).behind = {})

-----------------------------------------------------------------------------

Member(key, ruling) == [Submit(0, key, key, 0) EXCEPT !.group = 0, !.ruling = ruling]

\* A group of two, of which the first calls a third effect from its body.
Nested == {Member(0, "allow"), Member(1, "ask"), [Submit(0, 2, 2, 0) EXCEPT !.parent = 0]}

\* A group of two, and a hold in a child run.
Crossed == {Member(0, "allow"), Member(1, "ask"), [Submit(1, 2, 2, 0) EXCEPT !.ruling = "ask"]}

Pair == {Member(0, "allow"), Member(1, "ask")}

=============================================================================
