import Thm.Lemmas.Barrier

/-! An effect's progress, and the order of admission. -/

namespace Effectgate

open History

variable {past before later : List Event} {event : Event} {now : Nat} {s : State} {e : Effect}
  {name blocker : Name} {a b c : Submit}

theorem Timely.progress (h : Timely past now s) (has : s.Has e) :
    (progress past e.name = .out ↔ e.status = .doubt ∨ (e.status = .running ∧ e.kind ≠ .read)) ∧
    (progress past e.name = .waiting → e.status = .ready ∨ e.status = .held ∨ e.status = .refused) := by
  apply h.induct has (motive := fun past _ _ e =>
    (History.progress past e.name = .out ↔
      e.status = .doubt ∨ (e.status = .running ∧ e.kind ≠ .read)) ∧
    (History.progress past e.name = .waiting →
      e.status = .ready ∨ e.status = .held ∨ e.status = .refused))
  · intro _ _ fresh
    simp [History.progress, fresh.status]
  · exact fun _ _ _ _ _ _ holds _ _ => holds
  · intro _ _ _ _ _ _ wears
    cases wears <;> grind
  · intro past _ _ e event holds _ _
    rw [History.progress, List.foldl_append, ← History.progress, List.foldl_cons, List.foldl_nil]
    generalize History.progress past e.name = old at *
    (repeat' split) <;> grind
  · intro past _ _ s e _ _ _ _ holds _ named _ _ move
    rw [History.progress, List.foldl_append, ← History.progress, List.foldl_cons, List.foldl_nil,
      move.name, if_neg (by simp [named])]
    generalize History.progress past e.name = old at *
    cases move with
    | @accept permit outcome _ settled =>
      have : s.phase e permit = .running → e.status = .running := by grind [State.phase]
      cases phase : s.phase e permit <;> cases outcome <;> simp [phase, settle] at settled <;> grind
    | @ignore _ outcome => cases outcome <;> exact holds
    | refuse _ proceeds | hold _ proceeds | release proceeds => grind [proceeds.status]
    | _ => grind

theorem indexes_of_sublist {α} {a b : α} {list : List α} (h : [a, b].Sublist list) :
    ∃ i j : Nat, i < j ∧ list[i]? = some a ∧ list[j]? = some b :=
  List.pairwise_iff_forall_sublist (R := fun a b => ∃ i j : Nat, i < j ∧ list[i]? = some a ∧
    list[j]? = some b).1 (List.pairwise_iff_getElem.2 fun i j _ _ less => ⟨i, j, less, by simp⟩) h

/-- The older sibling of a released effect has ended, in the gate's sense. -/
theorem Meets.sibling_ended (h : Meets before event later s) (released : event.Releases c)
    (listed : [a, b].Sublist (admitted (before ++ [event]))) (named : b.name = c.name)
    (follows : Follows before b a) (siblings : a.parent = b.parent) (bound : a.Ordered ∧ b.Ordered) :
    ∃ p, s.effect? a.name = some p ∧ p.ended := by
  obtain ⟨i, j, less, first, second⟩ := indexes_of_sublist listed
  obtain ⟨p, terms', serial', -, stored⟩ := h.effect_at released.1 first
  obtain ⟨e, terms, serial, own, -⟩ := h.effect_at released.1 second
  have stored := stored (by grind)
  have follows := h.follows follows (own named) named terms stored terms'
  have unblocked := List.find?_eq_none.1 (own named ▸ (h.clear released).1.unblocked) p
    (State.mem_of_effect? stored)
  simp only [Effect.terms, Submit.terms, Terms.mk.injEq] at terms terms'
  exact ⟨p, stored, by grind⟩

theorem Meets.taken_of_held {reason} (h : Meets before event later s)
    (stored : s.effect? name = some e) (held : e.status = .held) (waits : event.waits name reason) :
    reason = .taken := by
  obtain ⟨c, submit, rfl, code, rfl⟩ := Event.submit_of_waits h waits
  refine Classical.byContradiction fun other => ?_
  obtain ⟨e', move, -⟩ := h.move submit (.inr ⟨code, other⟩)
  rw [State.own_of_effect? stored] at move
  generalize event.verdict = verdict at move code
  moves move <;> grind

/-- The place of an effect in the order of admission. -/
def History.place (past : List Event) (name : Name) : Nat := (admitted past).findIdx (·.name = name)

theorem Timely.place (h : Timely past now s) (stored : s.effect? name = some e) (later) :
    place (past ++ later) name = e.serial ∧ e.serial < (admitted past).length := by
  obtain ⟨a, found, terms⟩ := h.submit_of stored
  have named : a.name = name := (congrArg Terms.name terms).symm.trans (State.name_of_effect? stored)
  obtain ⟨bound, rfl⟩ := List.getElem?_eq_some_iff.1 found
  have index : (admitted past).findIdx (·.name = name) = e.serial :=
    (List.findIdx_eq bound).2 ⟨by simpa, fun j less => by
      grind [h.effect_at (List.getElem?_eq_getElem (Nat.lt_trans less bound))]⟩
  obtain ⟨_, parts⟩ := admitted_prefix past later
  simp [History.place, ← parts, List.findIdx_append, index, bound]

theorem Meets.blocker_is_older (h : Meets before event later s) (waits : event.waits name .order)
    (subject : event.verdict.subject = some blocker) :
    place (before ++ event :: later) blocker < place (before ++ event :: later) name := by
  obtain ⟨c, p, -, -, found, named, stored⟩ := h.queued waits
  obtain rfl : p.name = blocker := by grind
  obtain ⟨_, stored, -, serial, -⟩ := (Evolves.start.drift (State.drifts_sweep _)).behind stored
  have first := h.timely.place
    (h.reaches.wellFormed.effect?_of_mem (List.mem_of_find?_eq_some found)) (event :: later)
  have second := (h.timely.apply h.verdict).place stored later
  have older := List.find?_some found
  simp only [List.append_assoc, List.singleton_append] at second
  grind

end Effectgate
