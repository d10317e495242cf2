-------------------------------- MODULE Team --------------------------------
(***************************************************************************)
(* Two agents work in child runs of run 0, on one budget.  The editor's    *)
(* call needs an approval, a premise and a claim.  The tuner's is allowed, *)
(* and its body applies a change.  At any point a person may approve, and  *)
(* one upset may come: the cell is written, the claim is given up, or run  *)
(* 0 is cancelled.  The rule is stated on an observer's notes, which come  *)
(* from commands and verdicts alone.                                       *)
(***************************************************************************)
EXTENDS Composed

CONSTANT Upsets   \* Which of "write", "release" and "cancel" may come.

VARIABLES kernel, notes,
          broken   \* The parts of the rule that some release, or some change, did not meet.

Editor == 1
Tuner  == 2
Bound  == 2
File   == C!Whole("f/a")

Then(s, c) == Only({Ask(t, c).state : t \in {s}})
Opened == Then(Then(Then(Then(Then(Fresh, Enter(Editor, 0)), Enter(Tuner, 0)),
            Begin(Editor, 0, Forever)), Begin(Tuner, 0, Forever)), C!Declare(1, <<File>>, Forever))

Init ==
  /\ kernel = Opened /\ broken = {}
  /\ notes = [upset |-> "none",
              hold  |-> "none",   \* The editor's: then "undecided", "approved", and "none" once it ends.
              read  |-> None,     \* The version that the editor's call was proposed on.
              stale |-> FALSE,    \* The editor has heard a refusal for its premise.
              behind |-> FALSE,   \* The hold's barrier has stopped the tuner.
              spent |-> 0, released |-> {}, running |-> {}, changed |-> FALSE]

Version == IF notes.upset = "write" THEN 1 ELSE 0
Costing(amount, c) == L!Charged(c, {L!Charge(0, "total", amount, Bound, 0)})
Cost(c) == Only(c.charges).amount

Edit(at) ==
  C!Under(C!Claim(1, 1, 1, {File}),
          Costing(1, [Propose(Editor, 0, 0, "ask", {At("0a", at)})
                      EXCEPT !.ticket = IF notes.stale THEN 1 ELSE 0]))
Tune(amount) == Costing(amount, Propose(Tuner, 0, 1, "allow", {}))

Failing(part, holds) == IF holds THEN {} ELSE {part}

\* The first read of a key is the one that an approval rests on.
RestsOn(r) == IF notes.read = None THEN r.at ELSE notes.read

FailedBy(c) ==
  Failing("fence", notes.upset # "cancel")
  \cup Failing("policy", c.ruling = "allow" \/ notes.hold = "approved")
  \cup Failing("barrier", notes.hold # "undecided")
  \cup Failing("order", c.run = Editor \/ ~notes.behind)
  \cup Failing("premises", \A r \in c.premises : RestsOn(r) = Version)
  \cup Failing("claim", c.run = Tuner \/ notes.upset # "release")
  \cup Failing("limits", notes.spent + Cost(c) <= Bound)

HoldEnded(n) == [n EXCEPT !.hold = "none", !.read = None, !.behind = FALSE]

Noting(c, v) ==
  IF v.code = "released" THEN
    [notes EXCEPT !.spent = @ + Cost(c), !.released = @ \cup {c.run}, !.running = @ \cup {c.run}]
  ELSE IF v.code = "held" /\ notes.hold = "none" THEN
    [notes EXCEPT !.hold = "undecided", !.read = Only(c.premises).at]
  ELSE IF c.run = Tuner THEN [notes EXCEPT !.behind = (@ \/ v.reason = "barrier")]
  ELSE IF v.code = "refused" /\ v.subject # NoName THEN
    HoldEnded([notes EXCEPT !.stale = (@ \/ v.reason = "stale")])
  ELSE notes

Call(c) ==
  \E r \in {Ask(kernel, c)} :
    /\ kernel' = r.state
    /\ notes' = Noting(c, r.verdict)
    /\ broken' = IF r.verdict.code = "released" THEN broken \cup FailedBy(c) ELSE broken

Accepted(c, noted, failed) ==
  \E r \in {Ask(kernel, c)} :
    /\ r.verdict.code = "ok"
    /\ kernel' = r.state /\ notes' = noted /\ broken' = broken \cup failed

Ends(run) ==
  Accepted(Report(run, 0, 1, "done"),
           [(IF run = Editor THEN HoldEnded(notes) ELSE notes) EXCEPT !.running = @ \ {run}], {})

Upsetting(upset) ==
  CASE upset = "write"   -> Commit(1, "l4", {}, {Set("0a", 1)})
    [] upset = "release" -> C!Release(1, None)
    [] upset = "cancel"  -> Cancel(0)

Next ==
  \/ Editor \notin notes.released /\ \E at \in 0..Version : Call(Edit(at))
  \/ Tuner \notin notes.released /\ \E amount \in {1, 2} : Call(Tune(amount))
  \/ /\ notes.hold = "undecided"
     /\ Accepted(Consent(Editor, 0, 0), [notes EXCEPT !.hold = "approved"], {})
  \/ \E run \in notes.running : Ends(run)
  \/ /\ ~notes.changed
     /\ Accepted(H!Alter(1, Tuner, 0, <<H!Touch(0, "write")>>), [notes EXCEPT !.changed = TRUE],
                 Failing("permit", Tuner \in notes.running))
  \/ /\ notes.upset = "none"
     /\ \E upset \in Upsets : Accepted(Upsetting(upset), [notes EXCEPT !.upset = upset], {})

-----------------------------------------------------------------------------
(* The rule, and each part of it for the variant that has to break that part. *)

ReleasePassesEveryFamily  == broken \subseteq {"permit"}
ChangeNeedsARunningPermit == "permit" \notin broken

Unfenced     == "fence" \notin broken
Allowed      == "policy" \notin broken
Unbarred     == "barrier" \notin broken
InTurn       == "order" \notin broken
PremisesHold == "premises" \notin broken
ClaimIsLive  == "claim" \notin broken
ChargesFit   == "limits" \notin broken

(* A witness: it is violated by a good case. *)

NeverAllSucceedAfresh == ~(notes.stale /\ notes.released = {Editor, Tuner} /\ notes.changed)

(* Mistakes. *)

\* For IsCancelled: a cancel does not reach the children.
CancelledItself(s, run) == run \in s.cancelled

\* For Successor: a fresh proposal keeps the approval of the stale one.
Heir(g, old, c) == [NewEffect(g, c) EXCEPT !.answer = old.answer, !.left = old.left]

\* For Barrier: a hold stops only its own run.
OwnHolds(s, run) == {i \in DOMAIN s.effects : s.effects[i].status = "held" /\ s.effects[i].name[1] = run}

\* For Follows: a call that the barrier stopped does not join the hold's group.
Grouped(e, f) == SameGroup(e, f)

\* For BasisFails, Objection with Used, and Unmet: a call is checked only when it is first proposed.
IsNew(s, c)            == Named(s.world.gate, NameOf(c)) = {}
NeverFails(m, b)       == FALSE
ObjectionWhenNew(s, c) == IF IsNew(s, c) /\ c.run = Editor THEN C!Objection(s.claims, c.claim) ELSE "none"
Unused(s, c)           == s.claims
UnmetWhenNew(s, c)     == IF IsNew(s, c) THEN L!Unmet(Lent(s, s.books), c) ELSE {}

\* For Altered: it is enough that the effect once had a permit.
AlteredOnOldPermit(s, c) ==
  LET revived == [i \in DOMAIN s.world.gate.effects |->
                    [s.world.gate.effects[i] EXCEPT !.status = IF @ = "done" THEN "running" ELSE @]]
  IN H!OnAlter([s.ledger EXCEPT !.gate.effects = revived], c)

=============================================================================
