import Thm.Lemmas.Twin
import Thm.Witnesses

/-! # No blind twin -/

namespace Effectgate

open History

variable {commands : List (Nat × Command)} {before between later : List Event}
  {first second : Event} {a b : Submit}

/-- Another attempt released `a` and has not finished cleanly. Either no outcome has been accepted
since, or there is a result that `b`'s attempt has neither been handed nor said that it has. -/
def History.Unseen (past since : List Event) (a : Submit) (permit : Nat) (b : Submit) : Prop :=
  a.attempt ≠ b.attempt ∧
  (∀ event ∈ past, ¬ (event.command = .finish a.attempt true ∧ event.verdict.code = .ok)) ∧
  ((∀ outcome, ¬ Accepted since a permit outcome) ∨
    (∃ outcome, Accepted since a permit outcome ∧
      (outcome = .done ∨ outcome = .failed ∨ outcome = .happened)) ∧
    a.name ∉ b.seen ∧ ∀ event ∈ past, ¬ event.Shows b.attempt a.name)

/-- Let a `once` call be released, and be in doubt or unseen. The same call, as submitted or as an
approver edited it, is not released under another key in the same run tree. If that key is new and
no business key, the call is held as a twin or refused.

Excepted is a key for which a person has approved a hold, even one raised for another reason. -/
theorem no_blind_twin {past : List Event} (history : past = before ++ first :: between)
    (trace : State.trace {} commands = past ++ second :: later)
    (released : first.Releases a) (submit : second.command = .submit b)
    (once : a.kind = .once ∧ b.kind = .once) (other : a.name ≠ b.name)
    (identical : b.call = a.call ∨ first.verdict.call = some b.call)
    (tree : SameTree past a.name.run b.name.run)
    (blind : InDoubt a first.verdict.number past (clock (past ++ [second])) ∨
      Unseen past between a first.verdict.number b)
    (unapproved : ∀ event ∈ past, ∀ hold call,
      event.command = .decide b.name hold .approve call false → event.verdict.code ≠ .ok) :
    second.verdict.code ≠ .released ∧
    (b.business = false → (∀ event ∈ past, ∀ c, event.command = .submit c → c.name ≠ b.name) →
      second.verdict.code = .refused ∨
        (second.verdict.code = .held ∧ second.verdict.reason = .twin)) := by
  obtain ⟨s, moment, answered⟩ := Moment.at trace
  have evolves := moment.reaches.evolves
  have writes : a.kind ≠ .read := by simp [once.1]
  obtain ⟨o, stored, records, unknown⟩ :
      ∃ o, s.effect? a.name = some o ∧ o.Records first a ∧ (s.judging b).blind b.attempt o := by
    obtain doubt | ⟨elsewhere, unclean, outcome⟩ := blind
    · obtain ⟨o, stored, status, latest⟩ := moment.doubt doubt writes
      exact ⟨o, stored, evolves.records (by simp [history]) released stored latest (by simp [status]),
        State.blind_judging (.inl status)⟩
    have unclean x (found : s.attempt? a.attempt = some x) : x.life ≠ .clean := fun clean =>
      let ⟨event, mem, finish⟩ := (moment.attested found).2.1 clean; unclean event mem finish
    obtain quiet | ⟨⟨_, accepted, result⟩, untold, unshown⟩ := outcome
    · obtain ⟨o, stored, out, records⟩ := (history ▸ evolves).still_out released writes quiet
      refine ⟨o, stored, records, State.blind_judging (out.symm.imp_right fun running => ?_)⟩
      have unfinished : (s.effect? a.name).any (·.finished) = false := by
        simp [stored, Effect.finished, running]
      rw [records.2.2.2.1, State.name_of_effect? stored]
      exact ⟨.inl running, elsewhere, unclean, fun _ found saw => by
        simpa [unfinished] using ((moment.attested found).2.2 _ saw).2, fun _ => unfinished⟩
    · obtain ⟨o, stored, finished, records⟩ :=
        (history ▸ evolves).has_result released once.1 accepted result
      refine ⟨o, stored, records, State.blind_judging (.inr ?_)⟩
      rw [records.2.2.2.1, State.name_of_effect? stored]
      exact ⟨.inr finished, elsewhere, unclean, fun _ found saw =>
        let ⟨event, mem, shows⟩ := ((moment.attested found).2.2 _ saw).1; unshown event mem shows,
        (absurd · untold)⟩
  have plain : (s.own b).call = (s.own b).proposed ∧ (s.own b).answer ≠ some .approve := by
    cases found : s.effect? b.name with
    | none => simp [State.own, found]
    | some e =>
      simpa [State.own, found] using (evolves.provenance found).2.resolve_left
        fun ⟨event, mem, _, _, command, ok⟩ => unapproved event mem _ _ command ok
  have stopped (proceeds : s.recalled b = .proceed) :=
    State.twin_is_stopped (s := s.judging b) (b := b) (by simpa using plain.2) <| by
      have call : (s.own b).call = b.call := by
        have := (State.proceeds_of_recalled proceeds).call; omega
      obtain ⟨-, permitted, kind, -, -, proposed, carried⟩ := records
      have same : b.call = o.proposed ∨ b.call = o.call := by
        simp only [carried, Option.some.injEq] at identical; omega
      have root (run) : (s.judging b).root run = s.root run := State.root_know
      refine List.find?_isSome.2 ⟨o, by simpa using State.mem_of_effect? stored, ?_⟩
      simp [once, kind, permitted, State.name_of_effect? stored, other, call, same, root, unknown,
        (moment.reaches.sameTree _ _).2 tree]
  rw [answered, submit]
  simp only [State.apply, State.submit, State.found_know, State.mismatch_know]
  refine ⟨?_, fun ordinary new => ?_⟩
  · split
    case h_10 proceeds => rcases stopped proceeds with h | ⟨h, -⟩ <;> simp [h]
    all_goals simp [Effect.verdict, Effect.permit]
  · have absent : s.effect? b.name = none := Option.eq_none_iff_forall_ne_some.2 fun _ found =>
      let ⟨event, mem, c, command, named⟩ := (evolves.provenance found).1
      new event mem c command named
    have ready : (s.own b).status = .ready := by simp [State.own, absent]
    have free : s.found b = .free := by
      simp [State.found, State.subject, State.rival, ordinary, ready]
    simp only [State.recalled, free, State.own_witness, State.own_know, ready] at stopped ⊢
    revert stopped
    cases s.mismatch b <;> cases (s.know b.name.run).fence b <;> simp [recall]

