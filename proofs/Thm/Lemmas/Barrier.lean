import Thm.Lemmas.Admission
import Thm.Lemmas.Holding

/-! What the verdicts `released` and `waiting` say of the state in which they were given. -/

namespace Effectgate

open History

variable {before later : List Event} {event : Event} {s t : State} {e : Effect} {name hold : Name}
  {a b c : Submit}

theorem schedule_cases (kind barrier blocked take) :
    let scheduled := schedule kind barrier blocked take
    (scheduled = .release → (barrier → kind = .read) ∧ blocked = false) ∧
    (scheduled = .stop → barrier) ∧ (scheduled = .queue → blocked) := by
  cases kind <;> cases barrier <;> cases blocked <;> cases take <;> decide

namespace State

@[simp] theorem barrier_judging {run} : (s.judging c).barrier run = s.barrier run := by
  show (s.know _).barrier run = _
  simp [barrier]

@[simp] theorem blocker_judging : (s.judging c).blocker e = s.blocker e := by simp [blocker]

@[simp] theorem doomed_judging : (s.judging c).doomed e = s.doomed e := by simp [doomed]

@[simp] theorem approved_judging : (s.judging c).approved e = s.approved e := by simp [approved]

/-- All that a release of `c` needs. -/
structure Clear (s : State) (c : Submit) : Prop where
  proceeds : s.Proceeds c (s.own c)
  unheld : (s.own c).status ≠ .held
  undenied : c.ruling ≠ .deny
  unapproved : s.approved (s.own c) = false → c.ruling = .allow ∧ s.doomed (s.own c) = false
  barrier : s.barrier c.name.run ≠ [] → c.kind = .read
  unblocked : s.blocker (s.own c) = none

end State

theorem Event.submit_of_waits {reason} (h : Meets before event later s)
    (waits : event.waits name reason) :
    ∃ c, event.command = .submit c ∧ c.name = name ∧ event.verdict.code = .waiting ∧
      event.verdict.reason = reason := by
  have verdict := h.verdict
  obtain ⟨time, command, given⟩ := event
  simp only [Event.waits, Event.gets] at *
  obtain ⟨quiet, -⟩ | ⟨move, -, -⟩ := s.acts command
  · rw [← verdict] at quiet
    clear verdict h
    cases quiet <;> grind [Command.effect]
  · rw [← verdict] at move
    clear verdict h
    cases move <;> grind [Command.effect]

namespace Meets

theorem clear (h : Meets before event later s) (released : event.Releases c) :
    s.Clear c ∧ event.verdict.call = some (s.own c).call := by
  obtain ⟨e', move, -⟩ := h.move released.1 (.inl released.2)
  have code := released.2
  generalize event.verdict = verdict at move code
  have status := move.status
  cases move with
  | release proceeds judged scheduled =>
    have judged := (judge_cases ..).2 judged
    have scheduled := (schedule_cases ..).1 scheduled
    simp at judged scheduled
    exact ⟨⟨proceeds, by grind [Command.isSubmit], judged.1, judged.2, scheduled.1, scheduled.2⟩, rfl⟩
  | _ => cases code

theorem mem_barrier (h : Meets before event later s) {run} :
    (∃ e ∈ s.barrier run, e.name = hold) ↔
      Undecided before hold (timeOf before event) ∧ SameTree before hold.run run := by
  simp only [h.undecided, ← h.reaches.sameTree, State.barrier, List.mem_filter]
  constructor
  · rintro ⟨e, ⟨mem, _⟩, rfl⟩
    grind [h.reaches.wellFormed.effect?_of_mem mem]
  · rintro ⟨⟨e, stored, _⟩, _⟩
    exact ⟨e, by grind [State.mem_of_effect? stored, State.name_of_effect? stored]⟩

theorem stopped (h : Meets before event later s) (waits : event.waits name .barrier) :
    ∃ first rest e, s.barrier name.run = first :: rest ∧ event.verdict.subject = some first.name ∧
      (s.apply event.command).1.effect? name = some e ∧ ∀ hold ∈ s.barrier name.run, e.follows hold := by
  obtain ⟨c, submit, rfl, code, reason⟩ := Event.submit_of_waits h waits
  obtain ⟨e', move, stored⟩ := h.move submit (by simp [code, reason])
  generalize event.verdict = verdict at move code reason
  cases move with
  | stop _ _ scheduled =>
    obtain ⟨first, rest, holds⟩ : ∃ first rest, s.barrier c.name.run = first :: rest :=
      List.exists_cons_of_ne_nil (by simpa using (schedule_cases ..).2.1 scheduled)
    refine ⟨first, rest, _, holds, by simp [holds], stored, fun hold mem => ?_⟩
    show ((s.own c).inGroupOf hold || decide (hold.name ∈ _ ++ _)) = true
    rw [State.barrier_judging]
    grind
  | _ => grind

