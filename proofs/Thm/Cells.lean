import Thm.Lemmas.Runs
import Thm.Witnesses

/-!
# Table cells that no trace reaches

The conformance vectors cannot exercise these cells, because the gate never asks for them. These
theorems speak of the state, since the facts that a rule is given are not observable.
`(State.after {} commands).advance time` is the state in which any next command is applied.
-/

namespace Effectgate

variable {commands : List (Nat × Command)} {time : Nat} {s : State}

/-- `judge` is never asked with `held` and `approved` both true. Its one caller is `judgeSubmit`,
which runs in the state `s.judging c`. -/
theorem judge_never_sees_held_and_approved (c : Submit)
    (reached : s = ((State.after {} commands).advance time).judging c) :
    ¬ ((s.own c).status = .held ∧ s.approved (s.own c)) := by
  have reaches := (State.reaches commands).advance time
  generalize (State.after {} commands).advance time = t at *
  have wf : (t.own c).WellFormed :=
    (t.own_stored_or_new c).elim (reaches.wellFormed.effects _ _) (·.wellFormed)
  simp only [reached, State.own_witness, State.own_know, State.approved]
  exact fun ⟨held, approved⟩ => by simp [(wf.unanswered held).2] at approved

private theorem read_is_never_doubted {events name e} (h : Evolves {} events s)
    (stored : s.effect? name = some e) (read : e.kind = .read) :
    e.status ≠ .doubt ∧ ¬ (e.status = .repeatable ∧ e.outcome = .didNotHappen) := by
  induction h generalizing e with
  | start => cases stored
  | drift _ drifts ih =>
    obtain _ | ⟨_, _, before, _, drift⟩ := drifts.effect? name
    · grind
    · have := ih before
      cases drift <;> grind
  | @apply _ t _ event _ applies ih =>
    obtain ⟨same, -⟩ | ⟨old, new, -, source, stored', move⟩ := applies.effect? name
    · exact ih (same ▸ stored) read
    · obtain rfl : new = e := by grind
      have earlier : old.kind = .read →
          old.status ≠ .doubt ∧ ¬ (old.status = .repeatable ∧ old.outcome = .didNotHappen) :=
        source.elim ih fun new => by simp [new.status]
      obtain ⟨time, command, verdict⟩ := event
      dsimp only at move
      cases move with
      | @accept permit outcome status settled =>
        have : t.phase old permit = .running ∨ t.phase old permit = .over := by
          grind [State.phase]
        rcases this with phase | phase <;> cases outcome <;> simp_all [settle] <;> grind
      | _ => grind

/-- `settle` is never asked about a read in the phases `doubt` and `cleared`. A report asks with
this phase, and the only other caller, the sweep, asks with `running`. -/
theorem settle_never_sees_a_doubted_read {name : Name} {e : Effect} (permit : Nat)
    (reached : s = (State.after {} commands).advance time)
    (stored : s.effect? name = some e) (read : e.kind = .read) :
    s.phase e permit ≠ .doubt ∧ s.phase e permit ≠ .cleared := by
  have := read_is_never_doubted (reached ▸ ((State.reaches commands).advance time).evolves)
    stored read
  grind [State.phase]

namespace Witness

/-- The neighbouring cells are reached: held alone, and approved alone. -/
theorem judge_sees_held_or_approved :
    let ask := { charge 2 2 with name := ⟨2, 8⟩, ruling := .ask }
    let facts (rest : List Command) :=
      let s := ((State.after {} (script .once (.submit ask :: rest))).advance 0).judging ask
      (decide ((s.own ask).status = .held), s.approved (s.own ask))
    facts [] = (true, false) ∧ facts [.decide ask.name 1 .approve 1 false] = (false, true) := by
  decide

/-- The reports that take a `once` call to `doubt` and `cleared` take a read to `over`. -/
theorem settle_sees_other_kinds_doubted :
    let phase (kind : Kind) (outcomes : List Outcome) :=
      let s := (State.after {} (script kind (reports outcomes))).advance 0
      (s.effect? ⟨1, 7⟩).map (s.phase · 1)
    phase .once [.interrupted] = some .doubt ∧ phase .read [.interrupted] = some .over ∧
    phase .once [.interrupted, .didNotHappen] = some .cleared ∧
    phase .read [.interrupted, .didNotHappen] = some .over := by
  decide

end Witness

end Effectgate
