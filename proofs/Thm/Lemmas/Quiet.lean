import Thm.Holds
import Thm.Lemmas.WellFormed

/-! A closer look than `Idle` takes at the verdicts that change no effect. -/

namespace Effectgate

/-- Every verdict that a command can get without a `Move`. -/
inductive Quiet (s : State) : Command → Verdict → Prop
  | held {c e} : s.effect? c.name = some e → e.status = .held → Quiet s (.submit c) e.hold
  | refused {c e} : s.effect? c.name = some e → e.status = .refused →
    Quiet s (.submit c) (e.verdict .refused e.reason)
  | recalled {c v} : v.code = .replayed ∨ v.code = .running ∨ v.code = .resent ∨ v.code = .inDoubt ∨
      (v.code = .waiting ∧ v.reason = .taken) ∨
      (v.code = .refused ∧ (v.reason = .mismatch ∨ v.reason = .cancelled ∨ v.reason = .fenced)) →
    Quiet s (.submit c) v
  | other {command v} : command.isSubmit = false →
    v.code = .unchanged ∨ v.code = .conflict ∨ (v.code = .ok ∧ command.effect = none) →
    Quiet s command v

/-- The result of a command, as far as effects go. -/
inductive Acts (s : State) (command : Command) (result : State × Verdict) : Prop
  | quiet : Quiet s command result.2 → result.1.effects = s.effects → Acts s command result
  | move {e e'} : Move s e command result.2 e' →
    s.effect? e.name = some e ∨ (s.effect? e.name = none ∧ ∃ c, command = .submit c ∧ s.own c = e) →
    result.1.effects = (s.put e').effects → Acts s command result

namespace State

variable {s t : State} {c : Submit} {e e' : Effect} {verdict : Verdict}

theorem own_of_effect? (stored : s.effect? c.name = some e) : s.own c = e := by simp [own, stored]

theorem effect?_own (h : (s.own c).status ≠ .ready) : s.effect? c.name = some (s.own c) :=
  (s.own_stored_or_new c).resolve_right fun new => h new.status

theorem refused_of_recalled (h : s.recalled c = .refusedBefore) :
    s.subject c = s.own c ∧ (s.own c).status = .refused := by
  have : s.found c = .refused := by
    unfold recalled at h
    generalize s.found c = found, s.mismatch c = mismatch, fence .. = fence at h
    revert h
    cases found <;> cases mismatch <;> cases fence <;> decide
  have : (s.subject c).status = .refused := by grind [found]
  have : ∀ e, s.rival c = some e → e.status ≠ .refused := by
    grind [rival, Option.filter_eq_some_iff]
  unfold subject at *
  cases rival : s.rival c <;> grind

private theorem acts_own (move : Move s (s.own c) (.submit c) verdict e')
    (effects : t.effects = ((s.judging c).put e').effects) : Acts s (.submit c) (t, verdict) :=
  .move move (by cases h : s.effect? c.name <;> simp [h] <;> simp [own, h])
    (effects.trans (effects_put_congr (by simp)))

private theorem acts_judgeSubmit (proceeds : s.Proceeds c (s.own c)) :
    Acts s (.submit c) ((s.judging c).judgeSubmit c) := by
  unfold judgeSubmit
  dsimp only
  split <;> rename_i judged <;> try simp only [own_witness, own_know]
  · exact acts_own (.refuse _ proceeds (.inl ⟨judged, rfl⟩)) rfl
  · exact acts_own (.refuse _ proceeds (.inr ⟨judged, rfl⟩)) rfl
  · have held : (s.own c).status = .held := by grind [judge, own_witness, own_know]
    exact .quiet (.held (effect?_own (by simp [held])) held) (by simp)
  · exact acts_own (.hold _ proceeds (.inl ⟨judged, rfl⟩)) effects_keep
  · exact acts_own (.hold _ proceeds (.inr ⟨judged, rfl⟩)) effects_keep
  unfold scheduleSubmit
  dsimp only
  split <;> rename_i scheduled <;> simp only [own_witness, own_know]
  · exact acts_own (.stop proceeds judged scheduled) effects_keep
  · exact acts_own (.wait _ _ proceeds judged (.inl ⟨scheduled, rfl, rfl⟩)) effects_keep
  · exact acts_own (.wait _ _ proceeds judged (.inr ⟨scheduled, rfl, rfl⟩)) effects_keep
  · exact acts_own (.release proceeds judged scheduled) effects_keep

/-- Closes the branches of `apply` in which a command other than a submit changes no effect. -/
local macro "other" : tactic =>
  `(tactic| exact .quiet (.other rfl (by simp [Effect.verdict, Command.effect]))
      (by first | rfl | simp))

private theorem acts_onEffect {command name f} (unsubmitted : command.isSubmit = false)
    (h : ∀ e, s.effect? e.name = some e → e.name = name → Acts s command (f e)) :
    Acts s command (s.onEffect name f) := by
  unfold onEffect
  cases stored : s.effect? name with
  | none => exact .quiet (.other unsubmitted (by simp)) rfl
  | some e => exact h e (name_of_effect? stored ▸ stored) (name_of_effect? stored)

theorem acts (s : State) (command : Command) : Acts s command (s.apply command) := by
  cases command <;> simp only [apply]
  case submit c =>
    simp only [submit, found_know, mismatch_know, subject_know]
    split <;> rename_i recalled
    case h_4 =>
      obtain ⟨subject, refused⟩ := refused_of_recalled recalled
      exact subject ▸ .quiet (.refused (effect?_own (by simp [refused])) refused) effects_know
    case h_10 => exact acts_judgeSubmit (proceeds_of_recalled recalled)
    all_goals exact .quiet (.recalled (by simp [Effect.verdict, Effect.permit])) (by simp)
  case report name permit outcome =>
    refine acts_onEffect rfl fun e stored named => ?_
    subst named
    simp only [report, Effect.take]
    cases settled : settle (s.phase e permit) outcome e.kind
    · exact .move (.ignore settled) (.inl stored) rfl
    · exact .move (.accept settled) (.inl stored) rfl
  case decide name hold answer call denied =>
    refine acts_onEffect rfl fun e stored named => ?_
    subst named
    simp only [decide]
    split <;> rename_i heard
    · obtain ⟨⟨rfl, held⟩, rfl, rfl⟩ := (hear_cases ..).1 heard
      exact .move (.approve held) (.inl stored) rfl
    · obtain ⟨⟨rfl, held⟩, rfl⟩ := (hear_cases ..).2.1 heard
      exact .move (.reject held) (.inl stored) rfl
    · obtain ⟨⟨rfl, held⟩, rfl⟩ := (hear_cases ..).2.2 heard
      exact .move (.reuse _ held (by split <;> simp)) (.inl stored) rfl
    all_goals other
  case withdraw name =>
    refine acts_onEffect rfl fun e stored named => ?_
    subst named
    unfold withdraw
    split
    · exact .move (.withdraw (by grind [Effect.waiting])) (.inl stored) rfl
    · other
  case enter => unfold enter; (repeat' split) <;> other
  case begin => unfold begin; split <;> other
  case finish => unfold finish; split <;> other
  all_goals other

end State

end Effectgate
