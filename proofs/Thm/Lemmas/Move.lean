import Thm.Events
import Thm.Lemmas.Recall

/-! What a command does to the effects: nothing, or one `Move` of one effect. -/

namespace Effectgate

namespace State

/-- The state in which `judge` and `schedule` read their facts. -/
abbrev judging (s : State) (c : Submit) : State := (s.know c.name.run).witness c.attempt c.seen

abbrev judged (s : State) (c : Submit) : Judge :=
  judge c.ruling ((s.own c).status = .held) (s.approved (s.own c)) (s.doomed (s.own c))
    (s.original c).isSome

abbrev scheduled (s : State) (c : Submit) : Schedule :=
  schedule c.kind (!(s.barrier c.name.run).isEmpty) (s.blocker (s.own c)).isSome c.take

end State

/-- All that a command can do, in state `s`, to the effect `e` that it names, with its verdict. -/
inductive Move (s : State) (e : Effect) : Command → Verdict → Effect → Prop
  | refuse {c} (reason) : s.Proceeds c e →
    ((s.judging c).judged c = .deny ∧ reason = .denied) ∨
      ((s.judging c).judged c = .refuseWithGroup ∧ reason = .group) →
    Move s e (.submit c) { code := .refused, reason, subject := e.name }
      { e with status := .refused, reason }
  | hold {c} (reason) : s.Proceeds c e →
    ((s.judging c).judged c = .holdTwin ∧ reason = .twin) ∨
      ((s.judging c).judged c = .holdForPolicy ∧ reason = .policy) →
    Move s e (.submit c)
      { code := .held, reason, number := e.holds + 1, subject := e.name, call := e.call }
      { e with status := .held, reason, holds := e.holds + 1, answer := none,
               expires := (s.judging c).now + (s.judging c).holdTime,
               original := ((s.judging c).original c).map (·.name) }
  | stop {c} : s.Proceeds c e → (s.judging c).judged c = .proceed →
    (s.judging c).scheduled c = .stop →
    Move s e (.submit c)
      { code := .waiting, reason := .barrier,
        subject := ((s.judging c).barrier c.name.run).head?.map (·.name) }
      { e with behind := e.behind ++
          (((s.judging c).barrier c.name.run).filter (!e.inGroupOf ·)).map (·.name) }
  | wait {c} (reason subject) : s.Proceeds c e → (s.judging c).judged c = .proceed →
    ((s.judging c).scheduled c = .queue ∧ reason = .order ∧
        subject = ((s.judging c).blocker e).map (·.name)) ∨
      ((s.judging c).scheduled c = .admit ∧ reason = .admitted ∧ subject = some e.name) →
    Move s e (.submit c) { code := .waiting, reason, subject } e
  | release {c} : s.Proceeds c e → (s.judging c).judged c = .proceed →
    (s.judging c).scheduled c = .release →
    Move s e (.submit c)
      { code := .released, number := e.permits + 1, subject := e.name, call := e.call }
      { e with status := .running, permits := e.permits + 1, kind := c.kind, attempt := c.attempt,
               ticket := c.ticket, outcome := .pending }
  | accept {permit outcome status} : settle (s.phase e permit) outcome e.kind = some status →
    Move s e (.report e.name permit outcome) { code := .ok, subject := e.name }
      { e with status, outcome }
  | ignore {permit outcome} : settle (s.phase e permit) outcome e.kind = none →
    Move s e (.report e.name permit outcome) { code := .unchanged, subject := e.name } e
  | approve {call} : e.status = .held →
    Move s e (.decide e.name e.holds .approve call false) { code := .ok, subject := e.name }
      { e with status := .ready, call, expires := s.now + s.holdTime, answer := some .approve }
  | reject {call denied} : e.status = .held →
    Move s e (.decide e.name e.holds .reject call denied) { code := .ok, subject := e.name }
      { e with status := .refused, reason := .rejected, answer := some .reject }
  | reuse {call denied} (status) : e.status = .held → status = .done ∨ status = .failed →
    Move s e (.decide e.name e.holds .reuse call denied) { code := .ok, subject := e.name }
      { e with status, answer := some .reuse }
  | withdraw : e.status = .ready ∨ e.status = .held →
    Move s e (.withdraw e.name) { code := .ok, subject := e.name }
      { e with status := .refused, reason := .withdrawn }

