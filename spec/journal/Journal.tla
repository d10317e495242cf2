------------------------------ MODULE Journal ------------------------------
(***************************************************************************)
(* Several writers, each with a gate in memory, share one log.  A write is:*)
(* lock, catch up, decide, append, sync, reply (engine/engine.py and       *)
(* journal/ledger.py).  At any step a writer may get an error or be killed,*)
(* or the power may fail, and a reply may be lost.                         *)
(*                                                                         *)
(* Every caller wants the same effect.  It submits, and if it gets the     *)
(* permit, performs the effect and reports.  A caller that hears nothing   *)
(* sends the same command again, or gives up its submit and has the permit *)
(* handed back (client/session.py).  No time passes.                       *)
(*                                                                         *)
(* Assumed of the store: the lock excludes, a commit is all or nothing,    *)
(* and a sync makes the whole log durable.  Left out: the unique row ids   *)
(* and the hash chain, which are a second defence against some Flaws.      *)
(***************************************************************************)
EXTENDS Gate, FiniteSets

CONSTANTS Writers,           \* 1..n
          Callers,           \* 1..m, dealt out to the writers in turn.
          MaxFaults,
          Flaw               \* "none", or the step that a broken variant gets wrong.

VARIABLES log,         \* The records that a reader sees.
          synced,      \* How many of them are sure to be on disk.
          torn,        \* Records of a commit that was cut off before its sync.
          lock,
          writer,      \* w -> [at, gate, applied, batch, rows]
          wants,       \* caller -> "submit", "report", "hand back" or "nothing"
          heard,       \* caller -> the last record whose verdict it got, or <<>>
          performed,   \* How often the effect reached the outside world.
          faults,
          mapped       \* Only for the refinement: see Map.

store   == <<log, synced, torn>>
callers == <<wants, heard, performed>>
vars    == <<log, synced, torn, lock, writer, wants, heard, performed, faults, mapped>>

WriterOf(c) == ((c - 1) % Cardinality(Writers)) + 1

\* Each writer has begun an attempt of its own number.
RECURSIVE Begun(_)
Begun(w) == IF w = 0 THEN Empty ELSE Step(Begun(w - 1), Begin(w, w, Forever)).state
Origin   == Begun(Cardinality(Writers))

SubmitOf(c) == [Submit(0, 0, 0, WriterOf(c)) EXCEPT !.ticket = c]
AllCommands ==
  {SubmitOf(c) : c \in Callers} \cup
  {Report(0, 0, p, outcome) : p \in 1..Cardinality(Callers), outcome \in {"done", "paused"}}

\* What a caller's request writes, given the gate in memory: one command or none.
Written(c, s) ==
  IF wants[c] = "submit" THEN <<SubmitOf(c)>>
  ELSE IF wants[c] = "report" THEN <<Report(0, 0, heard[c][1].verdict.number, "done")>>
  ELSE IF s.effects # <<>> /\ s.effects[1].status = "running" /\ s.effects[1].ticket = c
       THEN <<Report(0, 0, s.effects[1].permits, "paused")>>
  ELSE <<>>

Blank(at) == [at |-> at, gate |-> Origin, applied |-> 0, batch |-> <<>>, rows |-> <<>>]
Idle(me)  == [me EXCEPT !.at = "idle", !.batch = <<>>, !.rows = <<>>]
Connected(w) == writer[w].at \notin {"dead", "reset"}

Init ==
  /\ log = <<>> /\ synced = 0 /\ torn = <<>> /\ lock = None
  /\ writer = [w \in Writers |-> Blank("idle")]
  /\ wants = [c \in Callers |-> "submit"] /\ heard = [c \in Callers |-> <<>>]
  /\ performed = 0 /\ faults = 0 /\ mapped = 0

-----------------------------------------------------------------------------
(* One write. *)

Become(w, me) == writer' = [writer EXCEPT ![w] = me]
Unlock(w)     == lock' = IF lock = w THEN None ELSE lock

