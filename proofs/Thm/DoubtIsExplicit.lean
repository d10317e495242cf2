import Thm.Lemmas.Doubt
import Thm.Witnesses

/-!
# Doubt is explicit

`Thm/Attempts.lean` defines `InDoubt` from events alone. It starts with an accepted interruption or a
lapsed lease, and lasts through any time and any event but an accepted report on that permit.
-/

namespace Effectgate

open History

variable {commands : List (Nat × Command)} {before later : List Event} {event : Event}
  {a b : Submit} {permit : Nat}

/-- While the permit of a non-read is in doubt, every submit of its key is answered `inDoubt` or
refused, so nothing is released or resent. This holds for any attempt, fenced or not, and for a
business key in any run. The same call in the same run is always answered `inDoubt`. Reads are
excepted: they are run afresh. -/
theorem doubt_is_explicit (trace : State.trace {} commands = before ++ event :: later)
    (doubt : InDoubt a permit before (clock (before ++ [event]))) (writes : a.kind ≠ .read)
    (submit : event.command = .submit b) (same : a.SameKey b) :
    event.verdict = { code := .inDoubt, subject := a.name } ∨
      (event.verdict.code = .refused ∧
        ¬ (b.name = a.name ∧ b.call = a.call ∧ b.business = a.business)) := by
  obtain ⟨s, moment, answered⟩ := Moment.at trace
  obtain ⟨e, stored, status, latest⟩ := moment.doubt doubt writes
  obtain ⟨first, mem, released, rfl⟩ := doubt.released
  obtain ⟨-, -, -, -, business, call, -⟩ :=
    moment.reaches.evolves.records mem released stored latest (by simp [status])
  have wf := moment.reaches.wellFormed
  rw [answered, submit]
  by_cases named : a.name = b.name
  · rw [State.own_doubt wf (named ▸ stored) status]
    grind [Effect.fits]
  · obtain ⟨shared, shared', key⟩ := same.resolve_left named
    exact (State.rival_doubt wf stored status ⟨business ▸ shared, shared'⟩ key named).imp_right
      (⟨·, fun same => named same.1.symm⟩)

/-- At any time during the doubt, the gate accepts either answer of a person, and the executor's
late word that it is done, failed, not performed or paused. It accepts no other report. -/
theorem doubt_can_be_resolved {outcome : Outcome}
    (trace : State.trace {} commands = before ++ event :: later)
    (doubt : InDoubt a permit before (clock (before ++ [event]))) (writes : a.kind ≠ .read)
    (report : event.command = .report a.name permit outcome) :
    event.verdict.code = .ok ↔ outcome ∉ [.pending, .interrupted, .lapsed] := by
  obtain ⟨s, moment, answered⟩ := Moment.at trace
  obtain ⟨e, stored, status, rfl⟩ := moment.doubt doubt writes
  rw [answered, report]
  cases outcome <;>
    simp [State.apply, State.onEffect, stored, State.report, State.phase, status, settle,
      Effect.verdict]

namespace Witness.Doubt

/-- Run 1 is released at time 0, on a lease that ends at 30. -/
def events (kind : Kind) (rest : List (Nat × Command)) : List Event :=
  State.trace {} (script kind [] ++ rest)

/-- Much later, a new attempt submits the key from this run and from another. -/
def retry (kind : Kind) : List (Nat × Command) :=
  [(10 ^ 15, .begin 2 2 none 30 none), (0, .submit { charge 1 2 kind with attempt := 2 }),
    (0, .submit { charge 2 3 kind with attempt := 2 })]

def answers (kind : Kind) (rest : List (Nat × Command)) : List Code :=
  ((events kind (rest ++ retry kind)).map (·.verdict.code)).drop (rest.length + 3)

theorem lapse_is_reachable : InDoubt (charge 1 1) 1 (events .once []) 30 :=
  .lapsed (client := 1) (outer := none) (deadline := none) (by decide)
    (fun outcome => by cases outcome <;> decide)
    ⟨[], ⟨0, .begin 1 1 none 30 none, { code := .ok }⟩, 30, none, by decide⟩ (by decide)

theorem new_lease_leaves_the_doubt :
    InDoubt (charge 1 1) 1 (events .once [(30, .renew 1 30)]) 31 :=
  .stays (event := ⟨30, .renew 1 30, { code := .ok }⟩) lapse_is_reachable (by simp)

theorem interruption_is_reachable :
    InDoubt (charge 1 1) 1 (events .once [(0, .report ⟨1, 7⟩ 1 .interrupted)]) 0 :=
  .interrupted (past := events .once []) (outcome := .interrupted)
    (event := ⟨0, .report ⟨1, 7⟩ 1 .interrupted, { code := .ok, subject := some ⟨1, 7⟩ }⟩)
    (by decide) (by decide) (.inl rfl)

theorem time_grants_no_permit :
    ∀ kind ∈ [.once, .idempotent], ∀ rest ∈ [[], [(0, .report ⟨1, 7⟩ 1 .interrupted)]],
      answers kind rest = [.inDoubt, .inDoubt] := by decide

theorem a_report_ends_the_doubt :
    answers .once [(30, .report ⟨1, 7⟩ 1 .done)] = [.replayed, .replayed] ∧
    answers .once [(30, .report ⟨1, 7⟩ 1 .didNotHappen)] = [.released, .running] := by decide

theorem read_is_excepted : answers .read [] = [.released, .running] := by decide

end Witness.Doubt

end Effectgate
