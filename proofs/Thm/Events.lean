import Spec.Step

/-! The words in which the promises are stated. Each speaks only of commands and verdicts. -/

namespace Effectgate

/-- The submit `c` was given a new permit, whose number is `event.verdict.number`. -/
abbrev Event.Releases (event : Event) (c : Submit) : Prop :=
  event.command = .submit c ∧ event.verdict.code = .released

/-- The gate accepted `outcome` as what became of this permit of the effect `name`. -/
abbrev Event.Accepts (event : Event) (name : Name) (permit : Nat) (outcome : Outcome) : Prop :=
  event.command = .report name permit outcome ∧ event.verdict.code = .ok

/-- The event gives a new permit for the effect `name`. -/
def Event.isReleaseOf (event : Event) (name : Name) : Bool :=
  match event.command with
  | .submit c => c.name = name && event.verdict.code = .released
  | _ => false

/-- The event accepts an outcome for some permit of the effect `name`. -/
def Event.isOutcomeOf (event : Event) (name : Name) : Bool :=
  match event.command with
  | .report reported _ _ => reported = name && event.verdict.code = .ok
  | _ => false

/-- Two submits name one effect, or one business key from any two runs. -/
abbrev Submit.SameKey (a b : Submit) : Prop :=
  a.name = b.name ∨ (a.business ∧ b.business ∧ a.name.key = b.name.key)

end Effectgate
