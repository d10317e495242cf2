import Thm.Lemmas.Timely

/-! The gate's list of effects is the observer's list of admitting submits. -/

namespace Effectgate

open History

/-- What admission fixes for good. -/
structure Terms where
  name : Name
  call : Nat
  business : Bool
  group : Option Nat
  parent : Option Nat
  ordered : Bool

def Effect.terms (e : Effect) : Terms := ⟨e.name, e.proposed, e.business, e.group, e.parent, e.ordered⟩

def Submit.terms (c : Submit) : Terms :=
  ⟨c.name, c.call, c.business, c.group, c.parent, c.kind ≠ .read && !c.parallel⟩

variable {past before later : List Event} {event : Event} {now i : Nat} {s t : State}
  {e e' : Effect} {name : Name} {a c : Submit} {command : Command} {verdict : Verdict}

theorem Move.terms (h : Move s e command verdict e') : e'.terms = e.terms := by cases h <;> rfl

theorem Drift.terms (h : Drift e e') : e'.terms = e.terms := by cases h <;> rfl

theorem Drifts.terms (h : Drifts s t) : t.effects.map (·.terms) = s.effects.map (·.terms) := by
  obtain ⟨_, f, effects, drift⟩ := h
  simp [effects, fun e => (drift e).terms]

theorem History.admitted_concat : admitted (past ++ [event]) =
    match event.command with
    | .submit c =>
      if event.verdict.admits ∧ ∀ a ∈ admitted past, a.name ≠ c.name then admitted past ++ [c]
      else admitted past
    | _ => admitted past := by
  rw [admitted, List.foldl_append]; rfl

theorem History.admitted_prefix (past later) : admitted past <+: admitted (past ++ later) := by
  induction later generalizing past with
  | nil => simp
  | cons event later ih =>
    refine .trans ?_ (by simpa using ih (past ++ [event]))
    rw [admitted_concat]
    (repeat' split) <;> simp

private theorem absent_iff {submits : List Submit}
    (h : s.effects.map (·.terms) = submits.map (·.terms)) :
    (∀ a ∈ submits, a.name ≠ name) ↔ s.effect? name = none := by
  have := congrArg (fun terms => ∀ t ∈ terms, Terms.name t ≠ name) h
  simp only [List.forall_mem_map] at this
  exact (State.effect?_eq_none.trans (iff_of_eq this)).symm

theorem Timely.terms (h : Timely past now s) :
    s.effects.map (·.terms) = (admitted past).map (·.terms) := by
  induction h with
  | start => rfl
  | advance time _ ih => exact (State.drifts_advance _ time).terms.trans ih
  | @apply past s event h verdict ih =>
    rw [(State.drifts_sweep _).terms, admitted_concat]
    simp only [absent_iff ih]
    obtain ⟨time, command, given⟩ := event
    dsimp only at *
    obtain ⟨quiet, effects⟩ | ⟨move, stored | ⟨absent, c, rfl, rfl⟩, effects⟩ := s.acts command
    · rw [effects, ih]
      rw [← verdict] at quiet
      clear verdict effects
      cases quiet <;> grind [Verdict.admits, Command.isSubmit]
    · rw [effects, h.reaches.wellFormed.map_put _ stored move.name move.terms, ih]
      have := move.effect
      split <;> grind [Command.effect]
    · have admits : given.admits := by
        rw [← verdict] at move
        generalize s.own c = e at move
        clear verdict effects
        cases move <;> grind [Verdict.admits]
      rw [State.name_own] at absent
      have : (s.own c).terms = c.terms := by rw [State.own, absent]; rfl
      simp [effects, State.put, move.name, absent, admits, ih, move.terms, this]

theorem Timely.effect_at (h : Timely past now s) (found : (admitted past)[i]? = some a) :
    ∃ e, s.effect? a.name = some e ∧ e.terms = a.terms ∧ e.serial = i := by
  have wf := h.reaches.wellFormed
  obtain ⟨e, stored, terms⟩ : ∃ e, s.effects[i]? = some e ∧ e.terms = a.terms := by
    simpa [found] using congrArg (·[i]?) h.terms
  have serial := congrArg (·[i]?) wf.serials
  have named : e.name = a.name := congrArg Terms.name terms
  exact ⟨e, named ▸ wf.effect?_of_mem (List.mem_of_getElem? stored), terms, by grind⟩

theorem Timely.effect_of (h : Timely past now s) (mem : a ∈ admitted past) :
    ∃ e, s.effect? a.name = some e ∧ e.terms = a.terms := by
  obtain ⟨_, found⟩ := List.getElem?_of_mem mem
  exact (h.effect_at found).imp fun _ h => ⟨h.1, h.2.1⟩

theorem Timely.submit_of (h : Timely past now s) (stored : s.effect? name = some e) :
    ∃ a, (admitted past)[e.serial]? = some a ∧ e.terms = a.terms := by
  obtain ⟨a, mem, terms⟩ := List.mem_map.1 (h.terms ▸ List.mem_map_of_mem (State.mem_of_effect? stored))
  obtain ⟨_, found⟩ := List.getElem?_of_mem mem
  have : a.name = e.name := congrArg Terms.name terms
  grind [h.effect_at found, State.name_of_effect? stored]

/-- As `effect_at`, counting the effect that this very event admits. -/
theorem Meets.effect_at (h : Meets before event later s) (submit : event.command = .submit c)
    (found : (admitted (before ++ [event]))[i]? = some a) :
    ∃ e, e.terms = a.terms ∧ e.serial = i ∧ (a.name = c.name → s.own c = e) ∧
      (i + 1 < (admitted (before ++ [event])).length → s.effect? a.name = some e) := by
  have length : s.effects.length = (admitted before).length := by
    simpa using congrArg List.length h.timely.terms
  by_cases old : (admitted before)[i]? = some a
  · obtain ⟨e, stored, terms, serial⟩ := h.timely.effect_at old
    exact ⟨e, terms, serial, fun named => State.own_of_effect? (named ▸ stored), fun _ => stored⟩
  · simp only [admitted_concat, submit, absent_iff h.timely.terms] at found ⊢
    obtain ⟨rfl, rfl, absent⟩ : a = c ∧ i = s.effects.length ∧ s.effect? c.name = none := by grind
    exact ⟨s.own a, by rw [State.own, absent]; rfl, by rw [State.own, absent]; rfl, fun _ => rfl,
      by grind⟩

end Effectgate
