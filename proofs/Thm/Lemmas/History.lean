import Thm.Lemmas.Move
import Thm.Lemmas.Sweep

/-!
Two ways to reason about every trace. `trace_induction` follows whole steps and forgets nothing.
`Evolves` keeps only what happens to effects and owners, and has an induction principle of its own.
-/

namespace Effectgate

namespace State

def after (s : State) : List (Nat × Command) → State
  | [] => s
  | (time, command) :: rest => (s.step time command).1.after rest

theorem trace_induction {motive : List Event → State → Prop} {s : State} (start : motive [] s)
    (step : ∀ past t time command, motive past t →
      motive (past ++ [⟨time, command, (t.step time command).2⟩]) (t.step time command).1)
    (commands) : motive (s.trace commands) (s.after commands) := by
  suffices ∀ past t, motive past t → motive (past ++ t.trace commands) (t.after commands) from
    this [] s start
  induction commands with
  | nil => simp [trace, after]
  | cons timed rest ih =>
    intro past t holds
    simpa [trace, after] using ih _ _ (step past t timed.1 timed.2 holds)

end State

/-- The effects and owners of `s` can become those of the last state, with these events seen. -/
inductive Evolves (s : State) : List Event → State → Prop
  | start : Evolves s [] s
  | drift {past t u} : Evolves s past t → Drifts t u → Evolves s past u
  | apply {past t u} {event : Event} : Evolves s past t → Applies t event.command event.verdict u →
    Evolves s (past ++ [event]) u

theorem State.evolves (s : State) (commands) : Evolves s (s.trace commands) (s.after commands) :=
  trace_induction .start (commands := commands) fun _ t time command past =>
    ((past.drift (t.drifts_advance time)).apply (applies _ command)).drift (drifts_sweep _)

/-- Any event of a history was applied in some state between what came before and after it. -/
theorem Evolves.split {s u : State} {events before later : List Event} {event : Event}
    (h : Evolves s events u) (parts : events = before ++ event :: later) :
    ∃ t t', Evolves s before t ∧ Applies t event.command event.verdict t' ∧ Evolves t' later u := by
  induction h generalizing later with
  | start => simp at parts
  | drift _ drifts ih =>
    obtain ⟨t, t', first, applies, rest⟩ := ih parts
    exact ⟨t, t', first, applies, rest.drift drifts⟩
  | apply past last ih =>
    rcases List.eq_nil_or_concat later with rfl | ⟨middle, final, rfl⟩
    · obtain ⟨rfl, ⟨⟩⟩ := List.append_inj' parts rfl
      exact ⟨_, _, past, last, .start⟩
    · rw [List.concat_eq_append, ← List.cons_append, ← List.append_assoc] at parts
      obtain ⟨shorter, ⟨⟩⟩ := List.append_inj' parts rfl
      obtain ⟨t, t', first, applies, rest⟩ := ih shorter
      exact ⟨t, t', first, applies, by simpa using rest.apply last⟩

variable {s t : State} {e e' : Effect} {event : Event} {command : Command} {verdict : Verdict}

theorem Move.name (h : Move s e command verdict e') : e'.name = e.name := by cases h <;> rfl

theorem Move.serial (h : Move s e command verdict e') : e'.serial = e.serial := by cases h <;> rfl

theorem Move.business (h : Move s e command verdict e') : e'.business = e.business := by
  cases h <;> rfl

/-- One event as the effect `name` sees it: it is passed over, or it moves. -/
theorem Applies.effect? (h : Applies s event.command event.verdict t) (name : Name) :
    (t.effect? name = s.effect? name ∧ event.isReleaseOf name = false ∧
      event.isOutcomeOf name = false) ∨
    ∃ e e', e.name = name ∧ (s.effect? name = some e ∨ e.New s) ∧ t.effect? name = some e' ∧
      Move s e event.command event.verdict e' := by
  obtain ⟨time, command, verdict⟩ := event
  cases h with
  | idle idle effects =>
    refine .inl ⟨State.effect?_congr effects, ?_, ?_⟩
    · grind [Event.isReleaseOf, idle.unreleased]
    · have := idle.unaccepted
      grind [Event.isOutcomeOf]
  | @move e e' move stored effects =>
    rw [State.effect?_congr effects, State.effect?_put, move.name]
    by_cases named : name = e.name
    · exact .inr ⟨e, e', named.symm, by grind, by simp [named], move⟩
    · refine .inl ⟨by simp [named], ?_⟩
      dsimp only at move
      cases move <;> simp [Event.isReleaseOf, Event.isOutcomeOf] <;> grind [State.Proceeds]

/-- To follow one stored effect through a history, follow it through each thing that can happen. -/
theorem Evolves.follow {motive : List Event → Effect → Prop} {events : List Event} {name : Name}
    (h : Evolves s events t) (stored : s.effect? name = some e) (start : motive [] e)
    (drift : ∀ past e e', motive past e → Drift e e' → motive past e')
    (skip : ∀ past e event, motive past e → event.isReleaseOf name = false →
      event.isOutcomeOf name = false → motive (past ++ [event]) e)
    (move : ∀ past e e' s time command verdict, motive past e → e.name = name →
      Move s e command verdict e' → motive (past ++ [⟨time, command, verdict⟩]) e') :
    ∃ e', t.effect? name = some e' ∧ motive events e' := by
  induction h with
  | start => exact ⟨e, stored, start⟩
  | drift _ drifts ih =>
    obtain ⟨e, stored, holds⟩ := ih
    obtain _ | ⟨_, e', same, stored', drifted⟩ := drifts.effect? name
    · grind
    · exact ⟨e', stored', drift _ e _ holds (by grind)⟩
  | apply _ applies ih =>
    obtain ⟨e, stored, holds⟩ := ih
    obtain ⟨same, unreleased, unreported⟩ | ⟨old, e', named, source, stored', moved⟩ :=
      applies.effect? name
    · exact ⟨e, same ▸ stored, skip _ _ _ holds unreleased unreported⟩
    · obtain rfl : old = e := by grind [Effect.New]
      exact ⟨e', stored', move _ _ _ _ _ _ _ holds named moved⟩

end Effectgate
