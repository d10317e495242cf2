import Spec.Words

/-!
Every decision of the gate, each a total function over a few finite facts.

A submit passes `recall`, `judge` and `schedule` in turn, which fixes the order of checks: argument
mismatch, recorded outcome, fence, policy, barrier, order. `settle` takes the outcome of a permit,
and `hear` a person's answer to a hold.
-/

namespace Effectgate

/-- What a submit finds under its key. -/
inductive Found
  /-- Nothing, or an effect that has no permit out and may get one. -/
  | free
  | running
  /-- Running on the permit that this same command was given. -/
  | resent
  /-- A read is running. -/
  | reading
  | finished
  | doubt
  | refused
  /-- Another run has the business key and has not been released yet. -/
  | taken
  deriving DecidableEq, Repr
finite Found := [.free, .running, .resent, .reading, .finished, .doubt, .refused, .taken]

inductive Fence | none | cancelled | ended
  deriving DecidableEq, Repr
finite Fence := [.none, .cancelled, .ended]

inductive Recall
  | proceed | mismatch | replay | await | resend | doubt | refusedBefore | cancelled | fenced | taken
  deriving DecidableEq, Repr
finite Recall :=
  [.proceed, .mismatch, .replay, .await, .resend, .doubt, .refusedBefore, .cancelled, .fenced, .taken]

def recall (found : Found) (mismatch : Bool) (fence : Fence) : Recall :=
  if mismatch then .mismatch else
  match found, fence with
  | .finished, _ => .replay
  | .running, _ => .await
  | .resent, .none => .resend
  | .doubt, _ => .doubt
  | .refused, _ => .refusedBefore
  | _, .cancelled => .cancelled
  | _, .ended => .fenced
  | .taken, .none => .taken
  | .free, .none | .reading, .none => .proceed

inductive Judge | proceed | deny | keepHolding | refuseWithGroup | holdTwin | holdForPolicy
  deriving DecidableEq, Repr
finite Judge := [.proceed, .deny, .keepHolding, .refuseWithGroup, .holdTwin, .holdForPolicy]

def judge (ruling : Ruling) (held approved doomed twin : Bool) : Judge :=
  if ruling = .deny then .deny
  else if held then .keepHolding
  else if approved then .proceed
  else if doomed then .refuseWithGroup
  else if twin then .holdTwin
  else if ruling = .ask then .holdForPolicy
  else .proceed

inductive Schedule | release | stop | queue | admit
  deriving DecidableEq, Repr
finite Schedule := [.release, .stop, .queue, .admit]

/-- `take` is false when a group is only being proposed, and its executors come later. -/
def schedule (kind : Kind) (barrier blocked take : Bool) : Schedule :=
  if barrier ∧ kind ≠ .read then .stop
  else if blocked then .queue
  else if take then .release
  else .admit

/-- Where the permit that an outcome names stands. -/
inductive Phase
  | running
  | doubt
  /-- A person said that it did not happen, and nothing has been done on their word yet. -/
  | cleared
  | over
  deriving DecidableEq, Repr
finite Phase := [.running, .doubt, .cleared, .over]

/-- The effect's next status, or `none` when the outcome changes nothing. -/
def settle (phase : Phase) (outcome : Outcome) (kind : Kind) : Option Status :=
  match phase, outcome with
  | .over, _ | _, .pending => none
  | .doubt, .happened => some .done
  | .doubt, .didNotHappen => some .repeatable
  | _, .happened | _, .didNotHappen => none
  | _, .done => some (if kind = .read then .repeatable else .done)
  | _, .failed => some (if kind = .once then .failed else .repeatable)
  | .cleared, _ => none
  | _, .notPerformed => some .repeatable
  | _, .paused => some .ready
  | .running, .interrupted | .running, .lapsed => some (if kind = .read then .repeatable else .doubt)
  | .doubt, .interrupted | .doubt, .lapsed => none

/-- Where the hold that an answer names stands. `same`: it was already answered this way. -/
inductive Stage | undecided | same | closed
  deriving DecidableEq, Repr
finite Stage := [.undecided, .same, .closed]

inductive Hear | approve | reject | reuse | unchanged | conflict | editDenied | noResult
  deriving DecidableEq, Repr
finite Hear := [.approve, .reject, .reuse, .unchanged, .conflict, .editDenied, .noResult]

def hear (stage : Stage) (answer : Answer) (editDenied resultKnown : Bool) : Hear :=
  match stage, answer with
  | .same, _ => .unchanged
  | .closed, _ => .conflict
  | .undecided, .approve => if editDenied then .editDenied else .approve
  | .undecided, .reject => .reject
  | .undecided, .reuse => if resultKnown then .reuse else .noResult

end Effectgate
