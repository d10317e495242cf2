import Thm.Lemmas.Store

/-! What happens to an effect with no command addressed to it. -/

namespace Effectgate

/-- All that a sweep can do to one effect. -/
inductive Drift (e : Effect) : Effect → Prop
  | stay : Drift e e
  | lapse : e.status = .running →
    Drift e { e with status := if e.kind = .read then .repeatable else .doubt, outcome := .lapsed }
  | refuse (reason : Reason) : e.status = .ready ∨ e.status = .held →
    Drift e { e with status := .refused, reason }

theorem Drift.name {e e' : Effect} (h : Drift e e') : e'.name = e.name := by cases h <;> rfl

theorem Drift.serial {e e' : Effect} (h : Drift e e') : e'.serial = e.serial := by cases h <;> rfl

theorem Drift.trans {a b c : Effect} (ab : Drift a b) (bc : Drift b c) : Drift a c := by
  cases ab with
  | stay => exact bc
  | lapse h => cases bc <;> first | exact .lapse h | grind
  | refuse reason h => cases bc <;> first | exact .refuse reason h | grind

/-- Every effect drifts, and no key changes its owner. -/
def Drifts (s t : State) : Prop :=
  t.owners = s.owners ∧ ∃ f, t.effects = s.effects.map f ∧ ∀ e, Drift e (f e)

theorem Drifts.trans {s t u : State} (st : Drifts s t) (tu : Drifts t u) : Drifts s u := by
  obtain ⟨_, f, _, hf⟩ := st
  obtain ⟨_, g, _, hg⟩ := tu
  exact ⟨by simp [*], g ∘ f, by simp [*], fun e => (hf e).trans (hg _)⟩

theorem Drifts.effect? {s t : State} (h : Drifts s t) (name : Name) :
    (s.effect? name = none ∧ t.effect? name = none) ∨
      ∃ e e', s.effect? name = some e ∧ t.effect? name = some e' ∧ Drift e e' := by
  obtain ⟨_, f, effects, drift⟩ := h
  rw [State.effect?_congr (t := t) (s := s.mapEffects f) effects,
    State.effect?_mapEffects fun e => (drift e).name]
  cases s.effect? name <;> simp [drift]

namespace State

theorem drifts_closeEffects (s : State) : Drifts s s.closeEffects := by
  refine ⟨rfl, _, rfl, fun e => ?_⟩
  repeat' split
  · exact .lapse (by grind)
  · exact .refuse _ (by grind [Effect.waiting])
  · exact .refuse _ (by grind [Effect.waiting])
  · exact .stay

theorem drifts_refuseFollowers (s : State) : Drifts s s.refuseFollowers := by
  refine ⟨rfl, _, rfl, fun e => ?_⟩
  split
  · exact .refuse _ (by grind)
  · exact .stay

theorem drifts_sweep (s : State) : Drifts s s.sweep :=
  (drifts_closeEffects s.fenceAttempts).trans (drifts_refuseFollowers _)

theorem drifts_advance (s : State) (time : Nat) : Drifts s (s.advance time) :=
  drifts_sweep { s with now := max s.now time }

end State

end Effectgate
