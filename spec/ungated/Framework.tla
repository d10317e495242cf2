----------------------------- MODULE Framework -----------------------------
(***************************************************************************)
(* An agent framework runs one model turn with two tool calls: a refund,   *)
(* which needs a person's approval, and a mail, which does not.  It has    *)
(* three ordinary habits:                                                  *)
(*   - the calls of a turn run side by side, each on a thread;             *)
(*   - it saves only finished turns, so a resume runs the whole turn again;*)
(*   - a cancel or a timeout returns to the caller and stops no thread.    *)
(*                                                                         *)
(* With Gated = FALSE those give the four faults.  With Gated = TRUE the   *)
(* habits stay, each thread asks Gate!Step before it starts its call, and  *)
(* the faults are gone.  The invariants are about the moment that a call   *)
(* is let through: no gate can stop one that has already begun.            *)
(***************************************************************************)
EXTENDS Gate

CONSTANTS Gated, MaxAttempts,
          Stops   \* Which of "cancel" and "timeout" can happen.

VARIABLES turn,       \* The calls, in the order that the model listed them.
          attempt,    \* The number of the latest invocation.
          invoked,    \* Whether the caller is still waiting for it.
          thread,     \* <<attempt, call>> -> "none", "queued", "running", "returned" or "gave up"
          approval,   \* "unasked", "pending", "approve" or "reject"
          cancelled, timedOut,
          started,    \* What reached the outside world, and in what circumstances.
          gate

vars == <<turn, attempt, invoked, thread, approval, cancelled, timedOut, started, gate>>

Run     == 0
Refund  == 1
Mail    == 2
Calls   == {Refund, Mail}
Threads == (1..MaxAttempts) \X Calls

Request(a, call) ==
  [Submit(Run, call, call, a) EXCEPT !.group = 0, !.ruling = IF call = Refund THEN "ask" ELSE "allow"]
Propose(s, a, call) == Step(s, [Request(a, call) EXCEPT !.take = FALSE]).state
Tell(command)       == gate' = IF Gated THEN Step(gate, command).state ELSE gate
Ask                 == approval' = IF approval = "unasked" THEN "pending" ELSE approval

Init ==
  /\ turn \in {<<Refund, Mail>>, <<Mail, Refund>>}
  /\ attempt = 0 /\ invoked = FALSE /\ thread = [t \in Threads |-> "none"]
  /\ approval = "unasked" /\ cancelled = FALSE /\ timedOut = {} /\ started = {} /\ gate = Empty

Saved == attempt > 0 /\ attempt \notin timedOut /\ \A c \in Calls : thread[<<attempt, c>>] = "returned"

\* The first invocation, a resume or a retry.  An adapter proposes the turn as one group.
Invoke ==
  /\ ~invoked /\ ~cancelled /\ ~Saved /\ attempt < MaxAttempts
  /\ attempt' = attempt + 1 /\ invoked' = TRUE
  /\ thread' = [t \in Threads |-> IF t[1] = attempt + 1 THEN "queued" ELSE thread[t]]
  /\ IF Gated THEN LET a     == attempt + 1
                       begun == Step(gate, Begin(a, 0, Forever)).state
                   IN gate' = Propose(Propose(begun, a, turn[1]), a, turn[2]) /\ Ask
     ELSE UNCHANGED <<gate, approval>>
  /\ UNCHANGED <<turn, cancelled, timedOut, started>>

Perform(t) ==
  /\ thread' = [thread EXCEPT ![t] = "running"]
  /\ started' = started \cup {[attempt |-> t[1], call |-> t[2], approval |-> approval,
                               cancelled |-> cancelled, timedOut |-> t[1] \in timedOut]}
Skip(t, how) == thread' = [thread EXCEPT ![t] = how] /\ UNCHANGED started

\* The framework's own approval pauses the one call that asks for it.
StartUngated(t) ==
  /\ IF t[2] = Mail \/ approval = "approve" THEN Perform(t) /\ UNCHANGED approval
     ELSE Skip(t, "gave up") /\ Ask
  /\ UNCHANGED gate

\* The thread looks at nothing but the verdict.
StartGated(t) ==
  LET answer == Step(gate, Request(t[1], t[2])) IN
  /\ IF answer.verdict.code = "released" THEN Perform(t)
     ELSE Skip(t, IF answer.verdict.code = "replayed" THEN "returned"
                  ELSE IF answer.verdict.reason = "order" THEN "queued"
                  ELSE "gave up")
  /\ gate' = answer.state
  /\ UNCHANGED approval

Start(t) ==
  /\ thread[t] = "queued"
  /\ IF Gated THEN StartGated(t) ELSE StartUngated(t)
  /\ UNCHANGED <<turn, attempt, invoked, cancelled, timedOut>>

Return(t) ==
  /\ thread[t] = "running"
  /\ thread' = [thread EXCEPT ![t] = "returned"]
  /\ Tell(Report(Run, t[2], 1, "done"))
  /\ UNCHANGED <<turn, attempt, invoked, approval, cancelled, timedOut, started>>

\* The invocation returns, finished or paused.
Join ==
  /\ invoked /\ \A c \in Calls : thread[<<attempt, c>>] \in {"returned", "gave up"}
  /\ invoked' = FALSE /\ Tell(Finish(attempt, TRUE))
  /\ UNCHANGED <<turn, attempt, thread, approval, cancelled, timedOut, started>>

Answer(answer) ==
  /\ approval = "pending"
  /\ approval' = answer /\ Tell(Decide(Run, Refund, 1, answer, Refund))
  /\ UNCHANGED <<turn, attempt, invoked, thread, cancelled, timedOut, started>>

CancelRun ==
  /\ "cancel" \in Stops /\ attempt > 0 /\ ~cancelled
  /\ cancelled' = TRUE /\ invoked' = FALSE /\ Tell(Cancel(Run))
  /\ UNCHANGED <<turn, attempt, thread, approval, timedOut, started>>

TimeOut ==
  /\ "timeout" \in Stops /\ invoked
  /\ timedOut' = timedOut \cup {attempt} /\ invoked' = FALSE /\ Tell(Finish(attempt, FALSE))
  /\ UNCHANGED <<turn, attempt, thread, approval, cancelled, started>>

Next ==
  \/ Invoke \/ Join \/ CancelRun \/ TimeOut
  \/ \E t \in Threads : Start(t) \/ Return(t)
  \/ \E answer \in {"approve", "reject"} : Answer(answer)

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
NoSiblingLeak        == \A s \in started : s.approval \notin {"pending", "reject"}
NoDoubleRun          == \A s \in started : \A t \in started : s.call = t.call => s = t
NoCancellationOrphan == \A s \in started : ~s.cancelled
NoTimeoutZombie      == \A s \in started : ~s.timedOut

\* A gate that refused everything would satisfy all four.  This one's counterexample shows a turn
\* that finishes on a resume.
NeverFinishesOnResume == ~(Saved /\ \A s \in started : s.attempt > 1)
=============================================================================
