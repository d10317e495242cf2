import Thm.Lemmas.Releases

/-!
# At most once

`State.trace {} commands` is what an observer sees when a new gate is given any commands at any
times. `Thm/Events.lean` defines `Releases`, `Accepts` and `SameKey`, and `Thm/Witnesses.lean` has
traces that meet each theorem's premises.
-/

namespace Effectgate

variable {commands : List (Nat × Command)} {before between later : List Event}
  {first second report : Event} {a b : Submit} {outcome : Outcome}

/-- A key is released again only if the earlier release was a read, or the gate accepted in between
that the earlier permit was not performed, was paused, did not happen, or failed in an idempotent
tool. This holds for one effect, and for one business key across runs. -/
theorem at_most_once
    (trace : State.trace {} commands = before ++ first :: (between ++ second :: later))
    (released : first.Releases a) (again : second.Releases b) (same : a.SameKey b) :
    a.kind = .read ∨
      ∃ report ∈ between, ∃ outcome, report.Accepts a.name first.verdict.number outcome ∧
        (outcome = .notPerformed ∨ outcome = .paused ∨ outcome = .didNotHappen ∨
          (outcome = .failed ∧ a.kind = .idempotent)) :=
  Classical.or_iff_not_imp_left.2 <|
    (trace ▸ State.evolves {} commands).freed_between released again same

/-- Once the gate accepts that a non-read is done, that a `once` tool failed, or that an effect in
doubt happened, the key is never released again, whatever else was or is reported. -/
theorem at_most_once_after_result
    (trace : State.trace {} commands = before ++ first :: (between ++ report :: later))
    (released : first.Releases a) (accepted : report.Accepts a.name first.verdict.number outcome)
    (result : (outcome = .done ∧ a.kind ≠ .read) ∨ (outcome = .failed ∧ a.kind = .once) ∨
      outcome = .happened) :
    ∀ second ∈ later, ∀ b, a.SameKey b → ¬ second.Releases b :=
  fun _ mem _ same => (trace ▸ State.evolves {} commands).final released accepted result mem same

/-- Only a submit is answered `released`, the permit is for the effect that it names, and the
permits of one effect are numbered 1, 2, 3 and so on. -/
theorem permits_are_counted (trace : State.trace {} commands = before ++ first :: later)
    (released : first.verdict.code = .released) :
    ∃ a, first.Releases a ∧ first.verdict.subject = some a.name ∧
      first.verdict.number = before.countP (·.isReleaseOf a.name) + 1 :=
  (trace ▸ State.evolves {} commands).numbered released

/-- A later permit of an effect has a higher number, so a number names one permit. -/
theorem permits_increase
    (trace : State.trace {} commands = before ++ first :: (between ++ second :: later))
    (released : first.Releases a) (again : second.Releases b) (same : a.name = b.name) :
    first.verdict.number < second.verdict.number := by
  have := permits_are_counted trace released.2
  have := permits_are_counted (before := before ++ first :: between) (by simpa using trace) again.2
  have := Event.isReleaseOf_iff.2 ⟨a, released, same⟩
  grind

/-- `resent` is no new permit. It repeats the effect's latest one, to the attempt and ticket that
were given it, and only while no outcome has been accepted for it. -/
theorem resent_repeats_a_permit (trace : State.trace {} commands = before ++ second :: later)
    (resent : second.verdict.code = .resent) :
    ∃ earlier first since a b, before = earlier ++ first :: since ∧
      first.Releases a ∧ second.command = .submit b ∧
      a.name = b.name ∧ a.attempt = b.attempt ∧ a.ticket = b.ticket ∧
      second.verdict = { first.verdict with code := .resent } ∧
      ∀ event ∈ since, event.isReleaseOf a.name = false ∧ event.isOutcomeOf a.name = false :=
  (trace ▸ State.evolves {} commands).resent resent

end Effectgate
