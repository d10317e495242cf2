import Thm.Lemmas.Barrier

/-! The ways in which an effect is refused for good. -/

namespace Effectgate

open History

variable {past before later : List Event} {event : Event} {now : Nat} {s : State} {e : Effect}
  {name : Name}

theorem Timely.refusals (h : Timely past now s) (has : s.Has e) :
    (past.any (·.isAnswerOf e.name .reject) → e.fallen) ∧
    (past.any (fun event => event.isWithdrawalOf e.name || event.isDenialOf e.name) →
      e.status = .refused ∧ e.reason ≠ .group) := by
  apply h.induct has (motive := fun past _ _ e =>
    (past.any (·.isAnswerOf e.name .reject) → e.fallen) ∧
    (past.any (fun event => event.isWithdrawalOf e.name || event.isDenialOf e.name) →
      e.status = .refused ∧ e.reason ≠ .group))
  · simp
  · exact fun _ _ _ _ _ _ holds _ _ => holds
  · intro _ _ _ _ _ _ wears
    cases wears <;> grind [Effect.fallen]
  · intro _ _ _ _ _ _ _ _
    simp only [List.any_append, Bool.or_eq_true, List.any_cons, List.any_nil]
    grind [Event.gets, Event.isAnswerOf, Event.isDenialOf, Event.isWithdrawalOf_eq]
  · intro past _ _ _ e _ _ _ _ holds wf _ _ _ move
    have := wf.unanswered
    simp only [List.any_append, move.name]
    generalize past.any (·.isAnswerOf e.name .reject) = rejected at *
    generalize past.any (fun event => event.isWithdrawalOf e.name || _) = dropped at *
    moves move <;> observe <;> grind [Effect.fallen]

theorem Timely.unused (h : Timely past now s) (has : s.Has e) : ∀ expiry, Unused past e.name expiry →
    expiry = e.expires ∧ 0 < e.holds ∧ (e.status = .ready ∨ e.status = .refused) := by
  apply h.induct has (motive := fun past _ _ e => ∀ expiry, Unused past e.name expiry →
    expiry = e.expires ∧ 0 < e.holds ∧ (e.status = .ready ∨ e.status = .refused))
  · simp [Unused]
  · grind
  · intro _ _ _ _ _ _ wears
    cases wears <;> grind
  · intro _ _ _ _ _ holds _ _ expiry unused
    obtain _ | ⟨unused, _⟩ := since_concat.1 unused
    · grind [Event.gets, Event.isAnswerOf]
    · exact holds _ unused
  · intro _ _ _ _ _ _ _ _ _ holds wf _ _ _ move expiry unused
    have := wf.unanswered
    obtain new | ⟨unused, quiet⟩ := since_concat.1 (move.name ▸ unused)
    · revert new
      moves move <;> observe <;> grind
    · have := holds _ unused
      revert quiet
      moves move <;> observe <;> grind

theorem Meets.fallen (h : Meets before event later s)
    (fell : Fell before name (timeOf before event)) : ∃ e, s.effect? name = some e ∧ e.fallen := by
  obtain ⟨e, rfl, has⟩ := s.has_some name
  suffices fallen : e.fallen from ⟨e, has.stored (by grind [Effect.fallen]), fallen⟩
  obtain rejected | ⟨held, dropped⟩ | ⟨expiry, unanswered, expired⟩ := fell
  · exact (h.timely.refusals has).1 rejected
  · simp [Effect.fallen, (h.timely.refusals has).2 dropped, (h.timely.everHeld has).1 held]
  · obtain ⟨rfl, held | fallen⟩ := (h.timely.holds has).2.2 _ unanswered
    · grind [h.live (has.stored (by simp [held])) (.inr held),
        (has.wellFormed h.reaches.wellFormed).unanswered held]
    · exact fallen.1

/-- A hold that fell before one event is fallen at that event and at each later one. -/
theorem Meets.fallen_later {between rest second t} (h : Meets before event later s)
    (fell : Fell before name (timeOf before event)) (parts : event :: later = between ++ second :: rest)
    (next : Meets (before ++ between) second rest t) : ∃ e, t.effect? name = some e ∧ e.fallen := by
  obtain _ | ⟨_, between⟩ := between <;> obtain ⟨rfl, rfl⟩ := List.cons.inj parts
  · exact Meets.fallen (by simpa using next) fell
  · obtain ⟨e, stored, fallen⟩ := h.fallen fell
    have refused : e.status = .refused := by grind [Effect.fallen]
    exact ⟨e, (h.evolves next).stays_refused (h.step.stays_refused stored refused) refused, fallen⟩

theorem Meets.refused_of_fell (h : Meets before event later s)
    (fell : Fell before name (timeOf before event)) : AlwaysRefused (event :: later) name := by
  obtain ⟨e, stored, fallen⟩ := h.fallen fell
  exact State.name_of_effect? stored ▸
    h.alwaysRefused (State.has_stored stored) (by grind [Effect.fallen])

theorem Meets.approved_of_follows {c member hold : Submit} (h : Meets before event later s)
    (released : event.Releases c) (held : hold ∈ admitted before)
    (mem : member ∈ admitted (before ++ [event])) (named : member.name = c.name)
    (follows : Follows before member hold) (stored : s.effect? hold.name = some e) (fallen : e.fallen) :
    ∃ call expiry, Approved before c.name call expiry ∧ event.verdict.call = some call ∧
      timeOf before event < expiry := by
  obtain ⟨_, found⟩ := List.getElem?_of_mem mem
  obtain ⟨_, terms, -, own, -⟩ := h.effect_at released.1 found
  have follows := h.follows follows (own named) named terms stored (by grind [h.timely.effect_of held])
  have doomed : s.doomed (s.own c) :=
    List.any_eq_true.2 ⟨e, State.mem_of_effect? stored, by simp [fallen, own named, follows]⟩
  obtain ⟨clear, call⟩ := h.clear released
  obtain ⟨expiry, approved, timely⟩ := h.approved (c := c) <|
    Bool.of_not_eq_false fun no => by simp [(clear.unapproved no).2] at doomed
  exact ⟨_, expiry, approved, call, timely⟩

theorem State.decide_of_held {answer call} (stored : s.effect? name = some e) (held : e.status = .held)
    (plain : answer ≠ .reuse) : (s.apply (.decide name e.holds answer call false)).2.code = .ok := by
  cases answer <;> simp_all [apply, onEffect, decide, Effect.stage, hear, Effect.verdict]

end Effectgate