\* Group commit: any of the writer's waiting callers, in any order.
Batches(w) ==
  LET waiting == {c \in Callers : WriterOf(c) = w /\ wants[c] # "nothing"} IN
  UNION {{b \in [1..n -> waiting] : Cardinality(Elements(b)) = n} : n \in 1..Cardinality(waiting)}

Lock(w) ==
  /\ writer[w].at = "idle"
  /\ IF Flaw = "no lock" THEN UNCHANGED lock ELSE lock = None /\ lock' = w
  /\ \E batch \in Batches(w) : Become(w, [writer[w] EXCEPT !.at = "locked", !.batch = batch])
  /\ UNCHANGED <<store, callers>>

\* Replay uses the commands alone.
RECURSIVE Replayed(_)
Replayed(me) ==
  IF me.applied >= Len(log) THEN me
  ELSE Replayed([me EXCEPT !.gate = Step(me.gate, log[me.applied + 1].command).state,
                           !.applied = me.applied + 1])

CatchUp(w) ==
  /\ writer[w].at = "locked"
  /\ LET me == IF Flaw = "no catch-up" THEN writer[w] ELSE Replayed(writer[w])
     IN Become(w, [me EXCEPT !.at = "current"])
  /\ UNCHANGED <<store, lock, callers>>

\* A record's `caller` and `gate` are not stored.  They are there for Reply and the properties.
RECURSIVE Decided(_, _)
Decided(me, i) ==
  IF i > Len(me.batch) THEN me ELSE
  LET commands == Written(me.batch[i], me.gate) IN
  IF commands = <<>> THEN Decided(me, i + 1) ELSE
  LET result == Step(me.gate, commands[1])
      record == [number |-> me.applied + 1, command |-> commands[1], verdict |-> result.verdict,
                 caller |-> me.batch[i], gate |-> result.state]
  IN Decided([me EXCEPT !.gate = result.state, !.applied = me.applied + 1,
                        !.rows = Append(me.rows, record)], i + 1)

\* The gate in memory is now ahead of the log.
DecideBatch(w) ==
  /\ writer[w].at = "current"
  /\ Become(w, [Decided(writer[w], 1) EXCEPT !.at = "decided"])
  /\ UNCHANGED <<store, lock, callers>>

\* The rows go to the file, over those of any torn commit.  Readers do not see them yet.
WriteRows(w) ==
  /\ writer[w].at = "decided"
  /\ Become(w, [writer[w] EXCEPT !.at = "written"])
  /\ torn' = IF writer[w].rows = <<>> THEN torn ELSE <<>>
  /\ UNCHANGED <<log, synced, lock, callers>>

Commit(w) ==
  /\ writer[w].at = "written"
  /\ Become(w, [writer[w] EXCEPT !.at = "committed"]) /\ Unlock(w)
  /\ log' = log \o writer[w].rows
  /\ synced' = IF writer[w].rows = <<>> THEN synced ELSE Len(log) + Len(writer[w].rows)
  /\ UNCHANGED <<torn, callers>>

\* The callers in `told` get their replies.  The rest of `served` do not learn what happened.
Hear(rows, served, told) ==
  LET Own(c)    == SelectSeq(rows, LAMBDA r : r.caller = c)
      permitted == {c \in told : wants[c] = "submit" /\ Own(c)[1].verdict.code \in {"released", "resent"}}
  IN /\ heard' = [c \in Callers |-> IF c \in told THEN Own(c) ELSE heard[c]]
     /\ performed' = performed + Cardinality(permitted)
     /\ \E quitters \in SUBSET {c \in served \ told : wants[c] = "submit"} :
          wants' = [c \in Callers |-> IF c \in permitted THEN "report"
                                      ELSE IF c \in told THEN "nothing"
                                      ELSE IF c \in quitters THEN "hand back"
                                      ELSE wants[c]]

Served(w) == Elements(writer[w].batch)

Reply(w, told) ==
  /\ writer[w].at = "committed"
  /\ Hear(writer[w].rows, Served(w), told) /\ Become(w, Idle(writer[w]))
  /\ UNCHANGED <<store, lock>>

ReplyEarly(w) ==
  /\ Flaw = "reply before commit" /\ writer[w].at = "written" /\ Served(w) # {}
  /\ Hear(writer[w].rows, Served(w), Served(w)) /\ Become(w, [writer[w] EXCEPT !.batch = <<>>])
  /\ UNCHANGED <<store, lock>>

\* A query, such as `pending`, catches up without the lock and answers from memory.
Look(w) ==
  /\ writer[w].at = "idle" /\ writer[w].applied < Len(log)
  /\ Become(w, Replayed(writer[w]))
  /\ UNCHANGED <<store, lock, callers>>

-----------------------------------------------------------------------------
(* Faults and recovery. *)

LoseReplies(w) == \E told \in SUBSET Served(w) : told # Served(w) /\ Reply(w, told)

