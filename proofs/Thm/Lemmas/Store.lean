import Spec.Step

/-! How the list of effects and the owners of business keys behave under each primitive. -/

namespace Effectgate

/-- The effect stands in the way of other runs that use its business key. -/
abbrev Effect.Claims (e : Effect) : Prop :=
  e.business ∧ e.status ≠ .repeatable ∧ e.status ≠ .refused

namespace State

variable {s t : State} {e : Effect} {name : Name} {c : Submit} {f : Effect → Effect}

theorem name_of_effect? (h : s.effect? name = some e) : e.name = name := by
  simpa using List.find?_some h

theorem mem_of_effect? (h : s.effect? name = some e) : e ∈ s.effects :=
  List.mem_of_find?_eq_some h

theorem effect?_eq_none : s.effect? name = none ↔ ∀ e ∈ s.effects, e.name ≠ name := by
  simp [effect?]

theorem effect?_congr (h : t.effects = s.effects) : t.effect? name = s.effect? name := by
  simp only [effect?, h]

theorem effect?_mapEffects (h : ∀ e, (f e).name = e.name) :
    (s.mapEffects f).effect? name = (s.effect? name).map f := by
  simp [effect?, mapEffects, List.find?_map, Function.comp_def, h]

theorem effect?_put : (s.put e).effect? name = if name = e.name then some e else s.effect? name := by
  unfold put
  split
  · rw [effect?_mapEffects (by grind)]
    cases h : s.effect? name
    · grind
    · grind [name_of_effect? h]
  · simp only [effect?, List.find?_append] at *
    grind

theorem effects_put_congr (h : t.effects = s.effects) : (t.put e).effects = (s.put e).effects := by
  unfold put
  rw [effect?_congr h]
  split <;> simp [mapEffects, h]

@[simp] theorem owners_put : (s.put e).owners = s.owners := by
  unfold put; split <;> rfl

@[simp] theorem effects_keep : (s.keep e).effects = (s.put e).effects := by
  unfold keep; split <;> rfl

theorem effect?_keep :
    (s.keep e).effect? name = if name = e.name then some e else s.effect? name := by
  rw [effect?_congr effects_keep, effect?_put]

theorem owners_keep (h : e.status ≠ .refused) :
    (s.keep e).owners = if e.Claims then (e.name.key, e.name.run) :: s.owners else s.owners := by
  unfold keep; split <;> simp_all

section
variable {run attempt : Nat} {names : List Name}

@[simp] theorem effects_know : (s.know run).effects = s.effects := by unfold know; split <;> rfl
@[simp] theorem owners_know : (s.know run).owners = s.owners := by unfold know; split <;> rfl
@[simp] theorem own_know : (s.know run).own c = s.own c := by unfold know; split <;> rfl
@[simp] theorem found_know : (s.know run).found c = s.found c := by unfold know; split <;> rfl
@[simp] theorem subject_know : (s.know run).subject c = s.subject c := by unfold know; split <;> rfl
@[simp] theorem mismatch_know : (s.know run).mismatch c = s.mismatch c := by
  unfold know; split <;> rfl

@[simp] theorem effects_witness : (s.witness attempt names).effects = s.effects := rfl
@[simp] theorem owners_witness : (s.witness attempt names).owners = s.owners := rfl
@[simp] theorem own_witness : (s.witness attempt names).own c = s.own c := rfl

end

@[simp] theorem name_own : (s.own c).name = c.name := by
  unfold own
  cases h : s.effect? c.name
  · rfl
  · exact name_of_effect? h

end State

/-- The effect as a submit admits it into `s`, before any rule has been applied. -/
structure Effect.New (e : Effect) (s : State) : Prop where
  absent : s.effect? e.name = none
  serial : e.serial = s.effects.length
  status : e.status = .ready
  permits : e.permits = 0
  holds : e.holds = 0
  answer : e.answer = none

theorem State.own_stored_or_new (s : State) (c : Submit) :
    s.effect? c.name = some (s.own c) ∨ (s.own c).New s := by
  cases h : s.effect? c.name
  · right; constructor <;> simp [own, h]
  · simp [own, h]

end Effectgate