namespace Witness.Twin

/-- The call that attempt 1 released, under a new key. -/
def twin (attempt : Nat) : Submit := { charge 1 2 with name := ⟨1, 8⟩, attempt, business := false }

def answer (attempt : Nat) (rest : List Command) : Option (Code × Reason) :=
  (State.trace {} (script .once (.begin 2 2 none 30 none :: rest ++ [.submit (twin attempt)])))
    |>.getLast?.map fun event => (event.verdict.code, event.verdict.reason)

/-- The premises that relate the two calls, just before attempt 2 submits the twin. -/
theorem unseen_is_reachable :
    let past := State.trace {} (script .once [.begin 2 2 none 30 none])
    Released past (charge 1 1) 1 ∧ SameTree past 1 (twin 2).name.run ∧
      Unseen past (past.drop 2) (charge 1 1) 1 (twin 2) :=
  ⟨by decide, by decide, by decide, by decide, .inl fun outcome => by cases outcome <;> decide⟩

theorem blind_twin_is_held :
    answer 1 (reports [.interrupted]) = some (.held, .twin) ∧ answer 2 [] = some (.held, .twin) ∧
    answer 2 (reports [.done]) = some (.held, .twin) := by decide

/-- It is released to the same attempt, after a clean finish, a replay, or an approval. -/
theorem knowing_twin_is_released :
    ∀ case ∈ [(1, []), (2, reports [.done] ++ [.finish 1 true]),
      (2, reports [.done] ++ [.submit { charge 1 3 with attempt := 2 }]),
      (2, [.submit (twin 2), .decide ⟨1, 8⟩ 1 .approve 1 false])],
      answer case.1 case.2 = some (.released, .none) := by decide

end Witness.Twin

end Effectgate
