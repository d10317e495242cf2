import Thm.Lemmas.Moment

/-! What the state holds of a permit that is out, in doubt or finished, and what a submit is told. -/

namespace Effectgate

open History

variable {s t : State} {e : Effect} {a b : Submit} {first : Event} {name : Name} {now permit : Nat}
  {events past before since : List Event}

/-- The effect still records the permit that the event `first` gave to `a`. -/
abbrev Effect.Records (e : Effect) (first : Event) (a : Submit) : Prop :=
  e.permits = first.verdict.number ∧ 0 < e.permits ∧ e.kind = a.kind ∧ e.attempt = a.attempt ∧
    e.business = a.business ∧ (a.call = e.proposed ∨ a.call = e.call) ∧
    first.verdict.call = some e.call

namespace Evolves

/-- With no report accepted, all that can happen to a non-read's permit is that it lapses. -/
theorem unreported (h : Evolves s events t) (stored : s.effect? name = some e)
    (out : (e.status = .running ∧ e.kind ≠ .read) ∨ e.status = .doubt)
    (quiet : ∀ event ∈ events, ∀ outcome, ¬ event.Accepts name e.permits outcome) :
    t.effect? name = some e ∨ t.effect? name = some { e with status := .doubt, outcome := .lapsed } := by
  suffices ∃ e', t.effect? name = some e' ∧
      ((∀ event ∈ events, ∀ outcome, ¬ event.Accepts name e.permits outcome) →
        e' = e ∨ e' = { e with status := .doubt, outcome := .lapsed }) by
    obtain ⟨_, stored, same⟩ := this
    simpa [stored] using same quiet
  clear quiet
  apply h.follow stored (motive := fun past e' => (∀ event ∈ past, _) → e' = e ∨ _)
  · exact fun _ => .inl rfl
  · intro _ x _ ih drift quiet
    rcases ih quiet with rfl | rfl <;> cases drift <;> grind
  · exact fun _ _ _ ih _ _ quiet => ih fun event mem => quiet event (by simp [mem])
  · intro _ x _ _ _ _ _ ih named move quiet
    have same := ih fun event mem => quiet event (by simp [mem])
    have last := quiet _ List.mem_concat_self
    have : ((x.status = .running ∧ x.kind ≠ .read) ∨ x.status = .doubt) ∧ x.permits = e.permits := by
      rcases same with rfl | rfl <;> simp [out]
    clear ih quiet
    cases move with
    | accept settled => exact absurd ⟨by rw [named, (open_of_settle settled).1, this.2], rfl⟩ (last _)
    | ignore => exact same
    | _ => exfalso; clear same last; grind [State.Proceeds]

theorem records_after (h : Evolves s events t) (stored : s.effect? name = some e)
    (records : e.Records first a) :
    ∃ e', t.effect? name = some e' ∧ first.verdict.number ≤ e'.permits ∧
      (e'.permits = first.verdict.number →
        e'.status = .running ∨ e'.status = .doubt ∨ e'.status = .repeatable → e'.Records first a) := by
  apply h.follow stored (motive := fun _ e' => _ ≤ e'.permits ∧ _)
  · grind
  · clear records
    intro _ _ _ _ drift
    cases drift <;> grind
  · exact fun _ _ _ ih _ _ => ih
  · clear records
    intro _ _ _ _ _ _ _ _ _ move
    cases move with
    | accept settled => grind [open_of_settle settled]
    | _ => grind

theorem release (h : Evolves {} (before ++ first :: since) t) (released : first.Releases a) :
    ∃ s e, Evolves s since t ∧ s.effect? a.name = some e ∧ e.status = .running ∧
      e.Records first a := by
  obtain ⟨_, _, -, applied, rest⟩ := h.split rfl
  obtain ⟨c, _, command, proceeds, verdict, stored⟩ := applied.released released.2
  cases released.1.symm.trans command
  exact ⟨_, _, rest, stored, rfl, by simp [Effect.Records, verdict, proceeds.business, proceeds.call]⟩

