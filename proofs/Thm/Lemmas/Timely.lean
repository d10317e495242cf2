import Thm.Lemmas.Quiet
import Thm.Lemmas.Runs

/-!
`Timely` is `Reaches` with each command applied at its own time, which is what deadlines need.
`Timely.induct` follows one effect from before it is admitted, and `Meets` places an event.
-/

namespace Effectgate

open History

inductive Timely : List Event → Nat → State → Prop
  | start : Timely [] 0 {}
  | advance {past now s} (time) : Timely past now s → Timely past (max now time) (s.advance time)
  | apply {past s} {event : Event} : Timely past (timeOf past event) s →
    event.verdict = (s.apply event.command).2 →
    Timely (past ++ [event]) (timeOf past event) (s.apply event.command).1.sweep

variable {past before later : List Event} {event : Event} {now : Nat} {s t : State} {e e' : Effect}
  {name : Name} {c : Submit} {command : Command} {verdict : Verdict}

theorem Timely.reaches (h : Timely past now s) : Reaches past now s := by
  induction h with
  | start => exact .start
  | advance time _ ih => exact ih.advance time
  | @apply _ _ event _ verdict ih => simpa [← verdict] using ih.apply event.time event.command

theorem State.timely (commands) :
    Timely (trace {} commands) (clock (trace {} commands)) (after {} commands) :=
  trace_induction (motive := fun past s => Timely past (clock past) s) .start
    (fun _ s time command h =>
      .apply (s := s.advance time) (by simpa [timeOf] using h.advance time) rfl) _

namespace State

private theorem holdTime_put : (s.put e).holdTime = s.holdTime := by unfold put; split <;> rfl

private theorem holdTime_keep : (s.keep e).holdTime = s.holdTime := by
  unfold keep; split <;> exact holdTime_put

@[simp] theorem holdTime_know {run} : (s.know run).holdTime = s.holdTime := by
  unfold know; split <;> rfl

theorem holdTime_apply : (s.apply command).1.holdTime =
    match command with | .configure time => max time 1 | _ => s.holdTime := by
  cases command <;> simp only [apply, onEffect]
  case report name _ _ | decide name _ _ _ _ | withdraw name =>
    cases s.effect? name <;> simp only [Option.map, Option.getD, report, decide, withdraw] <;>
      (repeat' split) <;> simp only [holdTime_put]
  all_goals
    (try simp only [submit, judgeSubmit, scheduleSubmit, enter, begin, finish]) <;>
    (repeat' split) <;>
    simp only [holdTime_put, holdTime_keep, holdTime_know, witness, mapAttempts, renew]

theorem isCancelled_kept {run} (h : s.isCancelled run) : (s.apply command).1.isCancelled run := by
  simp only [isCancelled, lineage, List.any_eq_true, decide_eq_true_eq, cancelled_apply] at *
  cases found : s.runs.lookup run
  · grind
  · grind [lookup_apply (command := command) found]

end State

theorem Timely.holdTime (h : Timely past now s) : s.holdTime = holdTime past := by
  induction h with
  | start => rfl
  | advance _ _ ih => exact ih
  | apply _ _ ih =>
    refine State.holdTime_apply.trans ?_
    simp only [History.holdTime, List.foldl_append, List.foldl_cons, List.foldl_nil, ih]
    split <;> simp_all

/-- An effect to which nothing has happened yet. -/
structure Effect.Fresh (e : Effect) : Prop where
  status : e.status = .ready
  holds : e.holds = 0
  answer : e.answer = none
  call : e.call = e.proposed

/-- `e` is what is stored under its name, or could be admitted under it. -/
def State.Has (s : State) (e : Effect) : Prop :=
  s.effect? e.name = some e ∨ (s.effect? e.name = none ∧ e.Fresh)

theorem State.has_stored (stored : s.effect? name = some e) : s.Has e :=
  .inl (name_of_effect? stored ▸ stored)

theorem State.has_own (s : State) (c : Submit) : s.Has (s.own c) := by
  cases stored : s.effect? c.name
  · exact .inr ⟨by simpa, by constructor <;> simp [own, stored]⟩
  · exact own_of_effect? stored ▸ has_stored stored

theorem State.has_some (s : State) (name : Name) : ∃ e, e.name = name ∧ s.Has e :=
  ⟨_, name_own, s.has_own ⟨name, 0, 0, 0, .once, .allow, true, false, false, none, none, []⟩⟩

theorem State.Has.stored (h : s.Has e) (changed : e.status ≠ .ready ∨ 0 < e.holds) :
    s.effect? e.name = some e :=
  h.resolve_right fun ⟨_, fresh⟩ => by grind [fresh.status, fresh.holds]

theorem State.Has.wellFormed (h : s.Has e) (wf : s.WellFormed) : e.WellFormed :=
  h.elim (wf.effects _ _) fun ⟨_, fresh⟩ => by constructor <;> simp [fresh.status, fresh.answer]

/-- `Drift`, with the cause of each refusal. -/
inductive Wears (now : Nat) (cancelled : Prop) (e : Effect) : Effect → Prop
  | lapse : e.status = .running →
    Wears now cancelled e
      { e with status := if e.kind = .read then .repeatable else .doubt, outcome := .lapsed }
  | refuse (reason) : (e.status = .ready ∨ e.status = .held) ∧
      (reason = .cancelled ∧ cancelled ∨ reason = .expired ∧ e.expires ≤ now ∨
        reason = .group ∧ e.status = .ready) →
    Wears now cancelled e { e with status := .refused, reason }

/-- What an event that does not move `e` can say of it. -/
abbrev Passes (e : Effect) (event : Event) : Prop :=
  event.command.effect = some e.name →
    event.verdict.code ≠ .ok ∧ event.verdict.code ≠ .released ∧
    (event.verdict.code = .held → e.status = .held ∧ event.verdict.number = e.holds) ∧
    (event.verdict.code = .waiting → event.verdict.reason = .taken) ∧
    (event.verdict.code = .refused → event.verdict.reason = .denied →
      e.status = .refused ∧ e.reason = .denied)

theorem Quiet.passes (h : Quiet s event.command event.verdict) (has : s.Has e) : Passes e event := by
  obtain ⟨time, command, verdict⟩ := event
  dsimp only at h
  cases h <;> grind [Command.effect, State.Has, Effect.hold, Effect.verdict]

theorem Move.effect (h : Move s e command verdict e') : command.effect = some e.name := by
  cases command
  case submit => simp [Command.effect, h.proceeds.name]
  all_goals cases h <;> rfl

theorem State.has_source
    (source : s.effect? e.name = some e ∨
      (s.effect? e.name = none ∧ ∃ c, command = .submit c ∧ s.own c = e)) : s.Has e :=
  source.elim .inl fun ⟨_, c, _, own⟩ => own ▸ s.has_own c

private theorem has_mapEffects {P : Effect → Prop} {f} (h : ∀ e, s.Has e → P e)
    (named : ∀ e, (f e).name = e.name) (keeps : ∀ e, P e → P (f e)) :
    ∀ e, (s.mapEffects f).Has e → P e := by
  intro e has
  rw [State.Has, State.effect?_mapEffects named] at has
  cases stored : s.effect? e.name with
  | none => exact h e (.inr (by simpa [stored] using has))
  | some old => grind [h old (State.has_stored stored)]

private theorem has_sweep {P : Effect → Prop} (h : ∀ e, s.Has e → P e)
    (wear : ∀ e e', P e → Wears s.now (s.isCancelled e.name.run) e e' → P e') :
    ∀ e, s.sweep.Has e → P e := by
  refine has_mapEffects (has_mapEffects (s := s.fenceAttempts) h ?_ fun e holds => ?_) ?_
    fun e holds => ?_
  · grind [Effect.take, Effect.refuse]
  · repeat' split
    · exact wear _ _ holds (.lapse (by grind))
    · exact wear _ _ holds (.refuse _ ⟨by grind [Effect.waiting], .inl ⟨rfl, And.right ‹_›⟩⟩)
    · have : s.fenceAttempts.now = s.now := rfl
      exact wear _ _ holds (.refuse _ (by grind [Effect.waiting]))
    · exact holds
  · grind [Effect.refuse]
  · split
    · exact wear _ _ holds (.refuse _ (by grind))
    · exact holds

/-- To know something of every effect, follow it through each thing that can happen. The motive is
told the events, the time, and whether the effect's run is cancelled. -/
theorem Timely.induct {motive : List Event → Nat → Prop → Effect → Prop}
    (h : Timely past now s) (has : s.Has e)
    (start : ∀ cancelled e, e.Fresh → motive [] 0 cancelled e)
    (wait : ∀ past now now' (cancelled cancelled' : Prop) e, motive past now cancelled e →
      now ≤ now' → (cancelled → cancelled') → motive past now' cancelled' e)
    (wear : ∀ past now cancelled e e', motive past now cancelled e → Wears now cancelled e e' →
      motive past now cancelled e')
    (pass : ∀ past now cancelled e event, motive past now cancelled e → e.WellFormed →
      Passes e event → motive (past ++ [event]) now cancelled e)
    (move : ∀ past now cancelled s e e' time command verdict, motive past now cancelled e →
      e.WellFormed → command.effect = some e.name → s.now = timeOf past ⟨time, command, verdict⟩ →
      s.holdTime = History.holdTime past → Move s e command verdict e' →
      motive (past ++ [⟨time, command, verdict⟩]) now cancelled e') :
    motive past now (s.isCancelled e.name.run) e := by
  have sweep {past} {s : State} (h : ∀ e, s.Has e → motive past s.now (s.isCancelled e.name.run) e) :
      ∀ e, s.sweep.Has e → motive past s.now (s.isCancelled e.name.run) e :=
    has_sweep h fun e e' holds wears => by
      have := wear _ _ _ _ _ holds wears
      cases wears <;> exact this
  induction h generalizing e with
  | start => exact start _ _ (has.resolve_left nofun).2
  | @advance past now s time h ih =>
    obtain rfl := h.reaches.now
    exact sweep (s := { s with now := max s.now time })
      (fun e has => wait _ _ _ _ _ _ (ih has) (Nat.le_max_left ..) id) e has
  | @apply past s event h verdict ih =>
    have now := h.reaches.now
    have wf := h.reaches.wellFormed
    rw [← now, ← State.now_apply (command := event.command)]
    refine sweep (fun e has => ?_) e has
    refine wait _ (timeOf past event) _ (s.isCancelled e.name.run) _ _ ?_ (by simp [now])
      State.isCancelled_kept
    obtain ⟨quiet, effects⟩ | @⟨old, new, moved, source, effects⟩ := s.acts event.command
    · have has : s.Has e := by simpa only [State.Has, State.effect?_congr effects] using has
      exact pass _ _ _ _ _ (ih has) (has.wellFormed wf) ((verdict ▸ quiet).passes has)
    · rw [State.Has, State.effect?_congr effects, State.effect?_put, moved.name] at has
      split at has
      · obtain rfl : new = e := by simpa using has
        have has := State.has_source source
        exact moved.name ▸ move _ _ _ s _ _ _ _ _ (ih has) (has.wellFormed wf) moved.effect now
          h.holdTime (verdict ▸ moved)
      · exact pass _ _ _ _ _ (ih has) (State.Has.wellFormed has wf) (by grind [moved.effect])

/-- In a trace, `event` came between `before` and `later`, and got its verdict in state `s`. -/
structure Meets (before : List Event) (event : Event) (later : List Event) (s : State) : Prop where
  timely : Timely before (timeOf before event) s
  verdict : event.verdict = (s.apply event.command).2
  state : s = (State.after {} (before.map fun e => (e.time, e.command))).advance event.time
  trace : ∃ commands, State.trace {} commands = before ++ event :: later
  rest : ∃ commands, (s.apply event.command).1.sweep.trace commands = later

theorem State.commands_of_trace (s : State) (commands) :
    (s.trace commands).map (fun e => (e.time, e.command)) = commands := by
  induction commands generalizing s <;> simp [trace, *]

theorem State.after_append (s : State) (first rest) :
    s.after (first ++ rest) = (s.after first).after rest := by
  induction first generalizing s <;> simp [after, *]

theorem State.meets {commands} (h : trace {} commands = before ++ event :: later) :
    ∃ s, Meets before event later s := by
  obtain ⟨first, rest, -, rfl, verdict, later⟩ := trace_split h
  exact ⟨(after {} first).advance event.time,
    by simpa [timeOf] using (timely first).advance event.time, verdict,
    by rw [commands_of_trace], ⟨_, h⟩, rest, later⟩

theorem Meets.reaches (h : Meets before event later s) : Reaches before (timeOf before event) s :=
  h.timely.reaches

theorem Meets.applies (h : Meets before event later s) :
    Applies s event.command event.verdict (s.apply event.command).1 := h.verdict ▸ s.applies _

/-- What lies between two events of one trace. -/
theorem Meets.evolves {between second} (h : Meets before event (between ++ second :: later) s)
    (next : Meets (before ++ event :: between) second later t) :
    Evolves (s.apply event.command).1.sweep between t := by
  obtain ⟨_, trace⟩ := h.rest
  obtain ⟨commands, _, -, rfl, -⟩ := State.trace_split trace
  rw [next.state, List.map_append, List.map_cons, State.commands_of_trace, State.after_append]
  obtain rfl := h.state
  exact (State.evolves _ commands).drift (State.drifts_advance ..)

theorem Meets.step (h : Meets before event later s) :
    Evolves s [event] (s.apply event.command).1.sweep :=
  (Evolves.start.apply h.applies).drift (State.drifts_sweep _)

/-- A sweep leaves nothing waiting that is cancelled or past its time. -/
theorem Meets.live (h : Meets before event later s) (stored : s.effect? name = some e)
    (waiting : e.status = .ready ∨ e.status = .held) :
    s.isCancelled e.name.run = false ∧ (0 < e.holds → timeOf before event < e.expires) := by
  rw [← h.reaches.now]
  obtain ⟨t, rfl⟩ : ∃ t : State, s = t.sweep := ⟨_, h.state⟩
  obtain ⟨closed, mem, same⟩ := List.mem_map.1 (State.mem_of_effect? stored)
  obtain rfl : closed = e := by grind [Effect.refuse]
  obtain ⟨old, -, changed⟩ := List.mem_map.1 mem
  clear same mem stored
  have : (old.take .running .lapsed).waiting = false := by
    cases kind : old.kind <;> simp [Effect.take, settle, Effect.waiting, kind]
  have : t.sweep.now = t.fenceAttempts.now := rfl
  have : t.sweep.isCancelled closed.name.run = t.fenceAttempts.isCancelled closed.name.run := rfl
  grind [Effect.refuse, Effect.waiting]

/-- A submit that is released, or that waits within its own run, has moved its effect. -/
theorem Meets.move (h : Meets before event later s) (submit : event.command = .submit c)
    (loud : event.verdict.code = .released ∨
      (event.verdict.code = .waiting ∧ event.verdict.reason ≠ .taken)) :
    ∃ e', Move s (s.own c) (.submit c) event.verdict e' ∧
      (s.apply event.command).1.effect? c.name = some e' := by
  have verdict := h.verdict
  rw [submit] at verdict ⊢
  obtain ⟨quiet, -⟩ | ⟨move, -, effects⟩ := s.acts (.submit c)
  · rw [← verdict] at quiet
    generalize event.verdict = verdict at quiet loud
    cases quiet <;> grind [Effect.hold, Effect.verdict]
  · refine ⟨_, move.proceeds.own ▸ verdict ▸ move, ?_⟩
    simp [State.effect?_congr effects, State.effect?_put, move.name, move.proceeds.name]

theorem Evolves.stays_refused {events} (h : Evolves s events t) (stored : s.effect? name = some e)
    (refused : e.status = .refused) : t.effect? name = some e := by
  suffices ∃ e', t.effect? name = some e' ∧ e' = e by simpa
  refine h.follow (motive := fun _ e' => e' = e) stored rfl ?_ (by grind) ?_
  · rintro _ _ _ rfl drift
    cases drift <;> grind
  · rintro _ _ _ _ _ _ _ rfl - move
    cases move with
    | accept settled => grind [open_of_settle settled]
    | _ => grind [State.Proceeds]

theorem State.submit_of_refused (stored : s.effect? c.name = some e) (refused : e.status = .refused) :
    (s.apply (.submit c)).2.code = .refused := by
  have : s.found c = .refused := by simp [found, subject, rival, own_of_effect? stored, refused]
  simp only [apply, submit, found_know, this]
  cases (s.know c.name.run).mismatch c <;> rfl

theorem Meets.alwaysRefused (h : Meets before event later s) (has : s.Has e)
    (refused : e.status = .refused) : AlwaysRefused (event :: later) e.name := by
  have stored := has.stored (by simp [refused])
  intro next mem c submit named
  obtain rfl | mem := List.mem_cons.1 mem
  · rw [h.verdict, submit, State.submit_of_refused (named ▸ stored) refused]
  · obtain ⟨between, rest, rfl⟩ := List.append_of_mem mem
    obtain ⟨_, trace⟩ := h.trace
    obtain ⟨t, meets⟩ := State.meets (before := before ++ event :: between) (by simpa using trace)
    have stored := (h.evolves meets).stays_refused (h.step.stays_refused stored refused) refused
    rw [meets.verdict, submit]
    exact State.submit_of_refused (named ▸ stored) refused

end Effectgate
