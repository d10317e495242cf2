---------------------------- MODULE GatePromises ----------------------------
(***************************************************************************)
(* The gate among callers who send any of Commands at any moment, and      *)
(* promises 1 to 8 as invariants.  A promise mentions only `event`, the    *)
(* latest command with its verdict, and `past`, what an observer knew when *)
(* it was sent.  None mentions `gate`.                                     *)
(*                                                                         *)
(* Each command takes two steps: Ask shows the event, and Observe files it *)
(* away.  So the states with an event are the labelled edges between the   *)
(* states without one, which is what verification/graphs.py reads.         *)
(***************************************************************************)
EXTENDS GateObserver

CONSTANTS Setup,        \* A sequence of commands, sent first.
          Commands,
          MaxPermits    \* A command that would give an effect more permits is not sent.

VARIABLES gate, past, event, todo

Quiet == event = <<>>

Init == gate = Empty /\ past = NothingSeen /\ event = <<>> /\ todo = Setup

Ask(command) ==
  LET result == Step(gate, command) IN
    /\ (result.verdict.code = "released" => result.verdict.number <= MaxPermits)
    /\ gate' = result.state
    /\ past' = Elapse(past, command.after)
    /\ event' = <<command, result.verdict>>

Observe == past' = Note(past, event[1], event[2]) /\ event' = <<>> /\ UNCHANGED <<gate, todo>>

Next ==
  \/ Quiet /\ todo # <<>> /\ Ask(Head(todo)) /\ todo' = Tail(todo)
  \/ Quiet /\ todo = <<>> /\ (\E command \in Commands : Ask(command)) /\ UNCHANGED todo
  \/ ~Quiet /\ Observe

-----------------------------------------------------------------------------

Command   == event[1]
Verdict   == event[2]
Name      == NameOf(Command)
Submitted == ~Quiet /\ Command.op = "submit"
Released  == ~Quiet /\ Verdict.code = "released"
Permitted == ~Quiet /\ Verdict.code \in {"released", "resent"}

Known == Proposal(past, Command)   \* The past, with the effect in hand even if it is new.
This  == Known.effects[Name]

\* The known effects that are the one in hand: by name, or by business key in any run.
Selves ==
  {m \in DOMAIN past.effects :
     m = Name \/ (m[2] = Command.key /\ Command.business /\ past.effects[m].business)}

(* 1. Nothing but a read is released while a hold in its run tree is open, and no effect is *)
(* released while its own hold is.                                                         *)
HoldUntilDecided ==
  Released => \A h \in OpenHolds(past, Name) : Command.kind = "read" /\ h # Name

(* 2. A hold that fell (rejected, expired, withdrawn, denied or cancelled) never runs.  Nor *)
(* does an effect that came with it, unless a person approved that effect.                  *)
RejectCancels ==
  Released => \A h \in DOMAIN past.effects :
                past.effects[h].hold = "fell" =>
                  (h # Name /\ (CameWith(Known, Name, h) => HasApproval(This)))

(* 3. Another permit needs one of the listed excuses.  A resent permit is the one that this *)
(* very command was given.  A key with a recorded result gets that result.                  *)
Excused(f) ==
  \/ f.outcome \in {"none", "not_performed", "paused", "did_not_happen"}
  \/ f.outcome = "failed" /\ f.kind = "idempotent"
  \/ f.kind = "read"

AtMostOnce ==
  Submitted =>
    /\ (Released => (Verdict.number = This.permit + 1 /\ \A m \in Selves : Excused(past.effects[m])))
    /\ (Verdict.code = "resent" =>
          <<This.permit, This.attempt, This.ticket, This.outcome>>
            = <<Verdict.number, Command.attempt, Command.ticket, "pending">>)
    /\ ((Name \in DOMAIN past.effects /\ Recorded(past.effects[Name])) =>
          (Verdict.code = "replayed" \/ Verdict.reason = "mismatch"))

(* 4. A cancelled run, or an attempt that is over, gets no permit, hold or place in a queue. *)
Fence ==
  (Submitted /\ (CalledOff(past, Command.run) \/ ~Going(past, Command.attempt))) =>
    Verdict.code \in {"refused", "replayed", "running", "in_doubt"}

(* 5. A permit answers a submit, and carries the agreed call.  The policy allows it, or asks *)
(* and a person approved.  Any other call under the key is refused, as is a denied edit.     *)
ApprovedIsWhatRuns ==
  /\ (Permitted => (Command.op = "submit" /\ Verdict.call = This.agreed))
  /\ (Released => (Command.ruling = "allow" \/ (Command.ruling = "ask" /\ HasApproval(This))))
  /\ ((Submitted /\ Name \in DOMAIN past.effects
         /\ Command.call \notin {past.effects[Name].proposed, past.effects[Name].agreed}) =>
        Verdict.reason = "mismatch")
  /\ ((~Quiet /\ Command.op = "decide" /\ Command.answer = "approve" /\ Command.edit_denied) =>
        Verdict.code # "ok")

(* 6. An effect is not released while a predecessor may be running.  If it passes one that *)
(* has yet to run, then that one never runs.                                               *)
InOrder ==
  Released => /\ ~This.overtaken
              /\ \A m \in Predecessors(Known, Name) :
                   past.effects[m].outcome # "pending" /\ ~InDoubt(past.effects[m])

(* 7. From an interruption or a lapse until a result or a person's answer, and at no other *)
(* time, the gate says "in doubt".  A run that was refused the key hears that refusal.     *)
DoubtIsExplicit ==
  Submitted =>
    /\ (Verdict.code = "in_doubt" => InDoubt(past.effects[Verdict.subject]))
    /\ \A m \in Selves :
         InDoubt(past.effects[m]) =>
           \/ Verdict.code = "in_doubt"
           \/ Verdict.code = "refused" /\ (Verdict.reason = "mismatch" \/ m # Name)

(* 8. Only a person lets a `once` call repeat one whose fate its caller cannot know. *)
Twins ==
  {m \in DOMAIN past.effects :
     /\ m # Name /\ SameTree(past, m, Name)
     /\ Command.kind = "once" /\ past.effects[m].kind = "once"
     /\ Verdict.call \in {past.effects[m].proposed, past.effects[m].agreed}}

Unknowable(m) ==
  LET f == past.effects[m] IN
    \/ InDoubt(f)
    \/ /\ (f.outcome = "pending" \/ Recorded(f))
       /\ f.attempt # Command.attempt
       /\ past.attempts[f.attempt].end # "clean"
       /\ <<Command.attempt, m>> \notin Known.shown

NoBlindTwin == (Released /\ (\E m \in Twins : Unknowable(m))) => HasApproval(This)

=============================================================================
