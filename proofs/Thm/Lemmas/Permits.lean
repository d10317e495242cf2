import Thm.Lemmas.WellFormed

/-! The life of a permit: how it is given, what keeps it out, and what ends it. -/

namespace Effectgate

variable {s t : State} {e : Effect} {a b c : Submit} {event : Event} {events : List Event}
  {name : Name} {permit : Nat} {outcome : Outcome}

theorem Event.isReleaseOf_iff : event.isReleaseOf name ↔ ∃ c, event.Releases c ∧ c.name = name := by
  unfold isReleaseOf Releases
  split <;> grind

theorem Applies.released (h : Applies s event.command event.verdict t)
    (released : event.verdict.code = .released) :
    ∃ c e, event.command = .submit c ∧ s.Proceeds c e ∧
      event.verdict = { code := .released, number := e.permits + 1, subject := c.name,
                        call := e.call } ∧
      t.effect? c.name = some { e with
        status := .running, permits := e.permits + 1, kind := c.kind, attempt := c.attempt,
        ticket := c.ticket, outcome := .pending } := by
  obtain ⟨time, command, verdict⟩ := event
  dsimp only at *
  cases h with
  | idle idle => exact absurd released idle.unreleased
  | move move _ effects =>
    cases move with
    | release proceeds =>
      refine ⟨_, _, rfl, proceeds, by simp [proceeds.name], ?_⟩
      simp [State.effect?_congr effects, State.effect?_put, proceeds.name]
    | _ => cases released

theorem Applies.accepted (h : Applies s event.command event.verdict t)
    (accepts : event.Accepts name permit outcome) :
    ∃ e status, s.effect? name = some e ∧ settle (s.phase e permit) outcome e.kind = some status ∧
      t.effect? name = some { e with status, outcome } := by
  obtain ⟨time, command, verdict⟩ := event
  obtain ⟨rfl, ok⟩ := accepts
  dsimp only at *
  cases h with
  | idle idle => exact absurd ok (idle.unaccepted _ _ _ rfl)
  | move move source effects =>
    cases move with
    | accept settled =>
      refine ⟨_, _, by simpa [Command.isSubmit] using source, settled, ?_⟩
      simp [State.effect?_congr effects, State.effect?_put]
    | ignore => cases ok

/-- It may have been performed, so its key gets no permit. -/
abbrev Effect.Spent (e : Effect) : Prop :=
  (e.status = .running ∧ e.kind ≠ .read) ∨ e.status = .doubt ∨ e.status = .done ∨ e.status = .failed

theorem Applies.not_released_of_spent (h : Applies s event.command event.verdict t)
    (wf : s.WellFormed) (stored : s.effect? a.name = some e) (business : e.business = a.business)
    (spent : e.Spent) (same : a.SameKey b) : ¬ event.Releases b := by
  intro releases
  obtain ⟨c, own, command, proceeds, -⟩ := h.released releases.2
  obtain rfl : c = b := by grind
  have named : a.name = c.name := same.elim id fun ⟨_, business', key⟩ =>
    proceeds.sole_claimant wf business' stored (by grind) key
  have : own = e := by simp [← proceeds.own, State.own, ← named, stored]
  grind [proceeds.status]

