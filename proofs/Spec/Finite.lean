/-! Types whose values can be listed, so that a function on them can be written out as a table. -/

namespace Effectgate

class Finite (α : Type) where
  /-- A value's position in this list is its number in the journal: only ever append. -/
  all : List α
  complete : ∀ x, x ∈ all

macro "finite " type:ident " := " "[" values:term,* "]" : command =>
  `(instance : Finite $type := ⟨[$values,*], by intro x; cases x <;> decide⟩)

finite Bool := [false, true]

instance {α β : Type} [Finite α] [Finite β] : Finite (α × β) where
  all := Finite.all.flatMap fun a => Finite.all.map fun b => (a, b)
  complete := by intro (a, b); simp [Finite.complete]

/-- One row for each possible input. -/
def tabulate {α β : Type} [Finite α] (f : α → β) : List (α × β) :=
  Finite.all.map fun x => (x, f x)

end Effectgate
