import Thm.Runs

/-! Holds, approvals and groups, as an observer works them out from the events `past`. -/

namespace Effectgate

/-- The effect that a command names. -/
def Command.effect : Command → Option Name
  | .submit c => c.name
  | .report name .. | .decide name .. | .withdraw name => name
  | _ => none

namespace Event

variable (event : Event) (name : Name)

/-- A command that names this effect got a verdict with this code. -/
def gets (code : Code) : Bool := event.command.effect = some name && event.verdict.code = code

/-- The gate accepted this answer to a hold of the effect. -/
def isAnswerOf (answer : Answer) : Bool :=
  event.gets name .ok && match event.command with
    | .decide _ _ given _ _ => given = answer
    | _ => false

/-- The gate accepted an approval of exactly `call`, which the policy did not deny. -/
def isApprovalOf (call : Nat) : Bool :=
  event.gets name .ok && match event.command with
    | .decide _ _ .approve approved denied => approved = call && !denied
    | _ => false

def isWithdrawalOf : Bool := event.command = .withdraw name && event.verdict.code = .ok

def isDenialOf : Bool := event.gets name .refused && event.verdict.reason = .denied

/-- The commands that end a hold: an answer, a withdrawal, or a submit that the policy denies. -/
def closes : Bool :=
  event.isAnswerOf name .approve || event.isAnswerOf name .reject || event.isAnswerOf name .reuse ||
    event.isWithdrawalOf name || event.isDenialOf name

/-- A submit of the effect was told to wait, for this reason. -/
def waits (reason : Reason) : Bool := event.gets name .waiting && event.verdict.reason = reason

end Event

/-- The verdict judges the call itself. Any other comes from a fence or from another call's record,
and leaves the key unused. -/
def Verdict.admits (verdict : Verdict) : Bool :=
  match verdict.code with
  | .released | .held => true
  | .waiting => verdict.reason ≠ .taken
  | .refused => verdict.reason = .denied || verdict.reason = .group
  | _ => false

abbrev Submit.SameGroup (a b : Submit) : Prop :=
  a.group.isSome ∧ a.group = b.group ∧ a.name.run = b.name.run

/-- Order binds a call that is neither a read nor declared parallel. -/
abbrev Submit.Ordered (c : Submit) : Prop := c.kind ≠ .read ∧ c.parallel = false

inductive Progress
  /-- Not released yet, paused, or held. -/
  | waiting
  /-- Running or in doubt. -/
  | out
  | ended
  deriving DecidableEq

namespace History

/-- The submit that admitted each effect, oldest first. It fixes the effect's call, group and
parent, and whether order binds it. -/
def admitted (past : List Event) : List Submit :=
  past.foldl (init := []) fun older event =>
    match event.command with
    | .submit c => if event.verdict.admits ∧ ∀ a ∈ older, a.name ≠ c.name then older ++ [c] else older
    | _ => older

/-- The latest hold time that was configured, or seven days in microseconds. -/
def holdTime (past : List Event) : Nat :=
  past.foldl (init := 7 * 24 * 60 * 60 * 1000000) fun time event =>
    match event.command with
    | .configure time => max time 1
    | _ => time

/-- The time at which the gate judges `event`. -/
abbrev timeOf (before : List Event) (event : Event) : Nat := clock (before ++ [event])

/-- Some event, taken with those before it, meets `starts`, and no event after it meets `stops`. -/
def Since (past : List Event) (starts : List Event → Event → Prop) (stops : Event → Bool) : Prop :=
  ∃ before event since, past = before ++ event :: since ∧ starts before event ∧
    ∀ next ∈ since, stops next = false

variable (past : List Event) (name : Name)

/-- The effect was answered `held`, with this hold number. -/
def Shown (number : Nat) : Prop :=
  ∃ event ∈ past, event.gets name .held ∧ event.verdict.number = number

/-- A hold was shown for the first time, to last until `expiry`, and no command has ended it. -/
def Unanswered (expiry : Nat) : Prop :=
  Since past (stops := (·.closes name)) fun before event =>
    event.gets name .held ∧ ¬ Shown before name event.verdict.number ∧
      expiry = timeOf before event + holdTime before

/-- At time `now` the effect has an unanswered hold that has not expired or been cancelled. -/
def Undecided (now : Nat) : Prop :=
  ∃ expiry, Unanswered past name expiry ∧ now < expiry ∧ ¬ Cancelled past name.run

/-- `call` was approved, to last until `expiry`, and the effect has not been held again. -/
def Approved (call expiry : Nat) : Prop :=
  Since past (stops := (·.gets name .held)) fun before event =>
    event.isApprovalOf name call ∧ expiry = timeOf before event + holdTime before

/-- The effect's hold was rejected, or has expired by `now`; or the effect was held, and was
withdrawn or denied, whether before or after an approval. -/
def Fell (now : Nat) : Prop :=
  past.any (·.isAnswerOf name .reject) ∨
    (past.any (·.gets name .held) ∧ past.any fun e => e.isWithdrawalOf name || e.isDenialOf name) ∨
    ∃ expiry, Unanswered past name expiry ∧ expiry ≤ now

/-- An approval was to last until `expiry`, and the effect has not been released or held since. -/
def Unused (expiry : Nat) : Prop :=
  Since past (stops := fun e => e.gets name .released || e.gets name .held) fun before event =>
    event.isAnswerOf name .approve ∧ expiry = timeOf before event + holdTime before

/-- How far the effect has come. Order does not bind reads, so a permit for a read counts as an end. -/
def progress : Progress :=
  past.foldl (init := .waiting) fun old event =>
    if event.command.effect ≠ some name then old else
    match event.command, event.verdict.code with
    | .submit c, .released => if c.kind = .read then .ended else .out
    | .submit _, .held | .report _ _ .paused, .ok => .waiting
    | .report _ _ .interrupted, _ | .report _ _ .lapsed, _ => old
    | .report .., .ok | .decide _ _ .reuse _ _, .ok => .ended
    | _, _ => old

/-- At some time the effect was told that order makes it wait for `blocker`. -/
abbrev WaitedFor (blocker : Name) : Prop :=
  ∃ event ∈ past, event.waits name .order ∧ event.verdict.subject = some blocker

/-- The barrier stopped the effect while `hold` was undecided in its tree. -/
def StoodBehind (hold : Name) : Prop :=
  ∃ before stop since, past = before ++ stop :: since ∧ stop.waits name .barrier ∧
    Undecided before hold (timeOf before stop) ∧ SameTree before hold.run name.run

/-- The effect that `a` admitted is in the group of the one that `b` admitted, or stood behind it. -/
abbrev Follows (a b : Submit) : Prop := a.SameGroup b ∨ StoodBehind past a.name b.name

/-- Every submit of the effect among these events is refused. -/
abbrev AlwaysRefused (events : List Event) (name : Name) : Prop :=
  ∀ event ∈ events, ∀ c, event.command = .submit c → c.name = name → event.verdict.code = .refused

end History

end Effectgate
