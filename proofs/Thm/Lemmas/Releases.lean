import Thm.Lemmas.Permits

/-! The parts of "at most once", for any history that starts in the initial state. -/

namespace Effectgate.Evolves

variable {u : State} {before between later : List Event} {first second report : Event}
  {a b : Submit} {outcome : Outcome}

theorem freed_between (h : Evolves {} (before ++ first :: (between ++ second :: later)) u)
    (released : first.Releases a) (again : second.Releases b) (same : a.SameKey b)
    (writes : a.kind ≠ .read) :
    ∃ report ∈ between, ∃ outcome, report.Accepts a.name first.verdict.number outcome ∧
      (outcome = .notPerformed ∨ outcome = .paused ∨ outcome = .didNotHappen ∨
        (outcome = .failed ∧ a.kind = .idempotent)) := by
  obtain ⟨_, _, past, applied, rest⟩ := h.split rfl
  obtain ⟨_, _, middle, reapplied, -⟩ := rest.split rfl
  have wf := middle.wellFormed ((past.apply applied).wellFormed State.wellFormed_initial)
  obtain ⟨c, _, command, proceeds, verdict, stored⟩ := applied.released released.2
  obtain rfl : c = a := by grind
  obtain ⟨_, stored, business, spent | freed⟩ := middle.spent_or_freed stored rfl writes
  · exact absurd again
      (reapplied.not_released_of_spent wf stored (business.trans proceeds.business) spent.1 same)
  · exact verdict ▸ freed

theorem final (h : Evolves {} (before ++ first :: (between ++ report :: later)) u)
    (released : first.Releases a) (accepted : report.Accepts a.name first.verdict.number outcome)
    (final : (outcome = .done ∧ a.kind ≠ .read) ∨ (outcome = .failed ∧ a.kind = .once) ∨
      outcome = .happened)
    (mem : second ∈ later) (same : a.SameKey b) : ¬ second.Releases b := by
  obtain ⟨_, _, rfl⟩ := List.append_of_mem mem
  obtain ⟨_, _, past, applied, rest⟩ := h.split rfl
  obtain ⟨_, _, middle, reported, rest⟩ := rest.split rfl
  obtain ⟨_, _, last, reapplied, -⟩ := rest.split rfl
  have wf := last.wellFormed <| (middle.apply reported).wellFormed <|
    (past.apply applied).wellFormed State.wellFormed_initial
  obtain ⟨c, _, command, proceeds, verdict, stored⟩ := applied.released released.2
  obtain rfl : c = a := by grind
  obtain ⟨e, status, reportedOn, settled, recorded⟩ := reported.accepted accepted
  obtain ⟨_, _, _, _, _⟩ := middle.kind_of_permit stored
  have finished : status = .done ∨ status = .failed := by
    have kind : e.kind = c.kind := by grind [(open_of_settle settled).1]
    grind [status_of_settle settled]
  exact reapplied.not_released_of_spent wf (last.finished recorded finished)
    (by grind [proceeds.business]) (.inr (.inr finished)) same

theorem numbered (h : Evolves {} (before ++ first :: later) u)
    (released : first.verdict.code = .released) :
    ∃ a, first.Releases a ∧ first.verdict.subject = some a.name ∧
      first.verdict.number = before.countP (·.isReleaseOf a.name) + 1 := by
  obtain ⟨_, _, past, applied, -⟩ := h.split rfl
  obtain ⟨c, _, command, -, verdict, stored⟩ := applied.released released
  have own : first.isReleaseOf c.name := Event.isReleaseOf_iff.2 ⟨c, ⟨command, released⟩, rfl⟩
  refine ⟨c, ⟨command, released⟩, by rw [verdict], ?_⟩
  simpa [stored, own, verdict] using (past.apply applied).permits c.name

theorem resent (h : Evolves {} (before ++ second :: later) u)
    (resent : second.verdict.code = .resent) :
    ∃ earlier first since a b, before = earlier ++ first :: since ∧
      first.Releases a ∧ second.command = .submit b ∧
      a.name = b.name ∧ a.attempt = b.attempt ∧ a.ticket = b.ticket ∧
      second.verdict = { first.verdict with code := .resent } ∧
      ∀ event ∈ since, event.isReleaseOf a.name = false ∧ event.isOutcomeOf a.name = false := by
  obtain ⟨_, _, past, applied, -⟩ := h.split rfl
  obtain ⟨b, e, command, stored, running, _, _, verdict⟩ := applied.resent resent
  obtain ⟨earlier, first, since, a, parts, released, named, _, _, permit, quiet⟩ :=
    past.outstanding stored running
  exact ⟨earlier, first, since, a, b, parts, released, command,
    named.trans (State.name_of_effect? stored), by omega, by omega, by rw [verdict, permit]; rfl,
    named ▸ quiet⟩

end Effectgate.Evolves