def Command.isSubmit : Command → Bool
  | .submit _ => true
  | _ => false

/-- The verdicts that a command can get without changing an effect. -/
structure Idle (s : State) (command : Command) (verdict : Verdict) : Prop where
  unreleased : verdict.code ≠ .released
  unaccepted : ∀ name permit outcome, command = .report name permit outcome → verdict.code ≠ .ok
  resent : verdict.code = .resent →
    ∃ c, command = .submit c ∧ s.recalled c = .resend ∧ verdict = (s.subject c).permit .resent

/-- `State.apply`, as far as effects and owners go. -/
inductive Applies (s : State) (command : Command) (verdict : Verdict) (t : State) : Prop
  | idle : Idle s command verdict → t.effects = s.effects → t.owners = s.owners →
    Applies s command verdict t
  | move {e e'} : Move s e command verdict e' →
    s.effect? e.name = some e ∨ (e.New s ∧ command.isSubmit) →
    t.effects = (s.put e').effects →
    t.owners = (if command.isSubmit ∧ e'.Claims then (e'.name.key, e'.name.run) :: s.owners
      else s.owners) →
    Applies s command verdict t

theorem hear_cases (e : Effect) (hold answer call denied known) :
    let heard := hear (e.stage hold answer call) answer denied known
    let undecided := hold = e.holds ∧ e.status = .held
    (heard = .approve → undecided ∧ answer = .approve ∧ denied = false) ∧
    (heard = .reject → undecided ∧ answer = .reject) ∧
    (heard = .reuse → undecided ∧ answer = .reuse) := by
  have : e.stage hold answer call = .undecided → hold = e.holds ∧ e.status = .held := by
    grind [Effect.stage]
  cases staged : e.stage hold answer call <;> cases answer <;> grind [hear]

namespace State

variable {s : State} {c : Submit} {e e' : Effect} {verdict : Verdict}

private theorem applies_keep (move : Move s (s.own c) (.submit c) verdict e')
    (live : e'.status ≠ .refused) : Applies s (.submit c) verdict ((s.judging c).keep e') :=
  .move move (by simpa [Command.isSubmit] using s.own_stored_or_new c)
    (by rw [effects_keep]; exact effects_put_congr (by simp))
    (by simp [owners_keep live, Command.isSubmit])

private theorem applies_refuse (move : Move s (s.own c) (.submit c) verdict e')
    (refused : e'.status = .refused) : Applies s (.submit c) verdict ((s.judging c).put e') :=
  .move move (by simpa [Command.isSubmit] using s.own_stored_or_new c)
    (effects_put_congr (by simp)) (by simp [refused])

private theorem applies_put {command} (stored : s.effect? e.name = some e)
    (move : Move s e command verdict e') (other : command.isSubmit = false := by rfl) :
    Applies s command verdict (s.put e') :=
  .move move (.inl stored) rfl (by simp [other])

/-- Closes the branches of `apply` that leave effects and owners alone. -/
local macro "idle" : tactic =>
  `(tactic| exact .idle (by constructor <;> simp [Effect.verdict, Effect.hold])
      (by first | rfl | simp) (by first | rfl | simp))

private theorem applies_scheduleSubmit (proceeds : s.Proceeds c (s.own c))
    (judged : (s.judging c).judged c = .proceed) :
    Applies s (.submit c) ((s.judging c).scheduleSubmit c).2 ((s.judging c).scheduleSubmit c).1 := by
  have live : (s.own c).status ≠ .refused := by grind [proceeds.status]
  unfold scheduleSubmit
  dsimp only
  split <;> rename_i scheduled <;> simp only [own_witness, own_know]
  · exact applies_keep (.stop proceeds judged scheduled) live
  · exact applies_keep (.wait _ _ proceeds judged (.inl ⟨scheduled, rfl, rfl⟩)) live
  · exact applies_keep (.wait _ _ proceeds judged (.inr ⟨scheduled, rfl, rfl⟩)) live
  · exact applies_keep (.release proceeds judged scheduled) (by simp)

private theorem applies_judgeSubmit (proceeds : s.Proceeds c (s.own c)) :
    Applies s (.submit c) ((s.judging c).judgeSubmit c).2 ((s.judging c).judgeSubmit c).1 := by
  unfold judgeSubmit
  dsimp only
  split <;> rename_i judged <;> try simp only [own_witness, own_know]
  · exact applies_refuse (.refuse _ proceeds (.inl ⟨judged, rfl⟩)) rfl
  · exact applies_refuse (.refuse _ proceeds (.inr ⟨judged, rfl⟩)) rfl
  · idle
  · exact applies_keep (.hold _ proceeds (.inl ⟨judged, rfl⟩)) (by simp)
  · exact applies_keep (.hold _ proceeds (.inr ⟨judged, rfl⟩)) (by simp)
  · exact applies_scheduleSubmit proceeds judged

private theorem applies_submit :
    Applies s (.submit c) ((s.know c.name.run).submit c).2 ((s.know c.name.run).submit c).1 := by
  simp only [submit, found_know, mismatch_know, subject_know]
  split <;> rename_i recalled
  case h_7 =>
    exact .idle ⟨by simp [Effect.permit, Effect.verdict], by simp, fun _ => ⟨c, rfl, recalled, rfl⟩⟩
      effects_know owners_know
  case h_10 => exact applies_judgeSubmit (proceeds_of_recalled recalled)
  all_goals idle

private theorem applies_onEffect {command name f}
    (h : ∀ e, s.effect? e.name = some e → e.name = name → Applies s command (f e).2 (f e).1) :
    Applies s command (s.onEffect name f).2 (s.onEffect name f).1 := by
  unfold onEffect
  cases stored : s.effect? name with
  | none => idle
  | some e => exact h e (name_of_effect? stored ▸ stored) (name_of_effect? stored)

theorem applies (s : State) (command : Command) :
    Applies s command (s.apply command).2 (s.apply command).1 := by
  cases command <;> simp only [apply]
  case submit => exact applies_submit
  case report name permit outcome =>
    refine applies_onEffect fun e stored named => ?_
    subst named
    simp only [report, Effect.take]
    cases settled : settle (s.phase e permit) outcome e.kind
    · exact applies_put stored (.ignore settled)
    · exact applies_put stored (.accept settled)
  case decide name hold answer call denied =>
    refine applies_onEffect fun e stored named => ?_
    subst named
    simp only [decide]
    split <;> rename_i heard
    · obtain ⟨⟨rfl, held⟩, rfl, rfl⟩ := (hear_cases ..).1 heard
      exact applies_put stored (.approve held)
    · obtain ⟨⟨rfl, held⟩, rfl⟩ := (hear_cases ..).2.1 heard
      exact applies_put stored (.reject held)
    · obtain ⟨⟨rfl, held⟩, rfl⟩ := (hear_cases ..).2.2 heard
      exact applies_put stored (.reuse _ held (by split <;> simp))
    all_goals idle
  case withdraw name =>
    refine applies_onEffect fun e stored named => ?_
    subst named
    unfold withdraw
    split
    · exact applies_put stored (.withdraw (by grind [Effect.waiting]))
    · idle
  case enter => unfold enter; (repeat' split) <;> idle
  case begin => unfold begin; split <;> idle
  case finish => unfold finish; split <;> idle
  all_goals idle

end State

end Effectgate
