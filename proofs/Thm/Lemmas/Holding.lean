import Thm.Lemmas.Timely

/-! What the gate stores about an effect's holds and approvals is what an observer works out. -/

namespace Effectgate

open History

variable {past before later : List Event} {event : Event} {now : Nat} {s : State} {e : Effect}
  {name : Name} {c : Submit}

namespace History

variable {starts : List Event → Event → Prop} {stops : Event → Bool}

@[simp] theorem since_nil : ¬ Since [] starts stops := by simp [Since]

theorem since_concat : Since (past ++ [event]) starts stops ↔
    starts past event ∨ (Since past starts stops ∧ stops event = false) := by
  constructor
  · rintro ⟨before, first, since, parts, started, quiet⟩
    rcases List.eq_nil_or_concat since with rfl | ⟨middle, last, rfl⟩
    · obtain ⟨rfl, ⟨⟩⟩ := List.append_inj' parts rfl
      exact .inl started
    · rw [List.concat_eq_append, ← List.cons_append, ← List.append_assoc] at parts
      obtain ⟨shorter, ⟨⟩⟩ := List.append_inj' parts rfl
      exact .inr ⟨⟨before, first, middle, shorter, started, by grind⟩, by grind⟩
  · rintro (started | ⟨⟨before, first, since, rfl, started, quiet⟩, _⟩)
    · exact ⟨past, event, [], rfl, started, by simp⟩
    · exact ⟨before, first, since ++ [event], by simp, started, by grind⟩

theorem shown_concat {number} : Shown (past ++ [event]) name number ↔
    Shown past name number ∨ (event.gets name .held ∧ event.verdict.number = number) := by
  simp only [Shown, List.mem_append, List.mem_singleton]
  grind

theorem unanswered_concat {expiry} : Unanswered (past ++ [event]) name expiry ↔
    (event.gets name .held ∧ ¬ Shown past name event.verdict.number ∧
      expiry = timeOf past event + holdTime past) ∨
    (Unanswered past name expiry ∧ event.closes name = false) := since_concat

theorem approved_concat {call expiry} : Approved (past ++ [event]) name call expiry ↔
    (event.isApprovalOf name call ∧ expiry = timeOf past event + holdTime past) ∨
    (Approved past name call expiry ∧ event.gets name .held = false) := since_concat

end History

@[simp] theorem State.now_judging : (s.judging c).now = s.now := now_know

@[simp] theorem State.holdTime_judging : (s.judging c).holdTime = s.holdTime := holdTime_know

@[simp] theorem Event.isWithdrawalOf_eq : event.isWithdrawalOf name =
    (event.gets name .ok && event.command matches .withdraw _) := by
  obtain ⟨_, command, _⟩ := event
  cases command <;> simp [isWithdrawalOf, gets, Command.effect]

/-- Unfolds the observer's words at a known command and verdict. -/
macro "observe" : tactic =>
  `(tactic| simp [shown_concat, unanswered_concat, approved_concat, Event.gets, Event.closes,
      Event.isAnswerOf, Event.isApprovalOf, Event.isDenialOf, Command.effect, Effect.fallen,
      -clock_concat, timeOf])

theorem judge_cases (ruling held approved doomed twin) :
    let judged := judge ruling held approved doomed twin
    (judged ≠ .deny → judged ≠ .keepHolding → held = false) ∧
    (judged = .proceed → ruling ≠ .deny ∧ (approved = false → ruling = .allow ∧ doomed = false)) := by
  cases ruling <;> cases held <;> cases approved <;> cases doomed <;> cases twin <;> decide

/-- What a move of `e` needs of its status, and what status an outcome can give it. -/
theorem Move.status {command verdict e'} (h : Move s e command verdict e') :
    verdict.code ≠ .unchanged →
      (e.status ≠ .done ∧ e.status ≠ .failed ∧ e.status ≠ .refused) ∧
      (command.isSubmit → verdict.reason ≠ .denied → e.status ≠ .held) ∧
      ((∃ name permit outcome, command = .report name permit outcome) →
        e.status ≠ .ready ∧ e.status ≠ .held ∧ e'.status ≠ .held ∧ e'.status ≠ .refused) := by
  have unheld {c} (proceeds : s.Proceeds c e) :
      (s.judging c).judged c ≠ .deny → (s.judging c).judged c ≠ .keepHolding → e.status ≠ .held :=
    fun a b => by simpa [proceeds.own] using (judge_cases ..).1 a b
  cases h with
  | accept settled => grind [open_of_settle settled, range_of_settle settled, Command.isSubmit]
  | refuse _ proceeds | hold _ proceeds | stop proceeds | wait _ _ proceeds | release proceeds =>
    have := unheld proceeds
    grind [proceeds.status]
  | _ => grind [Command.isSubmit]

/-- Splits a `Move` into its cases, with what `Move.status` says of each. -/
macro "moves " move:ident : tactic =>
  `(tactic| (have status := Move.status $move
             cases $move:ident <;> simp [Command.isSubmit] at status <;>
               (try have named := State.Proceeds.name ‹_›)))