theorem records (h : Evolves {} past t) (mem : first ∈ past) (released : first.Releases a)
    (stored : t.effect? a.name = some e) (latest : e.permits = first.verdict.number)
    (unfinished : e.status = .running ∨ e.status = .doubt ∨ e.status = .repeatable) :
    e.Records first a := by
  obtain ⟨_, _, rfl⟩ := List.append_of_mem mem
  obtain ⟨_, _, rest, given, -, records⟩ := h.release released
  obtain ⟨_, same, -, records⟩ := rest.records_after given records
  cases stored.symm.trans same
  exact records latest unfinished

theorem still_out (h : Evolves {} (before ++ first :: since) t) (released : first.Releases a)
    (writes : a.kind ≠ .read) (quiet : ∀ outcome, ¬ Accepted since a first.verdict.number outcome) :
    ∃ e, t.effect? a.name = some e ∧ (e.status = .running ∨ e.status = .doubt) ∧
      e.Records first a := by
  obtain ⟨_, e, rest, stored, running, records⟩ := h.release released
  obtain stored | stored := rest.unreported stored (.inl ⟨running, records.2.2.1 ▸ writes⟩)
    fun event mem outcome accepts => quiet outcome ⟨event, mem, records.1 ▸ accepts⟩
  · exact ⟨_, stored, .inl running, records⟩
  · exact ⟨_, stored, .inr rfl, records⟩

theorem has_result {outcome} (h : Evolves {} (before ++ first :: since) t)
    (released : first.Releases a) (once : a.kind = .once)
    (accepted : Accepted since a first.verdict.number outcome)
    (result : outcome = .done ∨ outcome = .failed ∨ outcome = .happened) :
    ∃ e, t.effect? a.name = some e ∧ e.finished ∧ e.Records first a := by
  obtain ⟨report, mem, accepts⟩ := accepted
  obtain ⟨between, later, rfl⟩ := List.append_of_mem mem
  obtain ⟨_, _, past, reported, rest⟩ := h.split (before := before ++ first :: between)
    (event := report) (later := later) (by simp)
  obtain ⟨e, status, stored, settled, recorded⟩ := reported.accepted accepts
  have ⟨latest, unfinished⟩ := open_of_settle settled
  have records := past.records (by simp) released stored latest.symm (by grind)
  have finished : status = .done ∨ status = .failed := by grind [status_of_settle settled]
  exact ⟨_, rest.finished recorded finished, by simpa [Effect.finished], records⟩

end Evolves

theorem History.InDoubt.released (h : InDoubt a permit past now) : Released past a permit := by
  induction h <;> grind

theorem Moment.doubt (h : Moment past now s) (doubt : InDoubt a permit past now)
    (writes : a.kind ≠ .read) :
    ∃ e, s.effect? a.name = some e ∧ e.status = .doubt ∧ e.permits = permit := by
  induction doubt generalizing s with
  | @interrupted _ now _ _ released accepts outcome =>
    obtain ⟨first, mem, released, rfl⟩ := released
    obtain ⟨s, earlier, answered, rfl⟩ := h.last
    have ⟨applies, drifts⟩ := State.evolves_onward (now := now) answered
    obtain ⟨e, status, stored, settled, recorded⟩ := applies.accepted accepts
    have ⟨latest, unfinished⟩ := open_of_settle settled
    have records := earlier.reaches.evolves.records mem released stored latest.symm (by grind)
    obtain rfl : status = .doubt := by grind [status_of_settle settled]
    obtain stored | stored := (Evolves.start.drift drifts).unreported recorded (.inr rfl) (by simp)
    all_goals exact ⟨_, stored, rfl, latest.symm⟩
  | lapsed released quiet began due =>
    obtain ⟨first, mem, released, rfl⟩ := released
    obtain ⟨_, _, rfl⟩ := List.append_of_mem mem
    obtain ⟨e, stored, out, latest, -, -, attempt, -⟩ := h.reaches.evolves.still_out released writes
      fun outcome ⟨event, mem, accepts⟩ => quiet outcome ⟨event, by simp [mem], accepts⟩
    refine ⟨e, stored, out.resolve_left fun running => ?_, latest⟩
    obtain ⟨_, found, rfl, -⟩ := h.began began
    have := h.reaches.atRest.2.running e (State.mem_of_effect? stored) running
    rw [attempt, found, Option.any_some, h.leased] at this
    omega
  | @stays _ now _ _ quiet ih =>
    obtain ⟨s, earlier, answered, rfl⟩ := h.last
    obtain ⟨e, stored, doubt, rfl⟩ := ih earlier
    have ⟨applies, drifts⟩ := State.evolves_onward (now := now) answered
    obtain stored | stored := ((Evolves.start.apply applies).drift drifts).unreported stored
      (.inr doubt) fun _ mem => List.mem_singleton.1 mem ▸ quiet
    · exact ⟨_, stored, doubt, rfl⟩
    · exact ⟨_, stored, rfl, rfl⟩