Tear(ws) ==
  LET writing == {w \in ws : writer[w].at = "written" /\ writer[w].rows # <<>>}
  IN torn' = IF writing = {} THEN torn ELSE writer[Min(writing)].rows

\* Whether the commit took effect, the whole batch fails.
Abort(w, me) ==
  /\ Become(w, me) /\ Unlock(w) /\ Tear({w}) /\ Hear(<<>>, Served(w), {})
  /\ UNCHANGED <<log, synced>>

WriteError(w) ==
  /\ Served(w) # {}
  /\ Abort(w, IF Flaw = "no rebuild" THEN Idle(writer[w]) ELSE Blank("reset"))

Kill(w) == writer[w].at # "dead" /\ Abort(w, Blank("dead"))

PowerCut ==
  /\ writer' = [w \in Writers |-> Blank("dead")] /\ lock' = None
  /\ Hear(<<>>, UNION {Served(w) : w \in Writers}, {})
  /\ \/ log' = log /\ Tear(Writers)
     \/ log' = SubSeq(log, 1, synced) /\ torn' = <<>>
  /\ UNCHANGED synced

\* The first to connect recovers the file, and may find a torn commit whole.
Connect(w) ==
  /\ ~Connected(w)
  /\ Become(w, Blank("idle"))
  /\ IF \E other \in Writers : Connected(other) THEN UNCHANGED <<log, torn>>
     ELSE log' \in {log, log \o torn} /\ torn' = <<>>
  /\ synced' = IF writer[w].at = "dead" \/ Flaw # "no sync on reconnect" THEN Len(log') ELSE synced
  /\ UNCHANGED <<lock, callers>>

Work(w) ==
  \/ Lock(w) \/ CatchUp(w) \/ DecideBatch(w) \/ WriteRows(w) \/ Commit(w) \/ Reply(w, Served(w))
  \/ Look(w) \/ Connect(w) \/ ReplyEarly(w)

Fault == PowerCut \/ \E w \in Writers : LoseReplies(w) \/ WriteError(w) \/ Kill(w)

\* One sync can make several records durable, and the atomic gate takes them one at a time.  These
\* steps walk over them.  They change nothing else, and every step of the protocol stays possible.
Map ==
  /\ mapped' = mapped + 1
  /\ UNCHANGED <<store, lock, writer, callers, faults>>

\* With this as the only way to stand still, a check for deadlock means something.
AllAnswered == (\A c \in Callers : wants[c] = "nothing") /\ UNCHANGED vars

Next ==
  \/ mapped < synced /\ Map
  \/ /\ mapped = synced /\ UNCHANGED mapped
     /\ \/ (\E w \in Writers : Work(w)) /\ UNCHANGED faults
        \/ faults < MaxFaults /\ Fault /\ faults' = faults + 1
  \/ AllAnswered

Spec == Init /\ [][Next]_vars

-----------------------------------------------------------------------------
(* Properties. *)

GateAfter(n)   == IF n = 0 THEN Origin ELSE log[n].gate
DurableGate    == GateAfter(mapped)
DurableHistory == [i \in 1..mapped |-> [command |-> log[i].command, verdict |-> log[i].verdict]]

Atomic == INSTANCE AtomicGate
  WITH First <- Origin, Commands <- AllCommands, gate <- DurableGate, history <- DurableHistory

\* The refinement, in two halves because tla-checker takes no whole spec as a property.
StartsAsGate == mapped = 0 => Atomic!AtomicInit
RefinesGate  == [][Atomic!AtomicNext]_<<DurableGate, DurableHistory>>

\* Promise 9.  Each verdict that a caller has is that of its own record, on disk.
DurableBeforeVisible ==
  \A c \in Callers : \A r \in Elements(heard[c]) : r.number <= synced /\ log[r.number] = r

\* Its second half.  Between writes, a writer's memory is what a part of the log gives.
MemoryMatchesLog ==
  \A w \in Writers : writer[w].at = "idle" =>
    writer[w].applied <= Len(log) /\ writer[w].gate = GateAfter(writer[w].applied)

\* More than promise 9 says: a query, too, shows only what is on disk.
QueriesAreDurable == \A w \in Writers : writer[w].at = "idle" => writer[w].applied <= synced

PerformedAtMostOnce == performed <= 1

(* Witnesses: the counterexample to each is the good case. *)

\* A caller whose writer failed or whose reply was lost gets its first permit on the resend.
NeverResent == \A c \in Callers : \A r \in Elements(heard[c]) : r.verdict.code # "resent"

NeverSharesCommit == \A w \in Writers : writer[w].at = "committed" => Len(writer[w].rows) < 2
=============================================================================
