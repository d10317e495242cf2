import Thm.Lemmas.Doubt

/-! What the fence lets through, and what it leaves alone. -/

namespace Effectgate.State

variable {s : State} {c : Submit}

theorem unfenced_of_permit
    (permit : (s.apply (.submit c)).2.code = .released ∨ (s.apply (.submit c)).2.code = .resent) :
    ¬ s.isCancelled c.name.run ∧ ∃ a, s.attempt? c.attempt = some a ∧ a.life = .active := by
  have unfenced : (s.know c.name.run).fence c = .none := by
    simp only [apply, submit] at permit
    split at permit
    case h_7 recalled => exact (recall_resend.1 recalled).2.2
    case h_10 recalled => exact (recall_proceed.1 recalled).2.1
    all_goals simp [Effect.verdict] at permit
  simp only [fence, isCancelled_know, lives, attempt?, frame_know.1] at unfenced
  (repeat' split at unfenced) <;> try cases unfenced
  rename_i uncancelled alive
  obtain ⟨a, found, active⟩ := (Option.any_eq_true _ _).1 alive
  exact ⟨uncancelled, a, found, of_decide_eq_true active⟩

theorem submit_of_fenced (refused : (s.submit c).2.code = .refused)
    (fenced : (s.submit c).2.reason = .fenced) : (s.submit c).1 = s := by
  generalize answer : s.submit c = result at *
  simp only [submit, judgeSubmit, scheduleSubmit] at answer
  (repeat' split at answer) <;> subst answer <;>
    first | rfl | cases refused <;> cases fenced

theorem result_accepted {e : Effect} {name outcome} (stored : s.effect? name = some e)
    (out : e.status = .running ∨ e.status = .doubt) (result : outcome = .done ∨ outcome = .failed) :
    (s.apply (.report name e.permits outcome)).2.code = .ok := by
  rcases out with out | out <;> rcases result with rfl | rfl <;>
    simp [apply, onEffect, stored, report, phase, out, settle, Effect.verdict]

theorem trace_append (s : State) (first rest) :
    s.trace (first ++ rest) = s.trace first ++ (s.after first).trace rest := by
  induction first generalizing s <;> simp [trace, after, *]

end Effectgate.State
