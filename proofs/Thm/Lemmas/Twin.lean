import Thm.Lemmas.Doubt

/-! When a submit finds an original that it would blindly repeat. -/

namespace Effectgate

variable {s t : State} {e o : Effect} {b : Submit} {name : Name} {past : List Event}

/-- An effect exists only if it was submitted, and only an approval changes its call. -/
theorem Evolves.provenance (h : Evolves {} past t) (stored : t.effect? name = some e) :
    (∃ event ∈ past, ∃ c, event.command = .submit c ∧ c.name = name) ∧
    ((∃ event ∈ past, ∃ hold call, event.command = .decide name hold .approve call false ∧
        event.verdict.code = .ok) ∨ (e.call = e.proposed ∧ e.answer ≠ some .approve)) := by
  induction h generalizing e with
  | start => cases stored
  | drift _ drifts ih =>
    obtain ⟨-, absent⟩ | ⟨_, _, before, same, drift⟩ := drifts.effect? name
    · cases stored.symm.trans absent
    · cases stored.symm.trans same
      have := ih before
      cases drift <;> exact this
  | @apply past s _ event _ applies ih =>
    have weaken {p : Event → Prop} : (∃ x ∈ past, p x) → ∃ x ∈ past ++ [event], p x :=
      fun ⟨x, mem, holds⟩ => ⟨x, by simp [mem], holds⟩
    obtain ⟨time, command, verdict⟩ := event
    dsimp only at applies
    cases applies with
    | idle _ effects => exact (ih (State.effect?_congr effects ▸ stored)).imp weaken (·.imp_left weaken)
    | @move old new move source effects =>
      rw [State.effect?_congr effects, State.effect?_put, move.name] at stored
      split at stored
      case isFalse => exact (ih stored).imp weaken (·.imp_left weaken)
      cases stored
      subst name
      obtain before | ⟨fresh, submit⟩ := source
      · refine ⟨weaken (ih before).1, (ih before).2.elim (.inl <| weaken ·) fun plain => ?_⟩
        cases move with
        | approve => exact .inl ⟨_, List.mem_concat_self, _, _, rfl, rfl⟩
        | _ => exact .inr (by simp [plain])
      · obtain ⟨c, rfl⟩ : ∃ c, command = .submit c := by
          cases command <;> first | exact ⟨_, rfl⟩ | cases submit
        have named := move.proceeds.name
        have call : old.call = old.proposed := by
          rw [← move.proceeds.own, State.own, ← named, fresh.absent]; rfl
        exact ⟨⟨_, List.mem_concat_self, c, rfl, named.symm⟩,
          .inr (by cases move <;> simp [call, fresh.answer])⟩

namespace State

theorem blind_judging (doubt_or : o.status = .doubt ∨
    ((o.status = .running ∨ o.finished) ∧ o.attempt ≠ b.attempt ∧
      (∀ a, s.attempt? o.attempt = some a → a.life ≠ .clean) ∧
      (∀ a, s.attempt? b.attempt = some a → o.name ∉ a.saw) ∧
      (o.name ∈ b.seen → (s.effect? o.name).any (·.finished) = false))) :
    (s.judging b).blind b.attempt o := by
  obtain doubt | ⟨out, other, unclean, unseen, untold⟩ := doubt_or
  · simp [blind, doubt]
  have view (id) := attempt?_map (s := s.know b.name.run) (t := s.judging b) (id := id) rfl
    (by intro a; split <;> rfl)
  have same (id) : (s.know b.name.run).attempt? id = s.attempt? id := by
    simp only [attempt?, frame_know.1]
  have h₁ : (s.judging b).lives o.attempt .clean = false := by
    rw [lives, view, same]
    cases found : s.attempt? o.attempt with
    | none => rfl
    | some a => simp only [Option.map_some, Option.any_some]; split <;> simpa using unclean a found
  have h₂ : ((s.judging b).attempt? b.attempt).any (o.name ∈ ·.saw) = false := by
    rw [view, same]
    cases found : s.attempt? b.attempt with
    | none => rfl
    | some a =>
      simp only [Option.map_some, Option.any_some, effect?_congr effects_know]
      split <;> simp +contextual [unseen a found, untold]
  rcases out with out | out <;> simp [blind, h₁, h₂, out, other]

/-- Past `recall`, an unapproved submit with an original is held or refused. -/
theorem twin_is_stopped (unapproved : (s.own b).answer ≠ some .approve)
    (twin : (s.original b).isSome) : (s.judgeSubmit b).2.code = .refused ∨
      ((s.judgeSubmit b).2.code = .held ∧
        ((s.own b).status ≠ .held → (s.judgeSubmit b).2.reason = .twin)) := by
  have : s.approved (s.own b) = false := by simp [approved, unapproved]
  by_cases deny : b.ruling = .deny <;> by_cases held : (s.own b).status = .held <;>
    cases doomed : s.doomed (s.own b) <;>
    simp [judgeSubmit, judge, this, twin, deny, held, doomed, Effect.verdict, Effect.hold]

end State

end Effectgate
