import Thm.Lemmas.Ageing

/-! A sweep leaves nothing for the next one to do. -/

namespace Effectgate

namespace State

variable {s : State}

structure AtRest (s : State) : Prop where
  attempts : ∀ a ∈ s.attempts, a.life = .active → s.Sound a
  running : ∀ e ∈ s.effects, e.status = .running → (s.attempt? e.attempt).any (s.leased ·.client)
  waiting : ∀ e ∈ s.effects, e.waiting →
    ¬ s.isCancelled e.name.run ∧ (0 < e.holds → s.now < e.expires)
  ready : ∀ e ∈ s.effects, e.status = .ready → s.doomed e → s.approved e

private theorem sound_sweep (nested : s.Nested) :
    ∀ a ∈ s.sweep.attempts, a.life = .active → s.sweep.Sound a := by
  intro _ listed active
  obtain ⟨a, mem, rfl⟩ := List.mem_map.1 (attempts_sweep_eq ▸ listed)
  have kept {b} (sound : s.Sound b) : s.fenceOne b = b := by
    rw [fenceOne, if_neg fun h => h.2 sound]
  have ⟨alive, sound⟩ : a.life = .active ∧ s.Sound a := by
    simp only [fenceOne] at active
    split at active
    · cases active
    · next spared => exact ⟨active, Classical.not_not.1 fun unsound => spared ⟨active, unsound⟩⟩
  rw [kept sound]
  refine ⟨sound.1, fun o outer => ?_⟩
  obtain ⟨b, found, within⟩ := nested a mem alive o outer
  have timely : s.inTime b := by simpa [found] using sound.2 o outer
  rw [attempt?_sweep_eq, found, Option.map_some, kept ⟨timely, fun _ h => sound.2 _ (within h)⟩]
  exact timely

private theorem closed (s : State) : ∀ e ∈ s.closeEffects.effects,
    (e.status = .running → (s.attempt? e.attempt).any (s.leased ·.client)) ∧
    (e.waiting → ¬ s.isCancelled e.name.run ∧ (0 < e.holds → s.now < e.expires)) := by
  intro _ mem
  obtain ⟨e, -, rfl⟩ := List.mem_map.1 mem
  repeat' split
  · simp only [Effect.take, settle, Effect.waiting]; split <;> simp
  · simp [Effect.refuse, Effect.waiting]
  · simp [Effect.refuse, Effect.waiting]
  · grind

/-- A refusal with the group makes no hold fall, so it dooms nothing further. -/
private theorem followers {e} (mem : e ∈ s.refuseFollowers.effects) (live : e.status ≠ .refused) :
    e ∈ s.effects ∧ (e.status = .ready → s.refuseFollowers.doomed e → s.approved e) := by
  have doomed : s.refuseFollowers.doomed e → s.doomed e := by
    simp only [doomed, List.any_eq_true]
    rintro ⟨_, listed, fallen⟩
    obtain ⟨h, mem, rfl⟩ := List.mem_map.1 listed
    split at fallen
    · simp [Effect.fallen, Effect.refuse] at fallen
    · exact ⟨h, mem, fallen⟩
  obtain ⟨x, mem, same⟩ := List.mem_map.1 mem
  split at same
  · exact absurd (same ▸ rfl) live
  · grind

theorem Nested.atRest (nested : s.Nested) : s.sweep.AtRest where
  attempts := sound_sweep nested
  running e mem running := (closed s.fenceAttempts e (followers mem (by simp [running])).1).1 running
  waiting e mem waiting :=
    (closed s.fenceAttempts e (followers mem (by grind [Effect.waiting])).1).2 waiting
  ready e mem ready := (followers mem (by simp [ready])).2 ready

theorem AtRest.sweep_eq (rest : s.AtRest) : s.sweep = s := by
  have fixed {α} {f : α → α} {xs : List α} (h : ∀ x ∈ xs, f x = x) : xs.map f = xs :=
    (List.map_congr_left h).trans (List.map_id _)
  have attempts : s.fenceAttempts = s := by
    rw [fenceAttempts, mapAttempts, fixed fun a mem => if_neg ?_]
    have := rest.attempts a mem
    grind
  have effects : s.closeEffects = s := by
    rw [closeEffects, mapEffects, fixed fun e mem => ?_]
    grind [rest.running e mem, rest.waiting e mem]
  have followers : s.refuseFollowers = s := by
    rw [refuseFollowers, mapEffects, fixed fun e mem => if_neg ?_]
    grind [rest.ready e mem]
  rw [sweep, attempts, effects, followers]

theorem Nested.advance (nested : s.Nested) (time) : (s.advance time).Nested :=
  Nested.sweep (s := { s with now := max s.now time }) nested

theorem Nested.atRest_advance (nested : s.Nested) (time) : (s.advance time).AtRest :=
  Nested.atRest (s := { s with now := max s.now time }) nested

theorem AtRest.advance_eq (rest : s.AtRest) {time} (past : time ≤ s.now) : s.advance time = s := by
  rw [advance, Nat.max_eq_left past]; exact rest.sweep_eq

end State

theorem Reaches.atRest {past now s} (h : Reaches past now s) : s.Nested ∧ s.AtRest := by
  induction h with
  | start => exact ⟨by simp [State.Nested], by constructor <;> simp⟩
  | advance time _ ih => exact ⟨ih.1.advance time, ih.1.atRest_advance time⟩
  | apply _ command _ ih => exact ⟨(ih.1.apply command).sweep, (ih.1.apply command).atRest⟩

end Effectgate
