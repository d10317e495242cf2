import Thm.Lemmas.Rest
import Thm.Lemmas.Permits

/-! The attempts and leases of the state in which a command is applied are the observer's. -/

namespace Effectgate

open History

/-- From the state in which `event` is applied to the one in which the next is. -/
def State.onward (s : State) (event : Event) (now : Nat) : State :=
  (s.apply event.command).1.sweep.advance now

/-- After the events `past`, a command that arrives at `now` is applied in state `s`. Unlike
`Reaches`, this ties each event's time to the clock, which leases and timeouts depend on. -/
inductive Moment : List Event → Nat → State → Prop
  | start (now) : Moment [] now (State.advance {} now)
  | step {past s event now} : Moment past (clock (past ++ [event])) s →
    event.verdict = (s.apply event.command).2 → clock (past ++ [event]) ≤ now →
    Moment (past ++ [event]) now (s.onward event now)

variable {past : List Event} {event : Event} {now id client : Nat} {s : State} {a : Attempt}

namespace State

theorem evolves_onward (answered : event.verdict = (s.apply event.command).2) :
    Applies s event.command event.verdict (s.apply event.command).1 ∧
      Drifts (s.apply event.command).1 (s.onward event now) :=
  ⟨answered ▸ s.applies _, (drifts_sweep _).trans (drifts_advance _ _)⟩

theorem attempt?_onward : ∃ life : Attempt → Life, (∀ a, life a = a.life ∨ life a = .broken) ∧
    (s.onward event now).attempt? id =
      ((s.apply event.command).1.attempt? id).map fun a => { a with life := life a } := by
  unfold onward
  generalize (s.apply event.command).1 = t
  refine ⟨fun a => (fenceOne { t.sweep with now := max t.sweep.now now } (t.fenceOne a)).life,
    fun a => ?_, ?_⟩
  · have fenced (u : State) (a) : (u.fenceOne a).life = a.life ∨ (u.fenceOne a).life = .broken := by
      simp only [fenceOne]; split <;> simp
    exact (fenced _ _).elim (fun same => (fenced t a).imp same.trans same.trans) .inr
  · refine attempt?_sweep_eq.trans ((congrArg _ (attempt?_sweep_eq (s := t))).trans ?_)
    cases t.attempt? id <;> rfl

