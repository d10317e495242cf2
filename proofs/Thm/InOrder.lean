import Thm.Lemmas.Order

/-!
# In order

A group is listed in the order in which its effects were `admitted`. `Thm/Holds.lean` defines this,
`Follows` and `progress` from the events alone, and `Thm/Witnesses/Holds.lean` has traces that meet
the premises. That every wait ends is a matter of liveness, and is not proved here.
-/

namespace Effectgate

open History

variable {commands : List (Nat × Command)} {before later : List Event} {event : Event}
  {a b c : Submit} {name : Name}

/-- Let `a` be admitted before `b`, with the same parent, and let `b` share its group or have stood
behind its hold. Whenever `b` is released, `a` has ended, or it has no permit out and is refused from
then on. Running, in doubt and paused are not ended.

Reads and tools declared parallel are excepted. An effect that ended in a way that allows another
permit, such as `NotPerformed`, may be tried again after `b`. -/
theorem in_order (trace : State.trace {} commands = before ++ event :: later)
    (released : event.Releases c) (named : b.name = c.name)
    (listed : [a, b].Sublist (admitted (before ++ [event]))) (follows : Follows before b a)
    (siblings : a.parent = b.parent) (bound : a.Ordered ∧ b.Ordered) :
    progress before a.name = .ended ∨
      (progress before a.name = .waiting ∧ AlwaysRefused later a.name) := by
  obtain ⟨s, meets⟩ := State.meets trace
  obtain ⟨p, stored, ended⟩ := meets.sibling_ended released listed named follows siblings bound
  have has := State.has_stored stored
  have status := meets.timely.progress has
  have refused := meets.alwaysRefused has
  rw [State.name_of_effect? stored] at status refused
  simp only [Effect.ended, Effect.finished] at ended
  cases seen : progress before a.name
  · exact .inr ⟨rfl, fun next mem => refused (by grind) next (.tail _ mem)⟩
  · grind
  · exact .inl rfl

/-- Waits for order form no cycle, even when those of all times are taken together: each is for an
effect that was admitted earlier. -/
theorem waits_form_no_cycle :
    ¬ Relation.TransGen (WaitedFor (State.trace {} commands)) name name := by
  generalize trace : State.trace {} commands = events
  have older {a b} : WaitedFor events a b → place events b < place events a := by
    rintro ⟨event, mem, waits, subject⟩
    obtain ⟨before, later, rfl⟩ := List.append_of_mem mem
    obtain ⟨s, meets⟩ := State.meets trace
    exact meets.blocker_is_older waits subject
  have chain {a b} (h : Relation.TransGen (WaitedFor events) a b) : place events b < place events a := by
    induction h with
    | single waited => exact older waited
    | tail _ waited ih => exact Nat.lt_trans (older waited) ih
  exact fun cycle => Nat.lt_irrefl _ (chain cycle)

/-- Nor does a wait at the barrier close a cycle. It is for an undecided hold
(`barrier_names_a_hold`), and an undecided hold is never told to wait for the barrier or for order.
Waits for another run's business key (`taken`) are not covered here. -/
theorem undecided_hold_waits_for_no_effect {reason}
    (trace : State.trace {} commands = before ++ event :: later)
    (undecided : Undecided before name (timeOf before event)) (waits : event.waits name reason) :
    reason = .taken := by
  obtain ⟨s, meets⟩ := State.meets trace
  obtain ⟨e, stored, held⟩ := meets.undecided.1 undecided
  exact meets.taken_of_held stored held waits

end Effectgate
