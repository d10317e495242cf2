import Thm.Events

/-! The clock and the run tree, as an observer works them out from the events `past`. -/

namespace Effectgate.History

/-- The latest time that any command has carried. -/
def clock (past : List Event) : Nat := past.foldl (fun now event => max now event.time) 0

/-- Some event cancels this very run. -/
def cancels (past : List Event) (run : Nat) : Bool := past.any (·.command = .cancel run)

/-- `lineage`, from the newest event back. An accepted `enter` puts a run under its parent, except
that a run which is already cancelled is answered `ok` and stays where it is. -/
def lineageBack : List Event → Nat → List Nat
  | [], run => [run]
  | event :: earlier, run =>
    match event.command with
    | .enter child (some parent) =>
      if child = run ∧ event.verdict.code = .ok ∧ !(lineageBack earlier run).any (cancels earlier)
      then run :: lineageBack earlier parent
      else lineageBack earlier run
    | _ => lineageBack earlier run

/-- The run, its parent, and so on up to the root of its tree. -/
def lineage (past : List Event) (run : Nat) : List Nat := lineageBack past.reverse run

def root (past : List Event) (run : Nat) : Nat := (lineage past run).getLastD run

abbrev SameTree (past : List Event) (a b : Nat) : Prop := root past a = root past b

/-- The run or one of its ancestors has been cancelled. -/
abbrev Cancelled (past : List Event) (run : Nat) : Prop :=
  ∃ ancestor ∈ lineage past run, ∃ event ∈ past, event.command = .cancel ancestor

end Effectgate.History
