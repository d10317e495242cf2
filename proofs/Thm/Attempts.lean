import Thm.Runs

/-!
Attempts, leases and doubt, as an observer works them out from the events `past`. `now` is the clock
when the next command arrives, which is `clock (past ++ [next])`.
-/

namespace Effectgate

/-- The length of the lease that this event gives the client, in place of any earlier one. -/
def Event.leaseFor (event : Event) (client : Nat) : Option Nat :=
  match event.command with
  | .renew holder lease => if holder = client then some lease else none
  | .begin _ holder _ lease _ =>
    if holder = client ∧ event.verdict.code = .ok then some lease else none
  | _ => none

/-- The event hands the attempt the result of `name`, or says that the attempt has it. -/
def Event.Shows (event : Event) (attempt : Nat) (name : Name) : Prop :=
  ∃ c, event.command = .submit c ∧ c.attempt = attempt ∧
    (name ∈ c.seen ∨ (event.verdict.code = .replayed ∧ event.verdict.subject = some name))

namespace History

def leaseEndBack (client : Nat) : List Event → Nat
  | [] => 0
  | event :: earlier =>
    match event.leaseFor client with
    | some lease => clock (earlier.reverse ++ [event]) + lease
    | none => leaseEndBack client earlier

/-- When the client's latest lease runs out. -/
def leaseEnd (past : List Event) (client : Nat) : Nat := leaseEndBack client past.reverse

/-- The gate accepted the beginning of this attempt, inside the attempt `outer` if there is one. -/
def Began (past : List Event) (attempt client : Nat) (outer deadline : Option Nat) : Prop :=
  ∃ before event lease timeout, before ++ [event] <+: past ∧
    event.command = .begin attempt client outer lease timeout ∧ event.verdict.code = .ok ∧
    deadline = timeout.map (clock (before ++ [event]) + ·)

/-- `Over past now attempt`: the attempt has ended, in one of four ways. -/
inductive Over : List Event → Nat → Nat → Prop
  | finished {past now attempt client outer deadline event clean} :
    Began past attempt client outer deadline → event.command = .finish attempt clean →
    Over (past ++ [event]) now attempt
  | timedOut {past now attempt client outer deadline} :
    Began past attempt client outer (some deadline) → deadline ≤ now → Over past now attempt
  | lostLease {past now attempt client outer deadline} :
    Began past attempt client outer deadline → leaseEnd past client ≤ now → Over past now attempt
  | enclosed {past now attempt client outer deadline} :
    Began past attempt client (some outer) deadline → Over past now outer → Over past now attempt
  /-- No event revives it, not even a new lease. -/
  | stays {past now attempt event} :
    Over past (clock (past ++ [event])) attempt → Over (past ++ [event]) now attempt

/-- The submit `a` was given this permit. -/
abbrev Released (past : List Event) (a : Submit) (permit : Nat) : Prop :=
  ∃ event ∈ past, event.Releases a ∧ event.verdict.number = permit

/-- The gate accepted this outcome for the permit of `a`. -/
abbrev Accepted (past : List Event) (a : Submit) (permit : Nat) (outcome : Outcome) : Prop :=
  ∃ event ∈ past, event.Accepts a.name permit outcome

/-- `InDoubt a permit past now`: no one knows what came of the permit that `a` was given. -/
inductive InDoubt (a : Submit) (permit : Nat) : List Event → Nat → Prop
  /-- Its body was cancelled, timed out or lost its connection. -/
  | interrupted {past now event outcome} : Released past a permit →
    event.Accepts a.name permit outcome → outcome = .interrupted ∨ outcome = .lapsed →
    InDoubt a permit (past ++ [event]) now
  /-- Its executor's lease ran out before any outcome was accepted. -/
  | lapsed {past now client outer deadline} : Released past a permit →
    (∀ outcome, ¬ Accepted past a permit outcome) →
    Began past a.attempt client outer deadline → leaseEnd past client ≤ now →
    InDoubt a permit past now
  /-- Only an accepted report on this permit ends the doubt. Time and new leases do not. -/
  | stays {past now event} : InDoubt a permit past (clock (past ++ [event])) →
    (∀ outcome, ¬ event.Accepts a.name permit outcome) → InDoubt a permit (past ++ [event]) now

end History

end Effectgate
