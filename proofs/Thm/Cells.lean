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

private theorem finished_never_moves {e e' command verdict} (move : Move s e command verdict e')
    (finished : e.finished) : e' = e := by
  cases move with
  | accept settled => grind [open_of_settle settled, Effect.finished]
  | refuse _ proceeds | hold _ proceeds | stop proceeds | release proceeds =>
    grind [proceeds.status, Effect.finished]
  | _ => grind [Effect.finished]

private theorem finished_stays {events t name e} (h : Evolves s events t)
    (stored : s.effect? name = some e) (finished : e.finished) : t.effect? name = some e := by
  obtain ⟨_, stays, rfl⟩ := h.follow (motive := fun _ x => x = e) stored rfl
    (fun _ _ _ _ drift => by cases drift <;> grind [Effect.finished])
    (fun _ _ _ same _ _ => same)
    (fun _ _ _ _ _ _ _ same _ move => by grind [finished_never_moves move])
  exact stays

/-- `e` is finished, so that its `original` cannot change, and so is that original. -/
private def Reused (s : State) (e : Effect) : Prop :=
  e.finished ∧ ∃ name o, e.original = some name ∧ s.effect? name = some o ∧ o.finished

private theorem Reused.evolves {events t e} (reused : Reused s e) (h : Evolves s events t) :
    Reused t e :=
  let ⟨finished, name, o, original, stored, known⟩ := reused
  ⟨finished, name, o, original, finished_stays h stored known, known⟩

private def ReusesBacked (s : State) : Prop :=
  ∀ name e, s.effect? name = some e → e.answer = some .reuse → Reused s e

private theorem ReusesBacked.drifts {t} (backed : ReusesBacked s) (drifts : Drifts s t) :
    ReusesBacked t := by
  intro name e stored answer
  obtain _ | ⟨old, new, before, _, drift⟩ := drifts.effect? name
  · grind
  · have reused := backed name old before (by cases drift <;> grind)
    have evolves := Evolves.start.drift drifts
    obtain rfl : old = e := by grind [finished_stays evolves before reused.1]
    exact reused.evolves evolves

/-- What `Move.reuse` forgets, read off the verdict. -/
private theorem known_of_accepted_reuse {e : Effect} {hold call denied}
    (stored : s.effect? e.name = some e)
    (accepted : (s.apply (.decide e.name hold .reuse call denied)).2.code = .ok) :
    ∃ name o, e.original = some name ∧ s.effect? name = some o ∧ o.finished := by
  cases earlier : (e.original.bind s.effect?).filter (·.finished) with
  | some o => grind [Option.filter_eq_some_iff, Option.bind_eq_some_iff]
  | none =>
    cases staged : e.stage hold .reuse call <;>
      simp [State.apply, State.onEffect, stored, State.decide, earlier, staged, hear,
        Effect.verdict, -Option.isSome_filter] at accepted

private theorem ReusesBacked.apply (backed : ReusesBacked s) (command : Command) :
    ReusesBacked (s.apply command).1 := by
  intro name e stored answer
  let event : Event := ⟨0, command, (s.apply command).2⟩
  have applies : Applies s event.command event.verdict _ := s.applies command
  refine Reused.evolves ?_ (Evolves.start.apply applies)
  obtain ⟨same, -⟩ | ⟨old, new, rfl, source, stored', move⟩ := applies.effect? name
  · exact backed name e (same ▸ stored) answer
  obtain rfl : new = e := by grind
  by_cases already : old.answer = some .reuse
  · have reused := backed _ old (source.resolve_right fun new => by simp [new.answer] at already)
      already
    exact finished_never_moves move reused.1 ▸ reused
  · change Move s old command (s.apply command).2 new at move
    clear applies stored stored' event
    generalize given : (s.apply command).2 = verdict at move
    cases move with
    | reuse status held ended =>
      have before := source.resolve_right fun new => by simp [new.status] at held
      exact ⟨by grind [Effect.finished], known_of_accepted_reuse (e := old) before (by rw [given])⟩
    | _ => grind

private theorem reuses_backed (commands) (time) :
    ReusesBacked ((State.after {} commands).advance time) := by
  refine .drifts ?_ (State.drifts_advance _ time)
  refine State.trace_induction (motive := fun _ => ReusesBacked) ?_ ?_ commands
  · exact fun _ _ stored => by cases stored
  · exact fun _ t time command backed =>
      ((backed.drifts (t.drifts_advance time)).apply command).drifts (State.drifts_sweep _)

/-- Once an effect's answer is `reuse`, its `original` exists and is finished, and no later
commands change either record. -/
theorem reused_original_stays_finished {name : Name} {e : Effect}
    (reached : s = (State.after {} commands).advance time)
    (stored : s.effect? name = some e) (answer : e.answer = some .reuse) :
    ∃ original o, e.original = some original ∧ s.effect? original = some o ∧ o.finished ∧
      ∀ later, (s.after later).effect? name = some e ∧
        (s.after later).effect? original = some o := by
  obtain ⟨finished, original, o, named, kept, known⟩ :=
    (reached ▸ reuses_backed commands time) name e stored answer
  exact ⟨original, o, named, kept, known, fun later =>
    ⟨finished_stays (s.evolves later) stored finished, finished_stays (s.evolves later) kept known⟩⟩

/-- `hear` is never asked with the stage `same`, the answer `reuse` and `resultKnown` false. Its one
caller is `State.decide`, which computes the stage and `resultKnown` as they are written here. -/
theorem hear_never_sees_same_reuse_without_result {name : Name} {e : Effect} (hold call : Nat)
    (reached : s = (State.after {} commands).advance time) (stored : s.effect? name = some e) :
    ¬ (e.stage hold .reuse call = .same ∧
      ((e.original.bind s.effect?).filter (·.finished)).isSome = false) := by
  intro ⟨same, unknown⟩
  obtain ⟨_, _, original, kept, finished, -⟩ :=
    reused_original_stays_finished reached stored (by grind [Effect.stage])
  simp [original, kept, Option.filter, finished] at unknown

/-- The neighbouring cells are reached: `reuse` of a twin whose original still runs leaves the hold
`undecided` with no result, and once the original is done it leads to `same` with a result. -/
theorem Witness.hear_sees_same_reuse_or_no_result :
    let twin := { Witness.charge 1 2 with name := ⟨1, 8⟩, attempt := 2 }
    let facts (outcomes : List Outcome) :=
      let rest := [.begin 2 1 none 30 none, .submit twin] ++ Witness.reports outcomes ++
        [.decide twin.name 1 .reuse 1 false]
      let s := (State.after {} (Witness.script .once rest)).advance 0
      (s.effect? twin.name).map fun e =>
        (e.stage 1 .reuse 1, ((e.original.bind s.effect?).filter (·.finished)).isSome)
    facts [] = some (.undecided, false) ∧ facts [.done] = some (.same, true) := by
  decide

end Effectgate
