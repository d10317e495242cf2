-------------------------------- MODULE Gate --------------------------------
(***************************************************************************)
(* The gate as a pure function.  Step(s, c) is the [state, verdict] that   *)
(* command c gives in state s, starting from Empty.  There is no constant  *)
(* and no variable here, so any protocol can instantiate the module.       *)
(*                                                                         *)
(* It gives the verdicts of proofs/Spec, with one change of form.  Lean    *)
(* keeps a clock and deadlines.  Here a command says how long `after` the  *)
(* last one it comes, and the state keeps the time that is left, so that a *)
(* finite model can let time pass for ever.                                *)
(*                                                                         *)
(* Ids, keys and calls are naturals; a call stands for a tool with its     *)
(* arguments.  An effect's name is <<run, key>>.                           *)
(***************************************************************************)
EXTENDS Integers, Sequences, TLC

None    == -1
NoName  == <<>>
Forever == 1000000   \* A span that does not run out, such as the default seven days.

Elements(seq)     == {seq[i] : i \in DOMAIN seq}
Min(set)          == CHOOSE x \in set : \A y \in set : x <= y
Left(span, after) == IF span = Forever THEN span ELSE IF span > after THEN span - after ELSE 0

Empty ==
  [holdTime  |-> Forever,
   lineage   |-> <<>>,   \* run -> <<the run, its parent, ..., its root>>
   cancelled |-> {},
   leases    |-> <<>>,   \* client -> time left
   attempts  |-> <<>>,   \* id -> [client, outers, left, life, saw]
   effects   |-> <<>>,   \* in the order of admission
   owners    |-> <<>>]   \* business key -> the run that has it

-----------------------------------------------------------------------------
(* Commands.  Vary one with EXCEPT: [Submit(0, 1, 1, 0) EXCEPT !.ruling = "ask"]. *)

Submit(run, key, call, attempt) ==
  [op |-> "submit", after |-> 0, run |-> run, key |-> key, call |-> call, attempt |-> attempt,
   ticket |-> 0,          \* The same in a resend, and otherwise new for each submit.
   kind |-> "once", ruling |-> "allow",
   take |-> TRUE,         \* FALSE only proposes: the executor comes later.
   business |-> FALSE, parallel |-> FALSE, group |-> None, parent |-> None,
   seen |-> {}]           \* Effects whose results the caller has from an earlier attempt.
Report(run, key, permit, outcome) ==
  [op |-> "report", after |-> 0, run |-> run, key |-> key, permit |-> permit, outcome |-> outcome]
Decide(run, key, hold, answer, call) ==
  [op |-> "decide", after |-> 0, run |-> run, key |-> key, hold |-> hold, answer |-> answer,
   call |-> call, edit_denied |-> FALSE]
Withdraw(run, key) == [op |-> "withdraw", after |-> 0, run |-> run, key |-> key]
Enter(run, parent) == [op |-> "enter", after |-> 0, run |-> run, parent |-> parent]
Cancel(run)        == [op |-> "cancel", after |-> 0, run |-> run]
Begin(attempt, client, lease) ==
  [op |-> "begin", after |-> 0, attempt |-> attempt, client |-> client, lease |-> lease,
   outer |-> None, timeout |-> None]
Finish(attempt, clean) == [op |-> "finish", after |-> 0, attempt |-> attempt, clean |-> clean]
Renew(client, lease)   == [op |-> "renew", after |-> 0, client |-> client, lease |-> lease]
Configure(holdTime)    == [op |-> "configure", after |-> 0, hold_time |-> holdTime]
Tick                   == [op |-> "tick", after |-> 1]

NameOf(c) == <<c.run, c.key>>

(* Verdicts. *)

About(name, code, reason) ==
  [code |-> code, reason |-> reason, number |-> 0, subject |-> name, call |-> None]
Plain(code)     == About(NoName, code, "none")
Permit(e, code) == [About(e.name, code, "none") EXCEPT !.number = e.permits, !.call = e.call]
Hold(e)         == [About(e.name, "held", e.reason) EXCEPT !.number = e.holds, !.call = e.call]
Gives(s, v)     == [state |-> s, verdict |-> v]

-----------------------------------------------------------------------------
(* Runs and attempts. *)

Know(s, run) ==
  IF run \in DOMAIN s.lineage THEN s ELSE [s EXCEPT !.lineage = (run :> <<run>>) @@ s.lineage]
Root(s, run)        == s.lineage[run][Len(s.lineage[run])]
IsCancelled(s, run) == \E r \in s.cancelled : r \in Elements(s.lineage[run])

Lives(s, id, life) == id \in DOMAIN s.attempts /\ s.attempts[id].life = life
Leased(s, id)      == s.leases[s.attempts[id].client] > 0
InTime(s, id)      == Lives(s, id, "active") /\ Leased(s, id) /\ s.attempts[id].left > 0

(* Effects. *)

NewEffect(s, c) ==
  [name |-> NameOf(c), serial |-> Len(s.effects) + 1,
   proposed |-> c.call,
   call |-> c.call,       \* What a permit carries: `proposed`, or an approver's edit.
   business |-> c.business, group |-> c.group, parent |-> c.parent,
   ordered |-> (c.kind # "read" /\ ~c.parallel),
   status |-> "ready", reason |-> "none",
   behind |-> {},         \* The holds whose barrier stopped it.
   \* Its latest permit.
   permits |-> 0, kind |-> c.kind, attempt |-> None, ticket |-> None, outcome |-> "pending",
   \* Its latest hold, and the effect that it was held as a twin of.
   holds |-> 0, answer |-> "none", left |-> 0, original |-> NoName]

Waiting(e)  == e.status \in {"ready", "held"}
Finished(e) == e.status \in {"done", "failed"}
Ended(e)    == e.status \in {"done", "failed", "repeatable", "refused"}   \* Not "doubt".
Approved(e) == e.answer = "approve" /\ e.left > 0
Fallen(e)   == e.status = "refused" /\ e.holds > 0 /\ e.reason # "group"
Refuse(e, reason) == [e EXCEPT !.status = "refused", !.reason = reason]

SameGroup(e, f) == e.group # None /\ e.group = f.group /\ e.name[1] = f.name[1]
Follows(e, f)   == SameGroup(e, f) \/ f.name \in e.behind
Fits(e, c)      == c.call \in {e.proposed, e.call} /\ c.business = e.business

\* Searches give a set of serials, so that Min is the oldest.
Named(s, name)     == {i \in DOMAIN s.effects : s.effects[i].name = name}
Oldest(s, serials) == s.effects[Min(serials)]
HasResult(s, name) == \E i \in Named(s, name) : Finished(s.effects[i])

Put(s, e) ==
  IF e.serial > Len(s.effects) THEN [s EXCEPT !.effects = Append(s.effects, e)]
  ELSE [s EXCEPT !.effects[e.serial] = e]

\* As Put, and the run gets the business key unless the effect stays ended.
Keep(s, e) ==
  IF e.business /\ e.status # "repeatable"
  THEN [Put(s, e) EXCEPT !.owners = (e.name[2] :> e.name[1]) @@ s.owners]
  ELSE Put(s, e)

\* Another run's effect under the same business key.  A refusal leaves the key to the others.
Rivals(s, e, c) ==
  IF c.business /\ e.status # "refused" /\ c.key \in DOMAIN s.owners /\ s.owners[c.key] # c.run
  THEN {i \in Named(s, <<s.owners[c.key], c.key>>) : s.effects[i].status # "refused"}
  ELSE {}

Barrier(s, run) ==
  {i \in DOMAIN s.effects :
     s.effects[i].status = "held" /\ Root(s, s.effects[i].name[1]) = Root(s, run)}

Doomed(s, e) == \E i \in DOMAIN s.effects : Fallen(s.effects[i]) /\ Follows(e, s.effects[i])

Binds(p, e) == Follows(e, p) /\ p.parent = e.parent /\ e.ordered /\ p.ordered /\ ~Ended(p)

\* Only older effects count, so waits form no cycle.
Blockers(s, e) == {i \in 1..(e.serial - 1) : Binds(s.effects[i], e)}

\* The attempt cannot know what came of the released effect o.
Blind(s, id, o) ==
  \/ o.status = "doubt"
  \/ /\ o.status \in {"running", "done", "failed"}
     /\ o.attempt # id
     /\ ~Lives(s, o.attempt, "clean")
     /\ o.name \notin s.attempts[id].saw

Originals(s, e, c) ==
  {i \in DOMAIN s.effects :
     LET o == s.effects[i] IN
       /\ o.permits > 0 /\ o.name # e.name /\ c.kind = "once" /\ o.kind = "once"
       /\ e.call \in {o.proposed, o.call}
       /\ Root(s, o.name[1]) = Root(s, c.run)
       /\ Blind(s, c.attempt, o)}

\* Note the results that an attempt has.
Saw(s, id, names) ==
  IF names = {} \/ id \notin DOMAIN s.attempts THEN s
  ELSE [s EXCEPT !.attempts[id].saw = @ \cup {n \in names : HasResult(s, n)}]

-----------------------------------------------------------------------------
(* Submit.  The order of checks is: argument mismatch, recorded outcome,   *)
(* fence (OnSubmit), policy (Judge), barrier, order (Schedule).            *)

Schedule(s, e, c) ==
  LET holds    == Barrier(s, c.run)
      blockers == Blockers(s, e)
  IN IF c.kind # "read" /\ holds # {} THEN
       LET joined == {s.effects[i].name : i \in {j \in holds : ~SameGroup(e, s.effects[j])}}
       IN Gives(Keep(s, [e EXCEPT !.behind = @ \cup joined]),
                About(Oldest(s, holds).name, "waiting", "barrier"))
     ELSE IF blockers # {} THEN
       Gives(Keep(s, e), About(Oldest(s, blockers).name, "waiting", "order"))
     ELSE IF ~c.take THEN Gives(Keep(s, e), About(e.name, "waiting", "admitted"))
     ELSE LET released == [e EXCEPT !.status = "running", !.permits = @ + 1, !.kind = c.kind,
                                    !.attempt = c.attempt, !.ticket = c.ticket,
                                    !.outcome = "pending"]
          IN Gives(Keep(s, released), Permit(released, "released"))

TurnDown(s, e, reason) == Gives(Put(s, Refuse(e, reason)), About(e.name, "refused", reason))

Raise(s, e, reason, original) ==
  LET held == [e EXCEPT !.status = "held", !.reason = reason, !.holds = @ + 1, !.answer = "none",
                        !.left = s.holdTime, !.original = original]
  IN Gives(Keep(s, held), Hold(held))

Judge(s, e, c) ==
  IF c.ruling = "deny" THEN TurnDown(s, e, "denied")
  ELSE IF e.status = "held" THEN Gives(s, Hold(e))
  ELSE IF Approved(e) THEN Schedule(s, e, c)
  ELSE IF Doomed(s, e) THEN TurnDown(s, e, "group")
  ELSE LET originals == Originals(s, e, c) IN
       IF originals # {} THEN Raise(s, e, "twin", Oldest(s, originals).name)
       ELSE IF c.ruling = "ask" THEN Raise(s, e, "policy", NoName)
       ELSE Schedule(s, e, c)

FenceOf(s, c) ==
  IF IsCancelled(s, c.run) THEN "cancelled"
  ELSE IF Lives(s, c.attempt, "active") THEN "none"
  ELSE "fenced"

OnSubmit(s, c) ==
  LET known   == Named(s, NameOf(c))
      own     == IF known = {} THEN NewEffect(s, c) ELSE Oldest(s, known)
      rivals  == Rivals(s, own, c)
      taken   == \E i \in rivals : s.effects[i].status # "repeatable"
      e       == IF taken THEN Oldest(s, rivals) ELSE own   \* Whose record answers.
      running == e.status = "running"
      resend  == running /\ ~taken /\ e.attempt = c.attempt /\ e.ticket = c.ticket
      fence   == FenceOf(s, c)
  IN IF ~Fits(own, c) \/ (\E i \in rivals : ~Fits(s.effects[i], c)) THEN
       Gives(s, About(NoName, "refused", "mismatch"))
     ELSE IF Finished(e) THEN Gives(Saw(s, c.attempt, {e.name}), About(e.name, "replayed", "none"))
     ELSE IF e.status = "doubt" THEN Gives(s, About(e.name, "in_doubt", "none"))
     ELSE IF e.status = "refused" THEN Gives(s, About(e.name, "refused", e.reason))
     ELSE IF running /\ ~resend /\ (taken \/ e.kind # "read") THEN
       Gives(s, About(e.name, "running", "none"))
     ELSE IF fence # "none" THEN Gives(s, About(NoName, "refused", fence))
     ELSE IF resend THEN Gives(s, Permit(e, "resent"))
     ELSE IF taken THEN Gives(s, About(e.name, "waiting", "taken"))
     ELSE Judge(Saw(s, c.attempt, c.seen), own, c)

-----------------------------------------------------------------------------
(* Outcomes and answers. *)

\* "cleared": a person said that it did not happen, and nothing was done on their word yet.
Phase(s, e, permit) ==
  IF permit # e.permits THEN "over"
  ELSE IF e.status \in {"running", "doubt"} THEN e.status
  ELSE IF /\ e.status = "repeatable" /\ e.outcome = "did_not_happen"
          /\ (e.business => s.owners[e.name[2]] = e.name[1]) THEN "cleared"
  ELSE "over"

\* The next status, or "same" when the outcome changes nothing.
Settle(phase, outcome, kind) ==
  LET out == phase \in {"running", "doubt"} IN
  CASE outcome = "done" /\ phase # "over"    -> IF kind = "read" THEN "repeatable" ELSE "done"
    [] outcome = "failed" /\ phase # "over"  -> IF kind = "once" THEN "failed" ELSE "repeatable"
    [] outcome = "not_performed" /\ out      -> "repeatable"
    [] outcome = "paused" /\ out             -> "ready"
    [] outcome \in {"interrupted", "lapsed"} /\ phase = "running"
                                             -> IF kind = "read" THEN "repeatable" ELSE "doubt"
    [] outcome = "happened" /\ phase = "doubt"       -> "done"
    [] outcome = "did_not_happen" /\ phase = "doubt" -> "repeatable"
    [] OTHER -> "same"

OnReport(s, e, c) ==
  LET status == Settle(Phase(s, e, c.permit), c.outcome, e.kind) IN
  IF status = "same" THEN Gives(s, About(e.name, "unchanged", "none"))
  ELSE Gives(Put(s, [e EXCEPT !.status = status, !.outcome = c.outcome]),
             About(e.name, "ok", "none"))

Approve(s, e, call) == [e EXCEPT !.status = "ready", !.call = call, !.left = s.holdTime]

OnDecide(s, e, c) ==
  LET Answered(f) == Gives(Put(s, [f EXCEPT !.answer = c.answer]), About(e.name, "ok", "none"))
      Conflict(reason) == Gives(s, About(e.name, "conflict", reason))
  IN IF c.hold # e.holds THEN Conflict("none")
     ELSE IF e.status # "held" THEN
       (IF e.answer = c.answer /\ (c.answer = "approve" => c.call = e.call)
        THEN Gives(s, About(e.name, "unchanged", "none")) ELSE Conflict("none"))
     ELSE IF c.answer = "approve" THEN
       (IF c.edit_denied THEN Conflict("denied") ELSE Answered(Approve(s, e, c.call)))
     ELSE IF c.answer = "reject" THEN Answered(Refuse(e, "rejected"))
     ELSE IF HasResult(s, e.original) THEN   \* "reuse": use the earlier result.
       Answered([e EXCEPT !.status = Oldest(s, Named(s, e.original)).status])
     ELSE Conflict("no_result")

OnWithdraw(s, e) ==
  IF Waiting(e) THEN Gives(Put(s, Refuse(e, "withdrawn")), About(e.name, "ok", "none"))
  ELSE Gives(s, About(e.name, "unchanged", "none"))

-----------------------------------------------------------------------------
(* The other commands. *)

\* A run's parent is fixed when the run is first heard of.
OnEnter(s, c) ==
  IF c.parent = None THEN Gives(Know(s, c.run), Plain("ok"))
  ELSE IF c.run \in DOMAIN s.lineage THEN
    LET same == Len(s.lineage[c.run]) > 1 /\ s.lineage[c.run][2] = c.parent
    IN Gives(s, Plain(IF same \/ IsCancelled(s, c.run) THEN "ok" ELSE "conflict"))
  ELSE IF c.parent = c.run THEN Gives(s, Plain("conflict"))
  ELSE LET known == Know(s, c.parent).lineage
       IN Gives([s EXCEPT !.lineage = (c.run :> (<<c.run>> \o known[c.parent])) @@ known],
                Plain("ok"))

Lease(s, c) == [s EXCEPT !.leases = (c.client :> c.lease) @@ s.leases]

OnBegin(s, c) ==
  IF c.attempt \in DOMAIN s.attempts THEN Gives(s, Plain("unchanged")) ELSE
  LET attempt ==
        [client |-> c.client,
         outers |-> IF c.outer \in DOMAIN s.attempts
                    THEN {c.outer} \cup s.attempts[c.outer].outers ELSE {},
         left   |-> IF c.timeout = None THEN Forever ELSE c.timeout,
         life   |-> IF c.outer = None \/ Lives(s, c.outer, "active") THEN "active" ELSE "broken",
         saw    |-> {}]
  IN Gives([Lease(s, c) EXCEPT !.attempts = (c.attempt :> attempt) @@ s.attempts], Plain("ok"))

OnFinish(s, c) ==
  IF Lives(s, c.attempt, "active")
  THEN Gives([s EXCEPT !.attempts[c.attempt].life = IF c.clean THEN "clean" ELSE "broken"],
             Plain("ok"))
  ELSE Gives(s, Plain("unchanged"))

OnEffect(s, c) ==
  LET known == Named(s, NameOf(c)) IN
  IF known = {} THEN Gives(s, Plain("conflict"))
  ELSE CASE c.op = "report"   -> OnReport(s, Oldest(s, known), c)
         [] c.op = "decide"   -> OnDecide(s, Oldest(s, known), c)
         [] c.op = "withdraw" -> OnWithdraw(s, Oldest(s, known))

Apply(s, c) ==
  CASE c.op = "submit" -> OnSubmit(Know(s, c.run), c)
    [] c.op \in {"report", "decide", "withdraw"} -> OnEffect(s, c)
    [] c.op = "enter"  -> OnEnter(s, c)
    [] c.op = "cancel" -> Gives([Know(s, c.run) EXCEPT !.cancelled = @ \cup {c.run}], Plain("ok"))
    [] c.op = "begin"  -> OnBegin(s, c)
    [] c.op = "finish" -> OnFinish(s, c)
    [] c.op = "renew"  -> Gives(Lease(s, c), Plain("ok"))
    [] c.op = "configure" ->
         Gives([s EXCEPT !.holdTime = IF c.hold_time > 1 THEN c.hold_time ELSE 1], Plain("ok"))
    [] c.op = "tick"   -> Gives(s, Plain("ok"))

-----------------------------------------------------------------------------
(* What follows by itself, from time and from other changes. *)

Age(s, after) ==
  [s EXCEPT
     !.leases   = [k \in DOMAIN s.leases |-> Left(s.leases[k], after)],
     !.attempts = [a \in DOMAIN s.attempts |-> [s.attempts[a] EXCEPT !.left = Left(@, after)]],
     !.effects  = [i \in DOMAIN s.effects |-> [s.effects[i] EXCEPT !.left = Left(@, after)]]]

FenceAttempts(s) ==
  [s EXCEPT !.attempts = [a \in DOMAIN s.attempts |->
     IF s.attempts[a].life = "active" /\ (\E o \in {a} \cup s.attempts[a].outers : ~InTime(s, o))
     THEN [s.attempts[a] EXCEPT !.life = "broken"] ELSE s.attempts[a]]]

Lapse(e) == [e EXCEPT !.status = Settle("running", "lapsed", e.kind), !.outcome = "lapsed"]

Close(s, e) ==
  IF e.status = "running" /\ ~Leased(s, e.attempt) THEN Lapse(e)
  ELSE IF ~Waiting(e) THEN e
  ELSE IF IsCancelled(s, e.name[1]) THEN Refuse(e, "cancelled")
  ELSE IF e.holds > 0 /\ e.left = 0 THEN Refuse(e, "expired")
  ELSE e

CloseEffects(s) == [s EXCEPT !.effects = [i \in DOMAIN s.effects |-> Close(s, s.effects[i])]]

\* Undecided holds stay: each is still its approver's to answer.
RefuseFollowers(s) ==
  [s EXCEPT !.effects = [i \in DOMAIN s.effects |->
     LET e == s.effects[i] IN
     IF e.status = "ready" /\ ~Approved(e) /\ Doomed(s, e) THEN Refuse(e, "group") ELSE e]]

Sweep(s) == RefuseFollowers(CloseEffects(FenceAttempts(s)))

\* Every state that Step gives is swept, and a second sweep changes nothing.
Step(s, c) ==
  LET now    == IF c.after = 0 THEN s ELSE Sweep(Age(s, c.after))
      result == Apply(now, c)
  IN IF result.state = now THEN result ELSE Gives(Sweep(result.state), result.verdict)

=============================================================================
