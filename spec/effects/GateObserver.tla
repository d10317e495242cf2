---------------------------- MODULE GateObserver ----------------------------
(***************************************************************************)
(* What someone remembers who sees every command and its verdict, and has  *)
(* a clock.  The observer never sees the gate's state, uses none of its    *)
(* rules, and takes every verdict at its word.                             *)
(***************************************************************************)
EXTENDS Gate

NothingSeen ==
  [holdTime  |-> Forever,
   above     |-> <<>>,   \* run -> the run and its ancestors
   cancelled |-> {},
   leases    |-> <<>>,   \* client -> time left
   attempts  |-> <<>>,   \* id -> [client, inside, left, end]
   shown     |-> {},     \* <<attempt, name>>: the attempt has that effect's result
   effects   |-> <<>>]   \* name -> as FirstSight

FirstSight(p, c) ==
  [earlier |-> DOMAIN p.effects,
   proposed |-> c.call, business |-> c.business, group |-> c.group, parent |-> c.parent,
   ordered |-> (c.kind # "read" /\ ~c.parallel),
   agreed |-> c.call,     \* The call last approved, or else the one proposed.
   hold |-> "none",       \* Then "open", "approved", "used", "reused" or "fell".
   left |-> 0,            \* Of the hold, and then of the approval.
   behind |-> {},         \* The holds that were open when it was told to wait for one.
   overtaken |-> FALSE,   \* A later sibling was released before it had ended.
   \* Its latest permit, and what came of it.
   permit |-> 0, attempt |-> None, ticket |-> None, kind |-> "none", outcome |-> "none"]

Above(p, run)     == IF run \in DOMAIN p.above THEN p.above[run] ELSE {run}
SameTree(p, m, n) == Above(p, m[1]) \cap Above(p, n[1]) # {}
CalledOff(p, run) == Above(p, run) \cap p.cancelled # {}
Going(p, id)      == id \in DOMAIN p.attempts /\ p.attempts[id].end = "none"

OpenHolds(p, n) == {h \in DOMAIN p.effects : p.effects[h].hold = "open" /\ SameTree(p, h, n)}
HasApproval(f)  == f.hold \in {"approved", "used"} /\ f.left > 0
InDoubt(f)      == f.outcome \in {"interrupted", "lapsed"} /\ f.kind # "read"
Recorded(f)     == \/ f.outcome \in {"done", "happened"} /\ f.kind # "read"
                   \/ f.outcome = "failed" /\ f.kind = "once"

\* n came in one group with m, or stood behind it.
CameWith(p, n, m) ==
  \/ m \in p.effects[n].behind
  \/ m[1] = n[1] /\ p.effects[n].group # None /\ p.effects[n].group = p.effects[m].group

Predecessors(p, n) ==
  {m \in p.effects[n].earlier :
     /\ CameWith(p, n, m) /\ p.effects[m].parent = p.effects[n].parent
     /\ p.effects[m].ordered /\ p.effects[n].ordered}

-----------------------------------------------------------------------------
(* What the observer infers without being told. *)

Infer(p) ==
  LET Over(a) == a.end # "none" \/ a.left = 0 \/ p.leases[a.client] = 0
  IN [p EXCEPT
       !.attempts = [id \in DOMAIN p.attempts |->
         LET a == p.attempts[id] IN
         IF a.end = "none" /\ (\E o \in a.inside : o \notin DOMAIN p.attempts \/ Over(p.attempts[o]))
         THEN [a EXCEPT !.end = "broken"] ELSE a],
       !.effects = [n \in DOMAIN p.effects |->
         LET f == p.effects[n] IN
         IF f.outcome = "pending" /\ p.leases[p.attempts[f.attempt].client] = 0
         THEN [f EXCEPT !.outcome = "lapsed"]
         ELSE IF f.hold \in {"open", "approved"} /\ (f.left = 0 \/ CalledOff(p, n[1]))
         THEN [f EXCEPT !.hold = "fell"]
         ELSE f]]

Elapse(p, after) ==
  IF after = 0 THEN p ELSE
  Infer([p EXCEPT
    !.leases   = [k \in DOMAIN p.leases |-> Left(p.leases[k], after)],
    !.attempts = [a \in DOMAIN p.attempts |-> [p.attempts[a] EXCEPT !.left = Left(@, after)]],
    !.effects  = [n \in DOMAIN p.effects |-> [p.effects[n] EXCEPT !.left = Left(@, after)]]])

-----------------------------------------------------------------------------
(* What it learns from command c and verdict v. *)

Meet(p, run) == [p EXCEPT !.above = (run :> Above(p, run)) @@ p.above]

\* The gate looked at the call on its merits, so the effect exists from now on.
Judged(v) ==
  v.code \in {"released", "held"} \/ v.reason \in {"barrier", "order", "admitted", "denied", "group"}

\* What a submit itself tells: the effect that it proposes, and the results that its caller has.
Proposal(p, c) ==
  [p EXCEPT
     !.effects = IF NameOf(c) \in DOMAIN p.effects THEN p.effects
                 ELSE (NameOf(c) :> FirstSight(p, c)) @@ p.effects,
     !.shown = @ \cup {<<c.attempt, m>> :
                         m \in {x \in c.seen \cap DOMAIN p.effects : Recorded(p.effects[x])}}]

Drop(p, n) == [p EXCEPT !.effects[n].hold = IF @ = "none" THEN "none" ELSE "fell"]

NoteRelease(p, n, c, v) ==
  [p EXCEPT !.effects = [m \in DOMAIN p.effects |->
     LET f == p.effects[m] IN
     IF m = n THEN [f EXCEPT !.permit = v.number, !.attempt = c.attempt, !.ticket = c.ticket,
                             !.kind = c.kind, !.outcome = "pending",
                             !.hold = IF @ = "approved" THEN "used" ELSE @]
     ELSE IF f.outcome \in {"none", "paused"} /\ m \in Predecessors(p, n)
     THEN [f EXCEPT !.overtaken = TRUE]
     ELSE f]]

NoteJudgement(p, n, c, v) ==
  CASE v.code = "released" -> NoteRelease(p, n, c, v)
    [] v.code = "held" /\ p.effects[n].hold \notin {"open", "fell"} ->
         [p EXCEPT !.effects[n].hold = "open", !.effects[n].left = p.holdTime]
    [] v.reason = "barrier" ->
         [p EXCEPT !.effects[n].behind = @ \cup {h \in OpenHolds(p, n) : ~CameWith(p, n, h)}]
    [] v.reason = "denied" -> Drop(p, n)
    [] OTHER -> p

NoteSubmit(p, c, v) ==
  IF Judged(v) THEN NoteJudgement(Proposal(p, c), NameOf(c), c, v)
  ELSE IF v.code = "replayed" /\ c.attempt \in DOMAIN p.attempts
  THEN [p EXCEPT !.shown = @ \cup {<<c.attempt, v.subject>>}]
  ELSE p

NoteAnswer(p, n, c) ==
  CASE c.answer = "approve" -> [p EXCEPT !.effects[n].hold = "approved",
                                         !.effects[n].left = p.holdTime,
                                         !.effects[n].agreed = c.call]
    [] c.answer = "reject"  -> Drop(p, n)
    [] c.answer = "reuse"   -> [p EXCEPT !.effects[n].hold = "reused"]

\* A pause hands the approval back.
NoteOutcome(p, n, c) ==
  [p EXCEPT !.effects[n].outcome = c.outcome,
            !.effects[n].hold = IF @ = "used" /\ c.outcome = "paused" THEN "approved" ELSE @]

NoteEntry(p, c) ==
  IF c.parent = None \/ c.run \in DOMAIN p.above THEN Meet(p, c.run)
  ELSE [p EXCEPT !.above = (c.run :> ({c.run} \cup Above(p, c.parent))) @@ Meet(p, c.parent).above]

NoteBegin(p, c) ==
  LET outers  == IF c.outer = None THEN {}
                 ELSE IF c.outer \in DOMAIN p.attempts THEN p.attempts[c.outer].inside
                 ELSE {c.outer}
      attempt == [client |-> c.client, inside |-> {c.attempt} \cup outers, end |-> "none",
                  left |-> IF c.timeout = None THEN Forever ELSE c.timeout]
  IN [p EXCEPT !.attempts = (c.attempt :> attempt) @@ p.attempts,
               !.leases = (c.client :> c.lease) @@ p.leases]

NoteAccepted(p, c) ==
  CASE c.op = "report"    -> NoteOutcome(p, NameOf(c), c)
    [] c.op = "decide"    -> NoteAnswer(p, NameOf(c), c)
    [] c.op = "withdraw"  -> Drop(p, NameOf(c))
    [] c.op = "enter"     -> NoteEntry(p, c)
    [] c.op = "cancel"    -> [Meet(p, c.run) EXCEPT !.cancelled = @ \cup {c.run}]
    [] c.op = "begin"     -> NoteBegin(p, c)
    [] c.op = "finish"    ->
         [p EXCEPT !.attempts[c.attempt].end = IF c.clean THEN "clean" ELSE "broken"]
    [] c.op = "renew"     -> [p EXCEPT !.leases = (c.client :> c.lease) @@ p.leases]
    [] c.op = "configure" -> [p EXCEPT !.holdTime = IF c.hold_time > 1 THEN c.hold_time ELSE 1]
    [] c.op = "tick"      -> p

Note(p, c, v) ==
  IF c.op = "submit" THEN NoteSubmit(Meet(p, c.run), c, v)
  ELSE IF v.code = "ok" THEN Infer(NoteAccepted(p, c))
  ELSE p

=============================================================================