/-- Between two moments an attempt ages, or begins, or still does not exist. -/
theorem attempt_onward (answered : event.verdict = (s.apply event.command).2) (id now) :
    ((∀ client outer lease timeout,
        event.command = .begin id client outer lease timeout → event.verdict.code ≠ .ok) ∧
      ((s.attempt? id = none ∧ (s.onward event now).attempt? id = none) ∨
        ∃ a a', s.attempt? id = some a ∧ (s.onward event now).attempt? id = some a' ∧
          Ages s event a a')) ∨
    ∃ a outer lease timeout, s.attempt? id = none ∧ (s.onward event now).attempt? id = some a ∧
      event.command = .begin id a.client outer lease timeout ∧ event.verdict.code = .ok ∧
      a.deadline = timeout.map (s.now + ·) ∧ (∀ o ∈ outer, o ∈ a.outers) ∧ a.life ≠ .clean ∧
      a.saw = [] := by
  obtain ⟨life, fenced, view⟩ := attempt?_onward (s := s) (event := event) (now := now) (id := id)
  have aged {a b} (h : Ages s event a b) : Ages s event a { b with life := life b } :=
    { h with active := fun _ => h.active (by grind), clean := fun _ => h.clean (by grind) }
  rw [view]
  obtain ⟨f, mapped, ages, other⟩ | ⟨new, _, outer, lease, timeout, command, ok, fresh, added⟩ :=
    attempts_apply answered
  · refine .inl ⟨other id, ?_⟩
    rw [attempt?_map mapped fun a => (ages a).id]
    cases s.attempt? id with
    | none => exact .inl ⟨rfl, rfl⟩
    | some a => exact .inr ⟨_, _, rfl, rfl, aged (ages a)⟩
  · rw [attempt?_cons added]
    by_cases same : new = id
    · subst same
      rw [if_pos rfl]
      exact .inr ⟨_, outer, lease, timeout, fresh, rfl, command, ok, rfl, by simp +contextual,
        by grind, rfl⟩
    · rw [if_neg same]
      refine .inl ⟨by simp [command, same], ?_⟩
      cases s.attempt? id with
      | none => exact .inl ⟨rfl, rfl⟩
      | some a => exact .inr ⟨_, _, rfl, rfl, aged .refl⟩

end State

theorem History.Began.concat {outer deadline} (h : Began past id client outer deadline) :
    Began (past ++ [event]) id client outer deadline :=
  let ⟨before, first, lease, timeout, within, rest⟩ := h
  ⟨before, first, lease, timeout, within.trans (List.prefix_append ..), rest⟩

namespace Moment

theorem «at» {commands before later} (h : State.trace {} commands = before ++ event :: later) :
    ∃ s, Moment before (clock (before ++ [event])) s ∧
      event.verdict = (s.apply event.command).2 := by
  obtain ⟨first, _, -, rfl, verdict, -⟩ := State.trace_split h
  have all := State.trace_induction (s := {}) (commands := first)
    (motive := fun past s =>
      s.now = clock past ∧ ∀ time, Moment past (max (clock past) time) (s.advance time))
    ⟨rfl, fun time => by simpa [clock] using start time⟩ ?_
  · exact ⟨_, clock_concat ▸ all.2 event.time, verdict⟩
  · rintro past s time command ⟨now, moment⟩
    have now : (s.step time command).1.now = max (clock past) time :=
      State.now_apply.trans (now ▸ rfl)
    refine ⟨by simpa using now, fun next => ?_⟩
    have clamped : (s.step time command).1.advance next =
        (s.step time command).1.advance (max (max (clock past) time) next) := by
      generalize max (clock past) time = shown at now
      simp only [State.advance, now, ← Nat.max_assoc, Nat.max_self]
    rw [clock_concat, clamped]
    exact step (event := ⟨time, command, _⟩) (clock_concat ▸ moment time) rfl
      (by simp only [clock_concat]; omega)

theorem last {t} (h : Moment (past ++ [event]) now t) :
    ∃ s, Moment past (clock (past ++ [event])) s ∧ event.verdict = (s.apply event.command).2 ∧
      t = s.onward event now := by
  generalize parts : past ++ [event] = events at h
  cases h with
  | start => simp at parts
  | step earlier answered =>
    obtain ⟨rfl, ⟨⟩⟩ := List.append_inj' parts rfl
    exact ⟨_, earlier, answered, rfl⟩

theorem reaches (h : Moment past now s) : Reaches past now s := by
  induction h with
  | start now => simpa using Reaches.start.advance now
  | @step _ _ event now _ answered later ih =>
    have := (ih.apply event.time event.command).advance now
    rwa [← answered, Nat.max_eq_right later] at this

theorem leased (h : Moment past now s) (client) : s.leased client ↔ now < leaseEnd past client := by
  suffices (s.leases.lookup client).getD 0 = leaseEnd past client by
    rw [← this, ← h.reaches.now, State.leased]
    cases s.leases.lookup client <;> simp
  induction h with
  | start => rfl
  | @step past s event _ earlier answered _ ih =>
    refine (congrArg (·.getD 0) (State.leases_apply answered client)).trans ?_
    simp only [leaseEnd, List.reverse_concat, leaseEndBack, List.reverse_reverse] at *
    cases event.leaseFor client <;> simp [ih, earlier.reaches.now]

theorem began {outer deadline} (h : Moment past now s) (began : Began past id client outer deadline) :
    ∃ a, s.attempt? id = some a ∧ a.client = client ∧ a.deadline = deadline ∧
      ∀ o ∈ outer, o ∈ a.outers := by
  induction h with
  | start => simp [Began] at began
  | @step past s event now earlier answered _ ih =>
    obtain ⟨before, first, lease, timeout, within, command, ok, due⟩ := began
    have next := State.attempt_onward answered id now
    rcases List.prefix_concat_iff.1 within with same | within
    · obtain ⟨rfl, ⟨⟩⟩ := List.append_inj' same rfl
      obtain ⟨other, -⟩ | ⟨a, _, _, _, -, found, command', -, due', outers, -⟩ := next
      · exact absurd ok (other _ _ _ _ command)
      · cases command.symm.trans command'
        exact ⟨a, found, rfl, by rw [due, due', earlier.reaches.now], outers⟩
    · obtain ⟨a, found, holds⟩ := ih ⟨before, first, lease, timeout, within, command, ok, due⟩
      obtain ⟨-, ⟨absent, -⟩ | ⟨_, a', same, found', ages⟩⟩ | ⟨_, _, _, _, absent, -⟩ := next
      case inl.inr =>
        cases found.symm.trans same
        exact ⟨a', found', by rwa [ages.client, ages.deadline, ages.outers]⟩
      all_goals cases found.symm.trans absent

/-- Everything that the state says of an attempt was seen to happen. -/
theorem attested (h : Moment past now s) (found : s.attempt? id = some a) :
    (∃ client outer deadline, Began past id client outer deadline) ∧
    (a.life = .clean → ∃ event ∈ past, event.command = .finish id true ∧ event.verdict.code = .ok) ∧
    ∀ name ∈ a.saw, (∃ event ∈ past, event.Shows id name) ∧ (s.effect? name).any (·.finished) := by
  induction h generalizing a with
  | start => cases found
  | @step past s event now _ answered _ ih =>
    obtain ⟨-, ⟨-, absent⟩ | ⟨old, _, before, same, ages⟩⟩ |
      ⟨_, outer, lease, timeout, -, same, command, ok, -, -, unclean, unseen⟩ :=
      State.attempt_onward answered id now
    · cases found.symm.trans absent
    · cases found.symm.trans same
      obtain ⟨⟨_, _, _, began⟩, clean, saw⟩ := ih before
      obtain rfl := (State.of_attempt? before).2
      refine ⟨⟨_, _, _, began.concat⟩, fun h => by grind [ages.clean h], fun name mem => ?_⟩
      have ⟨shown, finished⟩ : (∃ x ∈ past ++ [event], x.Shows old.id name) ∧
          (s.effect? name).any (·.finished) :=
        (ages.saw name mem).elim
          (fun h => (saw name h).imp_left fun ⟨x, mem, shows⟩ => ⟨x, by simp [mem], shows⟩)
          (·.imp_left fun shows => ⟨event, by simp, shows⟩)
      obtain ⟨e, stored, finished⟩ := (Option.any_eq_true _ _).1 finished
      have ⟨applies, drifts⟩ := State.evolves_onward (now := now) answered
      rw [((Evolves.start.apply applies).drift drifts).finished stored
        (by simpa [Effect.finished] using finished)]
      exact ⟨shown, finished⟩
    · cases found.symm.trans same
      exact ⟨⟨_, _, _, past, event, lease, timeout, List.prefix_refl _, command, ok, rfl⟩,
        (absurd · unclean), by simp [unseen]⟩

theorem over (h : Moment past now s) (over : Over past now id) :
    ∃ a, s.attempt? id = some a ∧ a.life ≠ .active := by
  have sound {past now s id a} (h : Moment past now s) (found : s.attempt? id = some a) :=
    h.reaches.atRest.2.attempts a (State.of_attempt? found).1
  induction over generalizing s with
  | @finished _ now id _ _ _ event clean began command =>
    obtain ⟨s, earlier, -, rfl⟩ := h.last
    obtain ⟨a, found, -⟩ := earlier.began began
    obtain ⟨life, fenced, view⟩ :=
      State.attempt?_onward (s := s) (event := event) (now := now) (id := id)
    obtain ⟨b, found, ended⟩ : ∃ b, (s.finish id clean).1.attempt? id = some b ∧ b.life ≠ .active := by
      unfold State.finish
      split
      · rw [State.attempt?_map (s := s) rfl (by grind), found]
        exact ⟨_, rfl, by cases clean <;> simp [(State.of_attempt? found).2]⟩
      · exact ⟨a, found, by simp_all [State.lives]⟩
    rw [view, command, State.apply, found]
    exact ⟨_, rfl, by grind⟩
  | timedOut began due =>
    obtain ⟨a, found, -, deadline, -⟩ := h.began began
    refine ⟨a, found, fun active => ?_⟩
    have := (sound h found active).1
    simp [State.inTime, deadline, h.reaches.now] at this
    omega
  | lostLease began due =>
    obtain ⟨a, found, rfl, -⟩ := h.began began
    refine ⟨a, found, fun active => ?_⟩
    have := (sound h found active).1
    simp [State.inTime, h.leased] at this
    omega
  | enclosed began _ ih =>
    obtain ⟨a, found, -, -, outers⟩ := h.began began
    obtain ⟨b, outer, ended⟩ := ih h
    refine ⟨a, found, fun active => ?_⟩
    simpa [outer, State.inTime, ended] using (sound h found active).2 _ (outers _ rfl)
  | @stays _ now id _ _ ih =>
    obtain ⟨s, earlier, answered, rfl⟩ := h.last
    obtain ⟨a, found, ended⟩ := ih earlier
    obtain ⟨-, ⟨absent, -⟩ | ⟨_, a', same, found', ages⟩⟩ | ⟨_, _, _, _, absent, -⟩ :=
      State.attempt_onward answered id now
    case inl.inr =>
      cases found.symm.trans same
      exact ⟨a', found', mt ages.active ended⟩
    all_goals cases found.symm.trans absent

end Moment

end Effectgate