theorem queued (h : Meets before event later s) (waits : event.waits name .order) :
    ∃ c p, event.command = .submit c ∧ c.name = name ∧ s.blocker (s.own c) = some p ∧
      event.verdict.subject = some p.name ∧
      (s.apply event.command).1.effect? name = some (s.own c) := by
  obtain ⟨c, submit, rfl, code, reason⟩ := Event.submit_of_waits h waits
  obtain ⟨e', move, stored⟩ := h.move submit (by simp [code, reason])
  generalize event.verdict = verdict at move code reason
  cases move with
  | wait _ _ _ _ scheduled =>
    obtain ⟨queued, -, rfl⟩ := scheduled.resolve_right (by grind)
    obtain ⟨p, blocker⟩ := Option.isSome_iff_exists.1 ((schedule_cases ..).2.2 queued)
    simp at blocker
    exact ⟨c, p, submit, rfl, blocker, by simp [blocker], stored⟩
  | _ => grind

/-- What the gate counts as approved is an unexpired approval of the call that a permit carries. -/
theorem approved (h : Meets before event later s) (approved : s.approved (s.own c)) :
    ∃ expiry, Approved before c.name (s.own c).call expiry ∧ timeOf before event < expiry := by
  have := (h.timely.approvals (s.has_own c)).1 (s.own c).call (s.own c).expires
  exact ⟨(s.own c).expires, by grind [State.approved, State.name_own, h.reaches.now]⟩

end Meets

/-- An effect keeps its terms, and all that it has stood behind. -/
theorem Evolves.behind {events} (h : Evolves s events t) (stored : s.effect? name = some e) :
    ∃ e', t.effect? name = some e' ∧ e'.terms = e.terms ∧ e'.serial = e.serial ∧
      e.behind ⊆ e'.behind := by
  refine h.follow (motive := fun _ e' => e'.terms = e.terms ∧ e'.serial = e.serial ∧
    e.behind ⊆ e'.behind) stored (by simp) ?_ (by grind) ?_
  · intro _ _ _ holds drift
    cases drift <;> exact holds
  · intro _ _ _ _ _ _ _ holds _ move
    cases move <;> first | exact holds | exact ⟨holds.1, holds.2.1, by grind⟩

theorem Meets.follows (h : Meets before event later s) (follows : Follows before b a)
    (own : s.own c = e) (named : b.name = c.name) (terms : e.terms = b.terms) {p : Effect}
    (stored : s.effect? a.name = some p) (terms' : p.terms = a.terms) : e.follows p := by
  simp only [Effect.terms, Submit.terms, Terms.mk.injEq] at terms terms'
  obtain same | ⟨earlier, stop, since, rfl, waits, undecided, tree⟩ := follows
  · grind [Effect.follows, Effect.inGroupOf]
  obtain ⟨_, trace⟩ := h.trace
  obtain ⟨t, meets⟩ := State.meets (before := earlier) (later := since ++ event :: later)
    (by simpa using trace)
  obtain ⟨hold, mem, name⟩ := meets.mem_barrier.2 ⟨undecided, tree⟩
  obtain ⟨-, -, stopped, -, -, kept, follows⟩ := meets.stopped waits
  have follows := follows hold mem
  have held := meets.reaches.wellFormed.effect?_of_mem (List.mem_filter.1 mem).1
  obtain ⟨_, held, first, -⟩ := meets.step.behind held
  obtain ⟨_, held, second, -⟩ := (meets.evolves h).behind held
  obtain ⟨_, kept, third, -, _⟩ := (Evolves.start.drift (State.drifts_sweep _)).behind kept
  obtain ⟨_, kept, fourth, -, _⟩ := (meets.evolves h).behind kept
  have := State.own_of_effect? (named ▸ kept)
  have := second.trans first
  have := fourth.trans third
  simp only [Effect.terms, Terms.mk.injEq] at *
  grind [Effect.follows, Effect.inGroupOf]

end Effectgate