/-- After a release of a non-read, the effect stays spent until an outcome frees the permit. -/
theorem Evolves.spent_or_freed (h : Evolves s events t) (stored : s.effect? name = some e)
    (running : e.status = .running) (writes : e.kind ≠ .read) :
    ∃ e', t.effect? name = some e' ∧ e'.business = e.business ∧
      ((e'.Spent ∧ e'.permits = e.permits ∧ e'.kind = e.kind) ∨
        ∃ report ∈ events, ∃ outcome, report.Accepts name e.permits outcome ∧
          (outcome = .notPerformed ∨ outcome = .paused ∨ outcome = .didNotHappen ∨
            (outcome = .failed ∧ e.kind = .idempotent))) := by
  apply h.follow stored (motive := fun past e' => e'.business = e.business ∧
    ((e'.Spent ∧ e'.permits = e.permits ∧ e'.kind = e.kind) ∨ ∃ report ∈ past, _))
  · grind
  · rintro past x x' ⟨business, spent | freed⟩ drift
    · exact ⟨by cases drift <;> exact business, .inl (by cases drift <;> grind)⟩
    · exact ⟨by cases drift <;> exact business, .inr freed⟩
  · rintro past x event ⟨business, holds⟩ - -
    exact ⟨business, holds.imp_right fun ⟨report, mem, frees⟩ => ⟨report, by simp [mem], frees⟩⟩
  · rintro past x x' u time command verdict ⟨business, spent | ⟨report, mem, frees⟩⟩ named move
    · refine ⟨move.business.trans business, ?_⟩
      cases move with
      | @accept permit outcome status settled =>
        have := open_of_settle settled
        have := status_of_settle settled
        have := not_pending_of_settle settled
        refine Classical.or_iff_not_imp_left.2 fun unspent =>
          ⟨_, List.mem_concat_self, outcome, by grind, ?_⟩
        cases outcome <;> cases kind : e.kind <;> grind
      | _ => left; grind [State.Proceeds]
    · exact ⟨move.business.trans business, .inr ⟨report, by simp [mem], frees⟩⟩

/-- A result, once recorded, is never taken back. -/
theorem Evolves.finished (h : Evolves s events t) (stored : s.effect? name = some e)
    (finished : e.status = .done ∨ e.status = .failed) : t.effect? name = some e := by
  suffices ∃ e', t.effect? name = some e' ∧ e' = e by simpa
  refine h.follow (motive := fun _ e' => e' = e) stored rfl ?_ (by grind) ?_
  · rintro _ _ _ rfl drift
    cases drift <;> grind
  · rintro _ _ _ _ _ _ _ rfl - move
    cases move with
    | accept settled => grind [open_of_settle settled]
    | _ => grind [State.Proceeds]

/-- An effect's kind changes only together with the number of its permit. -/
theorem Evolves.kind_of_permit (h : Evolves s events t) (stored : s.effect? name = some e) :
    ∃ e', t.effect? name = some e' ∧ e'.business = e.business ∧ e.permits ≤ e'.permits ∧
      (e'.permits = e.permits → e'.kind = e.kind) := by
  refine h.follow (motive := fun _ e' => e'.business = e.business ∧ e.permits ≤ e'.permits ∧
    (e'.permits = e.permits → e'.kind = e.kind)) stored (by simp) ?_ (by grind) ?_
  · intro _ _ _ _ drift
    cases drift <;> grind
  · intro _ _ _ _ _ _ _ _ _ move
    cases move <;> grind

theorem Evolves.permits (h : Evolves {} events t) (name : Name) :
    ((t.effect? name).map (·.permits)).getD 0 = events.countP (·.isReleaseOf name) := by
  induction h with
  | start => rfl
  | drift _ drifts ih =>
    obtain _ | ⟨_, _, _, _, drift⟩ := drifts.effect? name
    · grind
    · cases drift <;> grind
  | @apply past _ _ event _ applies ih =>
    rw [List.countP_append, ← ih, List.countP_singleton]
    obtain ⟨same, unreleased, -⟩ | ⟨e, e', rfl, source, stored, move⟩ := applies.effect? name
    · simp [same, unreleased]
    · have : e'.permits = e.permits + if event.isReleaseOf e.name then 1 else 0 := by
        obtain ⟨time, command, verdict⟩ := event
        dsimp only at move
        cases move with
        | release proceeds => simp [Event.isReleaseOf, proceeds.name]
        | _ => simp [Event.isReleaseOf]
      rcases source with old | new
      · simp [old, stored, this]
      · simp [new.absent, new.permits, stored, this]

/-- The permit of `e` was given in `events`, and nothing has replaced or settled it since. -/
def Effect.Outstanding (e : Effect) (events : List Event) : Prop :=
  ∃ before first since c, events = before ++ first :: since ∧ first.Releases c ∧ c.name = e.name ∧
    c.attempt = e.attempt ∧ c.ticket = e.ticket ∧ first.verdict = e.permit .released ∧
    ∀ event ∈ since, event.isReleaseOf e.name = false ∧ event.isOutcomeOf e.name = false

theorem Effect.Outstanding.concat (h : e.Outstanding events)
    (unreleased : event.isReleaseOf e.name = false) (unreported : event.isOutcomeOf e.name = false) :
    e.Outstanding (events ++ [event]) := by
  obtain ⟨before, first, since, c, rfl, _⟩ := h
  exact ⟨before, first, since ++ [event], c, by simp, by grind⟩

theorem Evolves.outstanding (h : Evolves {} events t) (stored : t.effect? name = some e)
    (running : e.status = .running) : e.Outstanding events := by
  induction h generalizing e with
  | start => cases stored
  | drift _ drifts ih =>
    obtain _ | ⟨_, _, before, _, drift⟩ := drifts.effect? name
    · grind
    · exact ih (by cases drift <;> grind) running
  | @apply past u _ event _ applies ih =>
    obtain rfl := State.name_of_effect? stored
    obtain ⟨same, unreleased, unreported⟩ | ⟨old, new, named, source, stored', move⟩ :=
      applies.effect? e.name
    · exact (ih (same ▸ stored) running).concat unreleased unreported
    · obtain rfl : new = e := by grind
      have earlier (running : old.status = .running) : old.Outstanding past :=
        ih (by grind [Effect.New]) running
      obtain ⟨time, command, verdict⟩ := event
      dsimp only at move
      cases move with
      | release proceeds =>
        exact ⟨past, _, [], _, rfl, ⟨rfl, rfl⟩, proceeds.name.symm, rfl, rfl, rfl, by simp⟩
      | accept settled => grind [range_of_settle settled]
      | stop | wait | ignore =>
        exact (earlier running).concat (by simp [Event.isReleaseOf]) (by simp [Event.isOutcomeOf])
      | _ => grind

theorem Applies.resent (h : Applies s event.command event.verdict t)
    (resent : event.verdict.code = .resent) :
    ∃ c e, event.command = .submit c ∧ s.effect? c.name = some e ∧ e.status = .running ∧
      e.attempt = c.attempt ∧ e.ticket = c.ticket ∧ event.verdict = e.permit .resent := by
  obtain ⟨time, command, verdict⟩ := event
  dsimp only at *
  cases h with
  | idle idle =>
    obtain ⟨c, command, recalled, verdict⟩ := idle.resent resent
    exact ⟨c, s.subject c, by grind [State.running_of_resend recalled]⟩
  | move move => cases move <;> cases resent

end Effectgate
