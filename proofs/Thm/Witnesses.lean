import Thm.AtMostOnce

/-!
Traces that meet the premises of the promises, so that none is true for want of a case. Each
exception in `at_most_once` has a trace that needs it.
-/

namespace Effectgate.Witness

/-- An allowed call under business key 7. -/
def charge (run ticket : Nat) (kind : Kind := .once) : Submit :=
  { name := ⟨run, 7⟩, call := 1, attempt := 1, ticket, kind, ruling := .allow, take := true,
    business := true, parallel := false, group := none, parent := none, seen := [] }

/-- Run 1 is released, and then come the other commands. -/
def script (kind : Kind) (rest : List Command) : List (Nat × Command) :=
  (.begin 1 1 none 30 none :: .submit (charge 1 1 kind) :: rest).map (0, ·)

def reports (outcomes : List Outcome) : List Command := outcomes.map (.report ⟨1, 7⟩ 1)

/-- The code and number of each verdict, from the first release on. -/
def verdicts (kind : Kind) (rest : List Command) : List (Code × Nat) :=
  (State.trace {} (script kind rest)).tail.map fun event =>
    (event.verdict.code, event.verdict.number)

/-- The very premises of `at_most_once`, for a `once` tool and two different runs. -/
theorem second_release_is_reachable :
    ∃ commands before first between second later a b,
      State.trace {} commands = before ++ first :: (between ++ second :: later) ∧
      first.Releases a ∧ second.Releases b ∧ a.SameKey b ∧ a.kind = .once ∧ a.name ≠ b.name :=
  let commands := script .once (reports [.notPerformed] ++ [.submit (charge 2 2)])
  let event (i : Nat) := (State.trace {} commands).getD i ⟨0, .tick, { code := .ok }⟩
  ⟨commands, [event 0], event 1, [event 2], event 3, [], charge 1 1, charge 2 2, by decide⟩

theorem released_again_after_not_performed :
    verdicts .once (reports [.notPerformed] ++ [.submit (charge 1 2)]) =
      [(.released, 1), (.ok, 0), (.released, 2)] := by decide

theorem released_again_after_pause :
    verdicts .once (reports [.paused] ++ [.submit (charge 1 2)]) =
      [(.released, 1), (.ok, 0), (.released, 2)] := by decide

theorem released_again_after_did_not_happen :
    verdicts .once (reports [.interrupted, .didNotHappen] ++ [.submit (charge 1 2)]) =
      [(.released, 1), (.ok, 0), (.ok, 0), (.released, 2)] := by decide

theorem released_again_after_idempotent_failure :
    verdicts .idempotent (reports [.failed] ++ [.submit (charge 1 2 .idempotent)]) =
      [(.released, 1), (.ok, 0), (.released, 2)] := by decide

theorem read_is_released_again :
    verdicts .read [.submit (charge 1 2 .read)] = [(.released, 1), (.released, 2)] := by decide

theorem result_is_replayed_to_every_run :
    ∀ outcomes ∈ [[.done], [.failed], [.lapsed, .happened], [.lapsed, .didNotHappen, .done]],
      verdicts .once (reports outcomes ++ [.submit (charge 1 2), .submit (charge 2 3)]) =
        (.released, 1) :: outcomes.map (fun _ => (.ok, 0)) ++ [(.replayed, 0), (.replayed, 0)] := by
  decide

theorem only_the_same_ticket_is_resent :
    verdicts .once [.submit (charge 1 1), .submit (charge 1 2)] =
      [(.released, 1), (.resent, 1), (.running, 0)] := by decide

end Effectgate.Witness