namespace State

theorem verdict_of_doubt (doubt : (s.subject b).status = .doubt) : (s.apply (.submit b)).2 =
    if s.mismatch b then { code := .refused, reason := .mismatch }
    else { code := .inDoubt, subject := (s.subject b).name } := by
  have : s.found b = .doubt := by simp [found, doubt]
  simp only [apply, submit, found_know, mismatch_know, subject_know, this]
  cases s.mismatch b <;> cases (s.know b.name.run).fence b <;> rfl

theorem verdict_of_mismatch (mismatch : s.mismatch b) :
    (s.apply (.submit b)).2 = { code := .refused, reason := .mismatch } := by
  simp [apply, submit, mismatch, recall]

/-- A submit of the very effect that is in doubt. -/
theorem own_doubt (wf : s.WellFormed) (stored : s.effect? b.name = some e)
    (doubt : e.status = .doubt) : (s.apply (.submit b)).2 =
    if e.fits b then { code := .inDoubt, subject := b.name }
    else { code := .refused, reason := .mismatch } := by
  have own : s.own b = e := by simp [own, stored]
  split
  · have rival : s.rival b = none := by
      unfold rival
      split
      · have owner := wf.owners _ _ stored (by grind [Effect.fits])
        simp [owner, stored, name_of_effect? stored]
      · rfl
    have subject : s.subject b = e := by simp [subject, rival, own]
    simp [verdict_of_doubt (subject ▸ doubt), mismatch, name_of_effect? stored, *]
  · exact verdict_of_mismatch (by simp_all [mismatch])

/-- A submit from another run, under the business key of an effect in doubt. -/
theorem rival_doubt (wf : s.WellFormed) (stored : s.effect? name = some e)
    (doubt : e.status = .doubt) (business : e.business ∧ b.business) (key : name.key = b.name.key)
    (other : name ≠ b.name) :
    (s.apply (.submit b)).2 = { code := .inDoubt, subject := name } ∨
      (s.apply (.submit b)).2.code = .refused := by
  have named := name_of_effect? stored
  cases differs : s.mismatch b
  case true => simp [verdict_of_mismatch differs]
  by_cases refused : (s.own b).status = .refused
  · have : s.found b = .refused := by simp [found, subject, State.rival, refused]
    right
    simp only [apply, submit, found_know, mismatch_know, this, differs]
    cases (s.know b.name.run).fence b <;> rfl
  · have owner := wf.owners _ _ stored ⟨business.1, by simp [doubt], by simp [doubt]⟩
    have run : name.run ≠ b.name.run := fun run => other (congr (congrArg Name.mk run) key)
    have subject : s.subject b = e := by
      simp [State.subject, rival, business, refused, ← key, owner, stored, named, run, doubt, Option.filter]
    simp [verdict_of_doubt (subject ▸ doubt), differs, subject, named]

end State

end Effectgate
