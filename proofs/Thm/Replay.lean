import Thm.Lemmas.Rest
import Thm.Witnesses

/-! # Replaying the journal rebuilds the state -/

namespace Effectgate

/-- The commands as the journal records them: a time that runs backwards is clamped to the clock. -/
def recorded (now : Nat) : List (Nat × Command) → List (Nat × Command)
  | [] => []
  | (time, command) :: rest => (max now time, command) :: recorded (max now time) rest

/-- A row of the journal: commands that share one time. -/
abbrev Row := Nat × List Command

def Row.records (row : Row) : List (Nat × Command) := row.2.map (row.1, ·)

namespace State

/-- Commands applied one after another, with no `advance` between them. -/
def batch (s : State) : List Command → State × List Verdict
  | [] => (s, [])
  | command :: rest =>
    let result := (s.apply command).1.sweep.batch rest
    (result.1, (s.apply command).2 :: result.2)

/-- Replay as the kernel does it, with one `advance` for each row. -/
def replay (s : State) : List Row → State × List Verdict
  | [] => (s, [])
  | row :: rest =>
    let first := (s.advance row.1).batch row.2
    let result := first.1.replay rest
    (result.1, first.2 ++ result.2)

/-- The state and the verdicts that live traffic leads to. -/
def live (s : State) (commands : List (Nat × Command)) : State × List Verdict :=
  (s.after commands, (s.trace commands).map (·.verdict))

private theorem live_cons (s : State) (time command rest) : s.live ((time, command) :: rest) =
    (((s.step time command).1.live rest).1,
      (s.step time command).2 :: ((s.step time command).1.live rest).2) := rfl

private theorem live_recorded (s : State) (commands) :
    s.live (recorded s.now commands) = s.live commands := by
  induction commands generalizing s with
  | nil => rfl
  | cons timed rest ih =>
    obtain ⟨time, command⟩ := timed
    have same : s.step (max s.now time) command = s.step time command := by
      simp only [step, advance, ← Nat.max_assoc, Nat.max_self]
    have now : (s.step time command).1.now = max s.now time := now_apply
    rw [recorded, live_cons, live_cons, same, ← now, ih]

private theorem live_row {s : State} {time rows} (nested : s.Nested) (command commands)
    (ih : ∀ t : State, t.Nested → t.live (List.flatMap Row.records rows) = t.replay rows) :
    s.live (List.flatMap Row.records ((time, command :: commands) :: rows)) =
      s.replay ((time, command :: commands) :: rows) := by
  have applied := (nested.advance time).apply command
  refine (live_cons s time command (List.flatMap Row.records ((time, commands) :: rows))).trans ?_
  induction commands generalizing s command with
  | nil => exact congrArg (fun r : State × List Verdict => (r.1, _ :: r.2)) (ih _ applied.sweep)
  | cons next commands more =>
    have still : (s.step time command).1.advance time = (s.step time command).1 :=
      applied.atRest.advance_eq (Nat.le_trans (Nat.le_max_right s.now time)
        (Nat.le_of_eq (now_apply (s := s.advance time)).symm))
    have := (live_cons ..).trans <|
      more (s := (s.step time command).1) applied.sweep next ((applied.sweep.advance time).apply next)
    rw [replay, still] at this
    exact congrArg (fun r : State × List Verdict => (r.1, (s.step time command).2 :: r.2)) this

end State

/-- Start from a new gate, or from the state after any `earlier` commands. However the records of
the later commands are cut into rows, replay gives the state and the verdicts of the live run.
A row with no command is excepted: it is no record of anything. -/
theorem replay_rebuilds_state (earlier commands : List (Nat × Command)) (rows : List Row)
    (journal : rows.flatMap Row.records = recorded (State.after {} earlier).now commands)
    (filled : ∀ row ∈ rows, row.2 ≠ []) :
    (State.after {} earlier).replay rows = (State.after {} earlier).live commands := by
  rw [← State.live_recorded, ← journal]
  have nested := (State.reaches earlier).atRest.1
  clear journal
  generalize State.after {} earlier = s at nested
  induction rows generalizing s with
  | nil => rfl
  | cons row rows ih =>
    obtain ⟨time, _ | ⟨command, commands⟩⟩ := row
    · exact absurd rfl (filled _ List.mem_cons_self)
    · exact (State.live_row nested _ _ fun t nested =>
        (ih (fun row mem => filled row (.tail _ mem)) t nested).symm).symm

/-- A second sweep changes nothing, which is why a row needs only one `advance`. -/
theorem sweep_is_idempotent (commands : List (Nat × Command)) :
    (State.after {} commands).sweep = State.after {} commands :=
  (State.reaches commands).atRest.2.sweep_eq

/-- A clock that steps back puts two commands in one row, and a lease lapses before the next. -/
theorem Witness.rows_are_reachable :
    let start : Command := .begin 1 1 none 30 none
    let pay : Command := .submit (charge 1 1)
    let rows : List Row := [(5, [start, pay]), (35, [pay])]
    rows.flatMap Row.records = recorded 0 [(5, start), (3, pay), (35, pay)] ∧
      (State.replay {} rows).2.map (·.code) = [.ok, .released, .inDoubt] := by decide

end Effectgate
