import Thm.Lemmas.Fenced
import Thm.Witnesses

/-!
# Fence

`Thm/Runs.lean` defines `clock` and `Cancelled`, and `Thm/Attempts.lean` defines `Began` and `Over`,
all from events alone.
-/

namespace Effectgate

open History

variable {commands : List (Nat × Command)} {before between later : List Event}
  {first event : Event} {c : Submit} {outcome : Outcome}

/-- A permit, new or resent, is given only if neither the run nor an ancestor has been cancelled,
and only to an attempt that began and is not over: it has not finished, timed out or ever been
without a lease, and nor has any attempt that encloses it. Reads are no exception. -/
theorem fence (trace : State.trace {} commands = before ++ event :: later)
    (submit : event.command = .submit c)
    (permit : event.verdict.code = .released ∨ event.verdict.code = .resent) :
    ¬ Cancelled before c.name.run ∧
    (∃ client outer deadline, Began before c.attempt client outer deadline) ∧
    ¬ Over before (clock (before ++ [event])) c.attempt := by
  obtain ⟨s, moment, answered⟩ := Moment.at trace
  rw [answered, submit] at permit
  obtain ⟨uncancelled, a, found, active⟩ := State.unfenced_of_permit permit
  refine ⟨mt (moment.reaches.isCancelled _).2 uncancelled, (moment.attested found).1, fun over => ?_⟩
  obtain ⟨_, same, ended⟩ := moment.over over
  cases found.symm.trans same
  exact ended active

/-- A submit that is refused as `fenced` changes no effect. Had its caller merely entered the run
at that time, every later verdict would be the same, whatever commands follow. -/
theorem fenced_submit_changes_nothing {time : Nat} {rest : List (Nat × Command)}
    (trace : State.trace {} (commands ++ (time, .submit c) :: rest) =
      State.trace {} commands ++ event :: later)
    (refused : event.verdict.code = .refused) (fenced : event.verdict.reason = .fenced) :
    State.trace {} (commands ++ (time, .enter c.name.run none) :: rest) =
      State.trace {} commands ++ ⟨time, .enter c.name.run none, { code := .ok }⟩ :: later := by
  rw [State.trace_append, List.append_cancel_left_eq] at trace ⊢
  obtain ⟨rfl, rfl⟩ := List.cons.inj trace
  exact congrArg (fun s => _ :: State.trace s.sweep rest)
    (State.submit_of_fenced refused fenced).symm

/-- The fence stops no result. If no outcome has been accepted for a non-read's permit, its result
is, whatever was cancelled, finished or timed out since the release. -/
theorem fence_lets_results_in
    (trace : State.trace {} commands = (before ++ first :: between) ++ event :: later)
    (released : first.Releases c) (writes : c.kind ≠ .read)
    (quiet : ∀ outcome, ¬ Accepted between c first.verdict.number outcome)
    (report : event.command = .report c.name first.verdict.number outcome)
    (result : outcome = .done ∨ outcome = .failed) : event.verdict.code = .ok := by
  obtain ⟨s, moment, answered⟩ := Moment.at trace
  obtain ⟨e, stored, out, latest, -⟩ := moment.reaches.evolves.still_out released writes quiet
  rw [answered, report, ← latest]
  exact State.result_accepted stored out result

namespace Witness.Fence

/-- Run 3 lies under 2 under 1. Attempt 2 runs inside attempt 1, on a lease of its own. Attempt 1
has a lease until 30 and times out at 50. -/
def nested (rest : List (Nat × Command)) : List Event :=
  State.trace {} ([(0, .begin 1 1 none 30 (some 50)), (0, .begin 2 2 (some 1) 99 none),
    (0, .enter 2 (some 1)), (0, .enter 3 (some 2))] ++ rest)

def inner : Command := .submit { charge 3 1 with attempt := 2 }

def last (rest : List (Nat × Command)) : Option (Code × Reason) :=
  (nested rest).getLast?.map fun event => (event.verdict.code, event.verdict.reason)

theorem live_attempt_gets_its_permit :
    last [(29, inner)] = some (.released, .none) ∧
    last [(29, .renew 1 30), (49, inner), (49, inner)] = some (.resent, .none) := by decide

theorem cancelled_grandparent_stops_it :
    Cancelled (nested [(0, .cancel 1)]) 3 ∧ ¬ Cancelled (nested [(0, .cancel 3)]) 1 ∧
    last [(0, .cancel 1), (0, inner)] = some (.refused, .cancelled) := by decide

/-- The outer attempt finishes, loses its lease, regains it too late, or times out. -/
theorem ended_outer_attempt_stops_it :
    ∀ rest ∈ [[(0, .finish 1 true), (0, inner)], [(30, inner)], [(30, .renew 1 30), (30, inner)],
      [(29, .renew 1 30), (50, inner)], [(0, inner), (30, inner)]],
      last rest = some (.refused, .fenced) := by decide

theorem over_is_reachable :
    Over (nested []) 30 2 ∧ Over (nested [(29, .renew 1 30)]) 50 1 ∧
      Over (nested [] ++ [⟨0, .finish 1 true, { code := .ok }⟩]) 0 1 :=
  let outer : Event := ⟨0, .begin 1 1 none 30 (some 50), { code := .ok }⟩
  let inner : Event := ⟨0, .begin 2 2 (some 1) 99 none, { code := .ok }⟩
  have began : Began (nested []) 1 1 none (some 50) := ⟨[], outer, 30, some 50, by decide⟩
  ⟨.enclosed (client := 2) (deadline := none) ⟨[outer], inner, 99, none, by decide⟩
      (.lostLease began (by decide)),
    .timedOut (client := 1) (outer := none) (deadline := 50) ⟨[], outer, 30, some 50, by decide⟩
      (by decide),
    .finished began rfl⟩

theorem result_is_recorded_after_cancel :
    last [(0, inner), (1, .cancel 1), (200, .report ⟨3, 7⟩ 1 .done), (200, inner)] =
      some (.replayed, .none) := by decide

end Witness.Fence

end Effectgate
