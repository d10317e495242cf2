import Thm.Lemmas.Barrier

/-!
# Hold until decided

A hold is `Undecided` from the verdict that first shows it until it is answered, withdrawn or denied,
its run is cancelled, or its time is up. `Thm/Holds.lean` defines this from the events alone,
`Thm/Runs.lean` defines `SameTree`, and `Thm/Witnesses/Holds.lean` has traces that meet the premises.
-/

namespace Effectgate

open History

variable {commands : List (Nat × Command)} {before later : List Event} {event : Event} {c : Submit}
  {name hold : Name}

/-- While a hold is undecided, the only new permits in its run tree are for reads, and none is for
the held effect itself. A permit from before the hold stays valid and may be `resent`. -/
theorem hold_until_decided (trace : State.trace {} commands = before ++ event :: later)
    (undecided : Undecided before hold (timeOf before event))
    (tree : SameTree before hold.run c.name.run) (released : event.Releases c) :
    c.kind = .read ∧ c.name ≠ hold := by
  obtain ⟨s, meets⟩ := State.meets trace
  have clear := (meets.clear released).1
  obtain ⟨_, mem, -⟩ := meets.mem_barrier.2 ⟨undecided, tree⟩
  obtain ⟨e, stored, held⟩ := meets.undecided.1 undecided
  exact ⟨clear.barrier (List.ne_nil_of_mem mem),
    fun same => clear.unheld (State.own_of_effect? (same ▸ stored) ▸ held)⟩

/-- The barrier stops nothing without cause: its verdict names an undecided hold in the same tree.
The effect has then `StoodBehind` every such hold, which `reject_cancels` and `in_order` act on. -/
theorem barrier_names_a_hold (trace : State.trace {} commands = before ++ event :: later)
    (stopped : event.waits name .barrier) :
    ∃ hold, event.verdict.subject = some hold ∧ Undecided before hold (timeOf before event) ∧
      SameTree before hold.run name.run := by
  obtain ⟨s, meets⟩ := State.meets trace
  obtain ⟨first, _, _, holds, subject, -⟩ := meets.stopped stopped
  exact ⟨first.name, subject, meets.mem_barrier.1 ⟨first, by simp [holds], rfl⟩⟩

end Effectgate
