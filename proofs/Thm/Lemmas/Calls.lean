import Thm.Lemmas.Barrier

/-! Which calls fit a key, and which one its permit carries. -/

namespace Effectgate

open History

variable {before later : List Event} {event : Event} {s : State} {a c : Submit}

theorem State.mismatch_iff :
    (s.apply (.submit c)).2 = { code := .refused, reason := .mismatch } ↔ s.mismatch c := by
  simp only [apply, submit, mismatch_know]
  cases s.mismatch c
  · have : ∀ found fence, recall found false fence ≠ .mismatch := fun found fence => by
      cases found <;> cases fence <;> decide
    simp only [judgeSubmit, scheduleSubmit]
    (repeat' split) <;> simp_all [Effect.verdict, Effect.permit, Effect.hold]
  · simp [recall]

/-- A verdict that is read off a stored effect's record goes only to a submit that fits it. -/
theorem State.fits_of_recorded {name e} (stored : s.effect? name = some e)
    (subject : (s.apply (.submit c)).2.subject = some name)
    (code : (s.apply (.submit c)).2.code ∈ [.replayed, .running, .inDoubt]) : e.fits c := by
  have fits : s.mismatch c = false := Bool.eq_false_iff.2 fun h => by simp [mismatch_iff.2 h] at code
  obtain rfl : (s.subject c).name = name := by
    revert subject code
    simp only [apply, submit, judgeSubmit, scheduleSubmit, subject_know]
    (repeat' split) <;> simp +contextual [Effect.verdict, Effect.permit, Effect.hold]
  have : ∀ x, s.rival c = some x → s.effect? x.name = some x := by
    simp only [rival]
    grind [Option.filter_eq_some_iff, Option.bind_eq_some_iff, → name_of_effect?]
  have own := own_of_effect? (s := s) (c := c) (e := e)
  simp only [mismatch, State.subject] at fits stored
  cases found : s.rival c <;> grind [name_own]

namespace Meets

theorem own (h : Meets before event later s) (mem : a ∈ admitted before) (named : a.name = c.name) :
    (s.own c).proposed = a.call ∧ (s.own c).business = a.business := by
  obtain ⟨e, stored, terms⟩ := h.timely.effect_of mem
  rw [State.own_of_effect? (named ▸ stored)]
  exact ⟨congrArg Terms.call terms, congrArg Terms.business terms⟩

theorem call_of_never_held (h : Meets before event later s) (released : event.Releases c)
    (never : ¬ before.any (·.gets c.name .held)) :
    c.ruling = .allow ∧ event.verdict.call = some c.call ∧
      ∀ a ∈ admitted before, a.name = c.name → a.call = c.call := by
  obtain ⟨clear, call⟩ := h.clear released
  have holds := mt (h.timely.everHeld (s.has_own c)).2 (State.name_own ▸ never)
  have unedited := (h.timely.edits (s.has_own c)).resolve_right (holds ·.1)
  have := ((s.has_own c).wellFormed h.reaches.wellFormed).answered
  have := clear.proceeds.call
  exact ⟨(clear.unapproved (by grind [State.approved])).1, by grind,
    fun a mem named => by grind [h.own mem named]⟩

theorem call_of_held (h : Meets before event later s) (released : event.Releases c)
    (held : before.any (·.gets c.name .held)) :
    ∃ call expiry, Approved before c.name call expiry ∧ event.verdict.call = some call ∧
      (c.ruling = .ask → timeOf before event < expiry) := by
  obtain ⟨clear, call⟩ := h.clear released
  have holds := (h.timely.everHeld (s.has_own c)).1 (State.name_own ▸ held)
  obtain ⟨approved, answered⟩ := h.timely.approvals (s.has_own c)
  have answer : (s.own c).answer = some .approve := by grind [clear.unheld, clear.proceeds.status]
  refine ⟨_, _, State.name_own (s := s) ▸ (approved _ _).2 ⟨answer, rfl, rfl⟩, call, ?_⟩
  grind [clear.unapproved, State.approved, h.reaches.now]

end Meets

end Effectgate
