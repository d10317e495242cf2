import Thm.Attempts
import Thm.Lemmas.Runs

/-! What a command or a sweep does to the attempts and leases. -/

namespace Effectgate

/-- All that an event in state `s` can do to an attempt that exists. -/
structure Ages (s : State) (event : Event) (a a' : Attempt) : Prop where
  id : a'.id = a.id
  client : a'.client = a.client
  outers : a'.outers = a.outers
  deadline : a'.deadline = a.deadline
  active : a'.life = .active → a.life = .active
  clean : a'.life = .clean →
    a.life = .clean ∨ (event.command = .finish a.id true ∧ event.verdict.code = .ok)
  saw : ∀ name ∈ a'.saw,
    name ∈ a.saw ∨ (event.Shows a.id name ∧ (s.effect? name).any (·.finished))

theorem Ages.refl {s event a} : Ages s event a a := by constructor <;> simp +contextual

namespace State

variable {s t : State} {e : Effect} {c : Submit} {a : Attempt} {id run : Nat} {event : Event}

theorem attempt?_map {f : Attempt → Attempt} (h : t.attempts = s.attempts.map f)
    (same : ∀ a, (f a).id = a.id) : t.attempt? id = (s.attempt? id).map f := by
  simp [attempt?, h, List.find?_map, Function.comp_def, same]

theorem of_attempt? (h : s.attempt? id = some a) : a ∈ s.attempts ∧ a.id = id :=
  ⟨List.mem_of_find?_eq_some h, by simpa using List.find?_some h⟩

private theorem frame_put : (s.put e).attempts = s.attempts ∧ (s.put e).leases = s.leases := by
  unfold put; split <;> exact ⟨rfl, rfl⟩

private theorem frame_keep : (s.keep e).attempts = s.attempts ∧ (s.keep e).leases = s.leases := by
  unfold keep; split <;> exact frame_put

theorem frame_know : (s.know run).attempts = s.attempts ∧ (s.know run).leases = s.leases := by
  unfold know; split <;> exact ⟨rfl, rfl⟩

private theorem frame_judgeSubmit :
    (s.judgeSubmit c).1.attempts = s.attempts ∧ (s.judgeSubmit c).1.leases = s.leases := by
  simp only [judgeSubmit, scheduleSubmit]
  (repeat' split) <;> first | exact frame_keep | exact frame_put | exact ⟨rfl, rfl⟩

private theorem frame_submit : (s.submit c).1.leases = s.leases ∧
    ((s.submit c).1.attempts = s.attempts ∨
      ∃ names, (s.submit c).1.attempts = (s.witness c.attempt names).attempts ∧ ∀ name ∈ names,
        name ∈ c.seen ∨ ((s.submit c).2.code = .replayed ∧ (s.submit c).2.subject = some name)) := by
  simp only [submit]
  split
  case h_5 => exact ⟨rfl, .inr ⟨_, rfl, by simp [Effect.verdict]⟩⟩
  case h_10 => exact ⟨frame_judgeSubmit.2, .inr ⟨_, frame_judgeSubmit.1, fun _ => .inl⟩⟩
  all_goals exact ⟨rfl, .inl rfl⟩

private theorem frame_apply (s : State) (command : Command) :
    match command with
    | .submit _ | .begin .. | .finish .. | .renew .. => True
    | _ => (s.apply command).1.attempts = s.attempts ∧ (s.apply command).1.leases = s.leases := by
  cases command <;> simp only [apply, onEffect, and_self]
  case report name _ _ | decide name _ _ _ _ | withdraw name =>
    cases s.effect? name <;> simp only [Option.map, Option.getD, report, decide, withdraw] <;>
      (repeat' split) <;> first | exact frame_put | simp
  case enter => unfold enter; (repeat' split) <;> first | exact frame_know | simp
  case cancel => exact frame_know

theorem leases_apply (answered : event.verdict = (s.apply event.command).2) (client) :
    (s.apply event.command).1.leases.lookup client =
      ((event.leaseFor client).map (s.now + ·)).or (s.leases.lookup client) := by
  obtain ⟨time, command, verdict⟩ := event
  dsimp only at *
  subst answered
  have frame := s.frame_apply command
  cases command <;> simp only [Event.leaseFor]
  case submit => simp [apply, frame_submit.1, frame_know.2]
  case begin => simp only [apply, begin]; split <;> simp [renew, lookup_cons]; grind
  case finish => simp only [apply, finish]; split <;> rfl
  case renew => simp only [apply, renew, lookup_cons]; grind
  all_goals simp [frame.2]

/-- An event ages every attempt, unless it is an accepted `begin`, which adds one. -/
theorem attempts_apply (answered : event.verdict = (s.apply event.command).2) :
    (∃ f, (s.apply event.command).1.attempts = s.attempts.map f ∧ (∀ a, Ages s event a (f a)) ∧
      ∀ id client outer lease timeout,
        event.command = .begin id client outer lease timeout → event.verdict.code ≠ .ok) ∨
    ∃ id client outer lease timeout, event.command = .begin id client outer lease timeout ∧
      event.verdict.code = .ok ∧ s.attempt? id = none ∧
      (s.apply event.command).1.attempts =
        { id, client, outers := outer.toList ++ ((outer.bind s.attempt?).map (·.outers)).getD [],
          life := if outer.all (s.lives · .active) then .active else .broken,
          deadline := timeout.map (s.now + ·) } :: s.attempts := by
  obtain ⟨time, command, verdict⟩ := event
  dsimp only at *
  subst answered
  have frame := s.frame_apply command
  cases command
  case submit c =>
    left
    obtain same | ⟨names, witnessed, shown⟩ := (frame_submit (s := s.know c.name.run) (c := c)).2
    · exact ⟨(·), by simp [apply, same, frame_know.1], fun _ => .refl, by simp⟩
    · simp only [witness, mapAttempts, frame_know.1, effect?_congr effects_know] at witnessed
      refine ⟨_, witnessed, fun a => ?_, by simp⟩
      split
      · refine ⟨rfl, rfl, rfl, rfl, (·), .inl, fun name mem => (List.mem_append.1 mem).imp_right ?_⟩
        rw [List.mem_filter]
        exact fun ⟨mem, finished⟩ => ⟨⟨c, rfl, Eq.symm ‹_›, shown name mem⟩, finished⟩
      · exact .refl
  case begin id client outer lease timeout =>
    simp only [apply, begin]
    split
    · exact .inl ⟨(·), by simp, fun _ => .refl, by simp⟩
    · exact .inr ⟨_, _, _, _, _, rfl, rfl, Option.not_isSome_iff_eq_none.1 ‹_›, rfl⟩
  case finish id clean =>
    simp only [apply, finish]
    split
    · refine .inl ⟨_, rfl, fun a => ?_, by simp⟩
      by_cases named : a.id = id
      · constructor <;> cases clean <;> simp +contextual [named]
      · rw [if_neg named]; exact .refl
    · exact .inl ⟨(·), by simp, fun _ => .refl, by simp⟩
  case renew => exact .inl ⟨(·), by simp [apply, renew], fun _ => .refl, by simp⟩
  all_goals exact .inl ⟨(·), by simp [frame.1], fun _ => .refl, by simp⟩

/-- The attempt and all that enclose it are in time. -/
abbrev Sound (s : State) (a : Attempt) : Prop :=
  s.inTime a ∧ ∀ o ∈ a.outers, (s.attempt? o).any s.inTime

def fenceOne (s : State) (a : Attempt) : Attempt :=
  { a with life := if a.life = .active ∧ ¬ s.Sound a then .broken else a.life }

theorem attempts_sweep_eq : s.sweep.attempts = s.attempts.map s.fenceOne :=
  List.map_congr_left fun a _ => by
    simp only [fenceOne, Sound, ← List.all_eq_true, ← Bool.and_eq_true, Bool.not_eq_true,
      Bool.not_eq_true']
    split <;> simp_all

theorem attempt?_sweep_eq : s.sweep.attempt? id = (s.attempt? id).map s.fenceOne :=
  attempt?_map attempts_sweep_eq fun _ => rfl

/-- An active attempt lists every attempt that encloses it, so one pass of the fence is enough. -/
def Nested (s : State) : Prop :=
  ∀ a ∈ s.attempts, a.life = .active →
    ∀ o ∈ a.outers, ∃ b, s.attempt? o = some b ∧ b.outers ⊆ a.outers

theorem Nested.map {f : Attempt → Attempt} (h : s.Nested) (mapped : t.attempts = s.attempts.map f)
    (same : ∀ a, (f a).id = a.id ∧ (f a).outers = a.outers ∧
      ((f a).life = .active → a.life = .active)) : t.Nested := by
  intro _ listed active o outer
  obtain ⟨a, mem, rfl⟩ := List.mem_map.1 (mapped ▸ listed)
  obtain ⟨b, found, within⟩ := h a mem ((same a).2.2 active) o ((same a).2.1 ▸ outer)
  exact ⟨f b, by simp [attempt?_map mapped fun a => (same a).1, found],
    by rwa [(same a).2.1, (same b).2.1]⟩

theorem Nested.sweep (h : s.Nested) : s.sweep.Nested :=
  h.map attempts_sweep_eq fun a => ⟨rfl, rfl, by grind [fenceOne]⟩

theorem attempt?_cons (added : t.attempts = a :: s.attempts) :
    t.attempt? id = if a.id = id then some a else s.attempt? id := by
  grind [attempt?]

theorem Nested.apply (h : s.Nested) (command) : (s.apply command).1.Nested := by
  obtain ⟨f, mapped, ages, -⟩ | ⟨id, _, outer, _, _, -, -, fresh, added⟩ :=
    attempts_apply (s := s) (event := ⟨0, command, (s.apply command).2⟩) rfl
  · exact h.map mapped fun a => ⟨(ages a).id, (ages a).outers, (ages a).active⟩
  · intro a mem active o enclosing
    dsimp only at added
    suffices ∃ b, s.attempt? o = some b ∧ b.outers ⊆ a.outers by
      rw [attempt?_cons added, if_neg (by grind)]; exact this
    obtain rfl | mem := List.mem_cons.1 (added ▸ mem)
    · obtain _ | outer := outer
      · simp at enclosing
      · obtain ⟨b, found, alive⟩ : ∃ b, s.attempt? outer = some b ∧ b.life = .active := by
          simpa [lives, Option.any_eq_true] using active
        have := h b (of_attempt? found).1 alive o
        simp [found] at enclosing ⊢
        grind
    · exact h a mem active o enclosing

end State

end Effectgate
