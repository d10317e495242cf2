import Thm.Lemmas.Store

/-! What the first stage of a submit says about the state. -/

namespace Effectgate.State

variable {s : State} {c : Submit} {e rival : Effect}

abbrev recalled (s : State) (c : Submit) : Recall :=
  recall (s.found c) (s.mismatch c) ((s.know c.name.run).fence c)

theorem recall_proceed {found mismatch fence} : recall found mismatch fence = .proceed ↔
    mismatch = false ∧ fence = .none ∧ (found = .free ∨ found = .reading) := by
  cases found <;> cases mismatch <;> cases fence <;> decide

theorem recall_resend {found mismatch fence} :
    recall found mismatch fence = .resend ↔ mismatch = false ∧ found = .resent ∧ fence = .none := by
  cases found <;> cases mismatch <;> cases fence <;> decide

theorem name_rival (h : s.rival c = some rival) : rival.name ≠ c.name := by
  unfold State.rival at h
  grind [Option.filter_eq_some_iff]

/-- A submit is answered from its own effect only when no rival is in the way. -/
theorem subject_of_name (h : (s.subject c).name = c.name) :
    s.subject c = s.own c ∧ ∀ rival, s.rival c = some rival → rival.status = .repeatable := by
  unfold subject at *
  cases found : s.rival c with
  | none => simp
  | some rival => grind [name_rival found]

/-- What holds of a submit that `recall` lets through, and of its effect `e`. -/
structure Proceeds (s : State) (c : Submit) (e : Effect) : Prop where
  own : s.own c = e
  name : e.name = c.name
  business : e.business = c.business
  call : c.call = e.proposed ∨ c.call = e.call
  status : e.status = .ready ∨ e.status = .held ∨ e.status = .repeatable ∨
    (e.status = .running ∧ e.kind = .read)
  unfenced : (s.know c.name.run).fence c = .none
  unrivalled : ∀ rival, s.rival c = some rival → rival.status = .repeatable

theorem proceeds_of_recalled (h : s.recalled c = .proceed) : s.Proceeds c (s.own c) := by
  obtain ⟨fits, unfenced, found⟩ := recall_proceed.1 h
  have named : (s.subject c).name = c.name := by
    have : (s.subject c).status = .repeatable → s.subject c = s.own c := by
      unfold subject
      cases s.rival c <;> grind
    grind [State.found, name_own]
  obtain ⟨subject, unrivalled⟩ := subject_of_name named
  simp only [mismatch, Effect.fits] at fits
  exact ⟨rfl, name_own, by grind, by grind, by grind [State.found], unfenced, unrivalled⟩

theorem running_of_resend (h : s.recalled c = .resend) :
    s.effect? c.name = some (s.subject c) ∧ (s.subject c).status = .running ∧
      (s.subject c).attempt = c.attempt ∧ (s.subject c).ticket = c.ticket := by
  have found := (recall_resend.1 h).2.1
  have named : (s.subject c).name = c.name := by grind [State.found]
  have := (subject_of_name named).1
  rcases s.own_stored_or_new c with _ | new
  · grind [State.found]
  · grind [State.found, new.status]

end Effectgate.State
