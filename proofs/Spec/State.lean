import Spec.Words

/-!
The gate's state, commands and verdicts.

Ids, keys and digests are numbers here: the model only compares them. A `call` stands for a tool
together with its arguments.
-/

namespace Effectgate

structure Name where
  run : Nat
  key : Nat
  deriving DecidableEq, Repr

structure Effect where
  name : Name
  /-- Its place in the order of admission. -/
  serial : Nat
  /-- The call as first submitted. -/
  proposed : Nat
  /-- The call that a permit carries: `proposed`, or an approver's edit. -/
  call : Nat
  business : Bool
  group : Option Nat
  parent : Option Nat
  /-- Whether order binds it: it is neither a read nor declared parallel. -/
  ordered : Bool
  status : Status := .ready
  /-- Why it is held or refused. -/
  reason : Reason := .none
  /-- The holds whose barrier stopped it. -/
  behind : List Name := []
  -- About its latest permit.
  permits : Nat := 0
  kind : Kind
  attempt : Nat := 0
  ticket : Nat := 0
  outcome : Outcome := .pending
  -- About its latest hold.
  holds : Nat := 0
  answer : Option Answer := none
  expires : Nat := 0
  /-- The effect that it was held as a twin of. -/
  original : Option Name := none
  deriving DecidableEq, Repr

inductive Life | active | clean | broken
  deriving DecidableEq, Repr

structure Attempt where
  id : Nat
  client : Nat
  /-- The attempts that enclose it. -/
  outers : List Nat
  deadline : Option Nat
  life : Life := .active
  /-- The finished effects whose results it has. -/
  saw : List Name := []
  deriving DecidableEq, Repr

structure State where
  now : Nat := 0
  /-- How long a hold, and then its approval, lasts. The default is seven days in microseconds. -/
  holdTime : Nat := 604800000000
  /-- Each run with its ancestors, nearest first. -/
  runs : List (Nat × List Nat) := []
  cancelled : List Nat := []
  /-- Each client with the end of its lease. The first entry counts. -/
  leases : List (Nat × Nat) := []
  attempts : List Attempt := []
  effects : List Effect := []
  /-- Each business key with the run that has it. The first entry counts. -/
  owners : List (Nat × Nat) := []
  deriving DecidableEq, Repr

structure Submit where
  name : Name
  call : Nat
  attempt : Nat
  /-- The same in a resend, and otherwise different for each submit of an attempt. -/
  ticket : Nat
  kind : Kind
  ruling : Ruling
  take : Bool
  business : Bool
  parallel : Bool
  group : Option Nat
  parent : Option Nat
  /-- Effects whose results the caller has from before this attempt. -/
  seen : List Name
  deriving DecidableEq, Repr

inductive Command
  | submit (c : Submit)
  | report (name : Name) (permit : Nat) (outcome : Outcome)
  | decide (name : Name) (hold : Nat) (answer : Answer) (call : Nat) (editDenied : Bool)
  | withdraw (name : Name)
  | enter (run : Nat) (parent : Option Nat)
  | cancel (run : Nat)
  | begin (attempt client : Nat) (outer : Option Nat) (lease : Nat) (timeout : Option Nat)
  | finish (attempt : Nat) (clean : Bool)
  /-- A lease of zero gives it up. -/
  | renew (client lease : Nat)
  | configure (holdTime : Nat)
  | tick
  deriving DecidableEq, Repr

structure Verdict where
  code : Code
  reason : Reason := .none
  /-- The number of the permit or the hold. -/
  number : Nat := 0
  /-- The effect that it is about: for `waiting`, the blocker. -/
  subject : Option Name := none
  /-- The call that a permit carries, or a hold shows. -/
  call : Option Nat := none
  deriving DecidableEq, Repr

end Effectgate
