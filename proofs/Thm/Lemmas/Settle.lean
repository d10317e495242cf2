import Spec.Step

/-! What an accepted outcome says about the effect before and after it. -/

namespace Effectgate

variable {s : State} {e : Effect} {permit : Nat} {outcome : Outcome} {status : Status}

/-- An outcome is accepted only for the latest permit, while that is still open. -/
theorem open_of_settle (h : settle (s.phase e permit) outcome e.kind = some status) :
    permit = e.permits ∧ (e.status = .running ∨ e.status = .doubt ∨
      (e.status = .repeatable ∧ (e.business → s.owners.lookup e.name.key = some e.name.run))) := by
  have : s.phase e permit ≠ .over := by intro over; simp [over, settle] at h
  grind [State.phase]

/-- The status that an outcome leads to if it is accepted, which the phase has no say in. -/
@[grind] def Outcome.leadsTo (kind : Kind) : Outcome → Status
  | .done => if kind = .read then .repeatable else .done
  | .failed => if kind = .once then .failed else .repeatable
  | .happened => .done
  | .paused => .ready
  | .interrupted | .lapsed => if kind = .read then .repeatable else .doubt
  | .notPerformed | .didNotHappen | .pending => .repeatable

theorem status_of_settle {phase kind} (h : settle phase outcome kind = some status) :
    status = outcome.leadsTo kind := by
  cases phase <;> cases outcome <;> simp_all [settle, Outcome.leadsTo]

theorem range_of_settle {phase kind} (h : settle phase outcome kind = some status) :
    status ≠ .running ∧ status ≠ .held ∧ status ≠ .refused := by
  cases outcome <;> grind [status_of_settle h]

theorem not_pending_of_settle {phase kind} (h : settle phase outcome kind = some status) :
    outcome ≠ .pending := by
  cases phase <;> cases outcome <;> simp_all [settle]

end Effectgate
