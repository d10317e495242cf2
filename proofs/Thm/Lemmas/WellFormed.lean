import Thm.Lemmas.History
import Thm.Lemmas.Settle

/-! What is true of the effects and owners in every state that the gate reaches. -/

namespace Effectgate

structure Effect.WellFormed (e : Effect) : Prop where
  permitted : e.status = .running ∨ e.status = .doubt ∨ e.status = .repeatable → 0 < e.permits
  pending : e.status = .running → e.outcome = .pending
  unanswered : e.status = .held → 0 < e.holds ∧ e.answer = none
  answered : e.answer ≠ none → 0 < e.holds

structure State.WellFormed (s : State) : Prop where
  names : (s.effects.map (·.name)).Nodup
  serials : s.effects.map (·.serial) = List.range s.effects.length
  effects : ∀ name e, s.effect? name = some e → e.WellFormed
  owners : ∀ name e, s.effect? name = some e → e.Claims → s.owners.lookup name.key = some name.run

variable {s t : State} {e e' : Effect} {c : Submit} {name : Name} {command : Command}
  {verdict : Verdict}

theorem Effect.New.wellFormed (new : e.New s) : e.WellFormed := by
  constructor <;> simp [new.status, new.answer]

theorem Drift.wellFormed (h : Drift e e') (wf : e.WellFormed) : e'.WellFormed := by
  obtain ⟨_, _, _, _⟩ := wf
  cases h <;> constructor <;> grind

theorem Move.wellFormed (h : Move s e command verdict e') (wf : e.WellFormed) : e'.WellFormed := by
  obtain ⟨_, _, _, _⟩ := wf
  cases h with
  | accept settled =>
    have := open_of_settle settled
    have := range_of_settle settled
    constructor <;> grind
  | _ => constructor <;> grind

namespace State

theorem WellFormed.effect?_of_mem (wf : s.WellFormed) (mem : e ∈ s.effects) :
    s.effect? e.name = some e := by
  have names := wf.names
  unfold effect?
  generalize s.effects = effects at *
  induction effects <;> grind

/-- No submit gets past `recall` while another run's effect claims its business key. -/
theorem Proceeds.sole_claimant (proceeds : s.Proceeds c e) (wf : s.WellFormed)
    (business : c.business) (stored : s.effect? name = some e') (claims : e'.Claims)
    (key : name.key = c.name.key) : name = c.name := by
  have owner := wf.owners _ _ stored claims
  have live : (s.own c).status ≠ .refused := by grind [proceeds.status, proceeds.own]
  have named := name_of_effect? stored
  by_cases run : name.run = c.name.run
  · exact congr (congrArg Name.mk run) key
  · refine absurd (proceeds.unrivalled e' ?_) claims.2.1
    simp [rival, business, live, ← key, owner, stored, named, run, claims.2.2]

/-- A field that moves leave alone is the same in the list after `put`, unless the effect is new. -/
theorem WellFormed.map_put {α} (wf : s.WellFormed) (field : Effect → α)
    (stored : s.effect? e.name = some e) (named : e'.name = e.name) (same : field e' = field e) :
    (s.put e').effects.map field = s.effects.map field := by
  simp only [put, named, stored, Option.isSome_some, if_true, mapEffects, List.map_map]
  refine List.map_congr_left fun x mem => ?_
  grind [wf.effect?_of_mem mem]

end State

theorem Drifts.wellFormed (h : Drifts s t) (wf : s.WellFormed) : t.WellFormed := by
  have view := h.effect?
  obtain ⟨owners, f, effects, drift⟩ := h
  refine ⟨?_, ?_, fun name e stored => ?_, fun name e stored claims => ?_⟩
  · simpa [effects, Function.comp_def, fun e => (drift e).name] using wf.names
  · simpa [effects, Function.comp_def, fun e => (drift e).serial] using wf.serials
  all_goals obtain _ | ⟨old, new, before, _, drifted⟩ := view name <;> try grind
  · grind [drifted.wellFormed (wf.effects _ _ before)]
  · exact owners ▸ wf.owners _ _ before (by cases drifted <;> grind)

/-- Only a submit takes a business key: other commands leave a claim with the run that owns it. -/
theorem Move.owner (h : Move s e command verdict e') (other : command.isSubmit = false)
    (claims : e'.Claims) : e.Claims ∨ s.owners.lookup e.name.key = some e.name.run := by
  cases h with
  | accept settled => grind [open_of_settle settled]
  | _ => grind [Command.isSubmit]

theorem Move.proceeds (h : Move s e (.submit c) verdict e') : s.Proceeds c e := by
  cases h <;> assumption

theorem Applies.wellFormed (h : Applies s command verdict t) (wf : s.WellFormed) : t.WellFormed := by
  cases h with
  | idle _ effects owners =>
    obtain ⟨_, _, _, _⟩ := wf
    constructor <;> simp only [State.effect?_congr effects, effects, owners] <;> assumption
  | @move e e' move source effects owners =>
    have view (name) : t.effect? name = if name = e.name then some e' else s.effect? name := by
      rw [State.effect?_congr effects, State.effect?_put, move.name]
    refine ⟨?_, ?_, fun name x stored => ?_, fun name x stored claims => ?_⟩
    · rcases source with stored | ⟨new, _⟩
      · exact effects ▸ wf.map_put _ stored move.name move.name ▸ wf.names
      · simpa [effects, State.put, move.name, new.absent, List.nodup_append, wf.names]
          using State.effect?_eq_none.1 new.absent
    · rcases source with stored | ⟨new, _⟩
      · have same := wf.map_put (·.serial) stored move.name move.serial
        have length := congrArg List.length same
        simp only [List.length_map] at length
        rw [effects, same, length, wf.serials]
      · simp [effects, State.put, move.name, move.serial, new.absent, new.serial, wf.serials,
          List.range_succ]
    · have : e'.WellFormed := move.wellFormed (source.elim (wf.effects _ _) (·.1.wellFormed))
      grind [wf.effects name x]
    · have old := wf.owners name x
      rw [view] at stored
      rw [owners, move.name]
      cases submit : command.isSubmit
      · grind [move.owner submit, wf.owners e.name e]
      · obtain ⟨c, rfl⟩ : ∃ c, command = .submit c := by
          cases command <;> first | exact ⟨_, rfl⟩ | cases submit
        have := move.proceeds.sole_claimant (name := name) (e' := x) wf
        grind [move.proceeds.name, move.proceeds.business, move.business]

theorem Evolves.wellFormed {events} (h : Evolves s events t) (wf : s.WellFormed) : t.WellFormed := by
  induction h with
  | start => exact wf
  | drift _ drifts ih => exact drifts.wellFormed ih
  | apply _ applies ih => exact applies.wellFormed ih

theorem State.wellFormed_initial : State.WellFormed {} := by constructor <;> simp [effect?]

end Effectgate