theorem Timely.holds (h : Timely past now s) (has : s.Has e) :
    (∀ number, Shown past e.name number ↔ 0 < number ∧ number ≤ e.holds) ∧
    (e.status = .held → Unanswered past e.name e.expires) ∧
    ∀ expiry, Unanswered past e.name expiry → expiry = e.expires ∧
      (e.status = .held ∨ (e.fallen ∧ (expiry ≤ now ∨ s.isCancelled e.name.run))) := by
  suffices _ ∧ (e.status = .held → 0 < e.holds) from this.1
  apply h.induct has (motive := fun past now cancelled e =>
    ((∀ number, Shown past e.name number ↔ 0 < number ∧ number ≤ e.holds) ∧
    (e.status = .held → Unanswered past e.name e.expires) ∧
    ∀ expiry, Unanswered past e.name expiry → expiry = e.expires ∧
      (e.status = .held ∨ (e.fallen ∧ (expiry ≤ now ∨ cancelled)))) ∧
    (e.status = .held → 0 < e.holds))
  · intro _ e fresh
    simp [Shown, Unanswered, fresh.status, fresh.holds]
    omega
  · grind
  · intro _ _ _ _ _ _ wears
    cases wears <;> grind [Effect.fallen]
  · intro _ _ _ _ _ _ _ _
    simp only [shown_concat, unanswered_concat]
    grind [Event.gets, Event.closes, Event.isAnswerOf, Event.isDenialOf, Event.isWithdrawalOf_eq]
  · intro _ _ _ _ _ _ _ _ _ _ _ _ _ _ move
    moves move <;> observe <;> grind [Effect.fallen]

/-- The gate has an effect `held` exactly when an observer finds its hold undecided. -/
theorem Meets.undecided (h : Meets before event later s) :
    Undecided before name (timeOf before event) ↔ ∃ e, s.effect? name = some e ∧ e.status = .held := by
  simp only [Undecided, ← h.reaches.isCancelled]
  constructor
  · rintro ⟨expiry, unanswered, _⟩
    obtain ⟨e, rfl, has⟩ := s.has_some name
    have held : e.status = .held := by grind [(h.timely.holds has).2.2 _ unanswered]
    exact ⟨e, has.stored (by simp [held]), held⟩
  · rintro ⟨e, stored, held⟩
    obtain rfl := State.name_of_effect? stored
    have := h.live stored (.inr held)
    have := (h.reaches.wellFormed.effects _ _ stored).unanswered held
    exact ⟨_, (h.timely.holds (.inl stored)).2.1 held, by grind⟩

theorem Timely.everHeld (h : Timely past now s) (has : s.Has e) :
    past.any (·.gets e.name .held) ↔ 0 < e.holds := by
  have shown := (h.holds has).1
  rw [List.any_eq_true]
  constructor
  · rintro ⟨event, mem, held⟩
    grind [(shown _).1 ⟨event, mem, held, rfl⟩]
  · intro positive
    obtain ⟨event, mem, held, -⟩ := (shown 1).2 (by omega)
    exact ⟨event, mem, held⟩

theorem Timely.approvals (h : Timely past now s) (has : s.Has e) :
    (∀ call expiry, Approved past e.name call expiry ↔
      e.answer = some .approve ∧ call = e.call ∧ expiry = e.expires) ∧
    (0 < e.holds → e.answer = some .approve ∨ e.status = .held ∨ e.status = .refused ∨
      e.status = .done ∨ e.status = .failed) := by
  apply h.induct has (motive := fun past _ _ e =>
    (∀ call expiry, Approved past e.name call expiry ↔
      e.answer = some .approve ∧ call = e.call ∧ expiry = e.expires) ∧
    (0 < e.holds → e.answer = some .approve ∨ e.status = .held ∨ e.status = .refused ∨
      e.status = .done ∨ e.status = .failed))
  · intro _ e fresh
    simp [Approved, fresh.answer, fresh.holds]
  · grind
  · intro _ _ _ _ _ _ wears
    cases wears <;> grind
  · intro _ _ _ _ _ _ wf _
    simp only [approved_concat]
    grind [Event.gets, Event.isApprovalOf, wf.unanswered]
  · intro _ _ _ _ _ _ _ _ _ _ wf _ _ _ move
    have := wf.unanswered
    moves move <;> observe <;> grind

theorem Timely.edits (h : Timely past now s) (has : s.Has e) :
    e.call = e.proposed ∨ 0 < e.holds ∧ past.any (·.isApprovalOf e.name e.call) := by
  apply h.induct has (motive := fun past _ _ e =>
    e.call = e.proposed ∨ 0 < e.holds ∧ past.any (·.isApprovalOf e.name e.call))
  · exact fun _ _ fresh => .inl fresh.call
  · exact fun _ _ _ _ _ _ holds _ _ => holds
  · intro _ _ _ _ _ holds wears
    cases wears <;> exact holds
  · exact fun _ _ _ _ _ holds _ _ => holds.imp_right fun h => by simp only [List.any_append, h]; simp
  · intro _ _ _ _ _ _ _ _ _ holds wf _ _ _ move
    cases move with
    | approve held =>
      refine .inr ⟨(wf.unanswered held).1, List.any_eq_true.2 ⟨_, List.mem_concat_self, ?_⟩⟩
      observe
    | _ => exact holds.imp_right fun h => by simp only [List.any_append, h]; simp

end Effectgate
