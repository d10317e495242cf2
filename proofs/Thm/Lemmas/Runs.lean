import Thm.Runs
import Thm.Lemmas.WellFormed

/-!
The state's clock and run tree are the observer's. `Reaches past s` is the way in: it gives `now`,
`lineage`, `root`, `sameTree`, `isCancelled` and `wellFormed`, and `Reaches.at` finds it in a trace.
-/

namespace Effectgate

open History

/-- The parts of the state that only `enter`, `cancel`, `know` and time change. -/
structure State.SameRuns (s t : State) : Prop where
  now : t.now = s.now
  runs : t.runs = s.runs
  cancelled : t.cancelled = s.cancelled

theorem lookup_cons {α} {key other : Nat} {value : α} {rest} :
    ((key, value) :: rest).lookup other = if other = key then some value else rest.lookup other := by
  by_cases same : other = key
  · simp [same]
  · simp [List.lookup_cons, same, beq_false_of_ne]

namespace State

variable {s t : State} {e : Effect} {c : Submit} {run other : Nat}

theorem SameRuns.lineage (h : SameRuns s t) : t.lineage = s.lineage := by
  funext run; simp [State.lineage, h.runs]

theorem SameRuns.root (h : SameRuns s t) : t.root = s.root := by
  funext run; simp [State.root, h.lineage]

theorem SameRuns.isCancelled (h : SameRuns s t) : t.isCancelled = s.isCancelled := by
  funext run; simp [State.isCancelled, h.lineage, h.cancelled]

theorem SameRuns.put (h : SameRuns s t) : SameRuns s (t.put e) := by
  unfold State.put; split <;> exact ⟨h.1, h.2, h.3⟩

theorem SameRuns.keep (h : SameRuns s t) : SameRuns s (t.keep e) := by
  have := h.put (e := e)
  unfold State.keep; split <;> exact ⟨this.1, this.2, this.3⟩

local macro "same_runs" : tactic =>
  `(tactic| ((repeat' split) <;>
      first | exact ⟨rfl, rfl, rfl⟩ | exact .put ⟨rfl, rfl, rfl⟩ | exact .keep ⟨rfl, rfl, rfl⟩))

theorem sameRuns_submit : SameRuns s (s.submit c).1 := by
  simp only [submit, judgeSubmit, scheduleSubmit]; same_runs

theorem sameRuns_apply (s : State) (command : Command) :
    match command with
    | .submit c => SameRuns (s.know c.name.run) (s.apply command).1
    | .enter .. | .cancel _ => True
    | _ => SameRuns s (s.apply command).1 := by
  cases command <;> simp only [apply, onEffect]
  case submit => exact sameRuns_submit
  case report name _ _ | decide name _ _ _ _ | withdraw name =>
    cases s.effect? name <;> simp only [Option.map, Option.getD, report, decide, withdraw] <;>
      same_runs
  all_goals (try simp only [begin, finish]); same_runs

@[simp] theorem now_know : (s.know run).now = s.now := by unfold know; split <;> rfl

@[simp] theorem cancelled_know : (s.know run).cancelled = s.cancelled := by
  unfold know; split <;> rfl

theorem lookup_know : (s.know run).runs.lookup other =
    if other = run then some ((s.runs.lookup run).getD []) else s.runs.lookup other := by
  unfold know; cases h : s.runs.lookup run <;> grind

@[simp] theorem lineage_know : (s.know run).lineage other = s.lineage other := by
  grind [lineage, lookup_know]

@[simp] theorem root_know : (s.know run).root other = s.root other := by simp [root]

@[simp] theorem isCancelled_know : (s.know run).isCancelled other = s.isCancelled other := by
  simp [isCancelled]

@[simp] theorem now_apply {command} : (s.apply command).1.now = s.now := by
  have := s.sameRuns_apply command
  cases command
  case enter => simp only [apply, enter]; (repeat' split) <;> simp
  case cancel => simp [apply]
  all_goals simpa using this.now

theorem cancelled_apply {command} :
    run ∈ (s.apply command).1.cancelled ↔ run ∈ s.cancelled ∨ command = .cancel run := by
  have := s.sameRuns_apply command
  cases command
  case enter => simp only [apply, enter]; (repeat' split) <;> simp
  case cancel => simp [apply]; grind
  all_goals simp [this.cancelled]

/-- A run that has been heard of keeps its ancestors for good. -/
theorem lookup_apply {command ancestors} (known : s.runs.lookup run = some ancestors) :
    (s.apply command).1.runs.lookup run = some ancestors := by
  have := s.sameRuns_apply command
  cases command
  case enter => simp only [apply, enter]; (repeat' split) <;> grind [lookup_know]
  case cancel => grind [apply, lookup_know]
  all_goals rw [this.runs]; grind [lookup_know]

/-- Each run's ancestors are its parent's lineage, and cancelled runs have been heard of. -/
structure Forest (s : State) : Prop where
  parent : ∀ run parent rest, s.runs.lookup run = some (parent :: rest) →
    s.runs.lookup parent = some rest
  known : ∀ run ∈ s.cancelled, s.runs.lookup run ≠ none

theorem Forest.add (h : s.Forest) {ancestors} (fresh : s.runs.lookup run = none)
    (under : ∀ parent rest, ancestors = parent :: rest → s.runs.lookup parent = some rest) :
    Forest { s with runs := (run, ancestors) :: s.runs } := by
  constructor <;> simp only [lookup_cons]
  · intro child parent rest found
    have : s.runs.lookup parent = some rest := by
      split at found
      · exact under _ _ (Option.some.inj found)
      · exact h.parent _ _ _ found
    rwa [if_neg (by rintro rfl; simp [fresh] at this)]
  · intro other mem
    split
    · simp
    · exact h.known other mem

theorem Forest.know (h : s.Forest) (run) : (s.know run).Forest := by
  unfold State.know
  split
  · exact h
  · exact h.add (Option.not_isSome_iff_eq_none.1 ‹_›) (by simp)

theorem Forest.same (h : s.Forest) (same : SameRuns s t) : t.Forest :=
  ⟨same.runs ▸ h.1, same.runs ▸ same.cancelled ▸ h.2⟩

theorem Forest.apply (h : s.Forest) (command) : (s.apply command).1.Forest := by
  have same := s.sameRuns_apply command
  cases command
  case submit => exact (h.know _).same same
  case enter run parent =>
    cases parent with
    | none => exact h.know _
    | some parent =>
      simp only [State.apply, enter]
      (repeat' split) <;> try exact h
      refine (h.know parent).add (by rw [lookup_know]; grind) ?_
      rintro _ _ ⟨⟩
      simp [lookup_know]
  case cancel run =>
    refine ⟨(h.know run).1, fun other mem => ?_⟩
    have := h.known other
    simp only [State.apply, lookup_know] at *
    grind
  all_goals exact h.same same

theorem lineage_apply (h : s.Forest) (command) : (s.apply command).1.lineage run =
    match command with
    | .enter child (some parent) =>
      if child = run ∧ (s.apply command).2.code = .ok ∧ !s.isCancelled run
      then run :: s.lineage parent else s.lineage run
    | _ => s.lineage run := by
  have same := s.sameRuns_apply command
  cases command
  case enter child parent =>
    cases parent with
    | none => simp [apply, enter]
    | some parent =>
      simp only [apply, enter]
      cases found : s.runs.lookup child with
      | none =>
        have : s.isCancelled child = false := by grind [isCancelled, lineage, h.known child]
        grind [lineage, lookup_know]
      | some ancestors =>
        obtain _ | ⟨head, rest⟩ := ancestors
        · grind
        · grind [lineage, h.parent child head rest found]
  case cancel => exact lineage_know
  all_goals simp [same.lineage]

end State

/-- The gate can be in state `s`, between or within steps, when the commands of `past` have been
applied and the clock shows `now`. -/
inductive Reaches : List Event → Nat → State → Prop
  | start : Reaches [] 0 {}
  | advance {past now s} (time) : Reaches past now s → Reaches past (max now time) (s.advance time)
  | apply {past now s} (time command) : Reaches past now s →
    Reaches (past ++ [⟨time, command, (s.apply command).2⟩]) now (s.apply command).1.sweep

@[simp] theorem History.clock_concat {past event} :
    clock (past ++ [event]) = max (clock past) event.time := by simp [clock]

theorem State.reaches (commands) :
    Reaches (trace {} commands) (clock (trace {} commands)) (after {} commands) :=
  trace_induction (motive := fun past s => Reaches past (clock past) s) .start
    (fun _ _ time command h => by rw [clock_concat]; exact (h.advance time).apply time command) _

/-- Any event of a trace is one step, from the state after the commands before it. -/
theorem State.trace_split {s : State} {commands before event later}
    (h : s.trace commands = before ++ event :: later) :
    ∃ first rest, commands = first ++ (event.time, event.command) :: rest ∧ s.trace first = before ∧
      event.verdict = ((s.after first).step event.time event.command).2 ∧
      ((s.after first).step event.time event.command).1.trace rest = later := by
  induction before generalizing s commands with
  | nil =>
    obtain _ | ⟨⟨time, command⟩, rest⟩ := commands <;> cases h
    exact ⟨[], rest, rfl, rfl, rfl, rfl⟩
  | cons head before ih =>
    obtain _ | ⟨⟨time, command⟩, rest⟩ := commands
    · cases h
    · obtain ⟨rfl, tail⟩ := List.cons.inj h
      obtain ⟨first, rest, rfl, rfl, holds⟩ := ih tail
      exact ⟨(time, command) :: first, rest, rfl, rfl, holds⟩

namespace Reaches

variable {past : List Event} {time : Nat} {s : State}

/-- The state in which an event of a trace got its verdict. -/
theorem «at» {commands before event later}
    (h : State.trace {} commands = before ++ event :: later) :
    ∃ s, Reaches before (clock (before ++ [event])) s ∧
      event.verdict = (s.apply event.command).2 := by
  obtain ⟨first, _, -, rfl, verdict, -⟩ := State.trace_split h
  exact ⟨_, clock_concat ▸ (State.reaches first).advance event.time, verdict⟩

theorem evolves (h : Reaches past time s) : Evolves {} past s := by
  induction h with
  | start => exact .start
  | advance time _ ih => exact ih.drift (State.drifts_advance _ time)
  | apply _ command _ ih => exact (ih.apply (State.applies _ command)).drift (State.drifts_sweep _)

theorem wellFormed (h : Reaches past time s) : s.WellFormed :=
  h.evolves.wellFormed State.wellFormed_initial

theorem now (h : Reaches past time s) : s.now = time := by
  induction h with
  | start => rfl
  | advance _ _ ih => exact ih ▸ rfl
  | apply _ _ _ ih => exact State.now_apply.trans ih

theorem forest (h : Reaches past time s) : s.Forest := by
  induction h with
  | start => constructor <;> simp
  | advance _ _ ih => exact ⟨ih.1, ih.2⟩
  | apply _ command _ ih => exact ⟨(ih.apply command).1, (ih.apply command).2⟩

theorem cancelled (h : Reaches past time s) (run) : run ∈ s.cancelled ↔ cancels past run := by
  induction h with
  | start => simp [cancels]
  | advance _ _ ih => exact ih
  | apply _ _ _ ih => exact State.cancelled_apply.trans (by simp [ih, cancels])

theorem lineage (h : Reaches past time s) (run) : s.lineage run = lineage past run := by
  induction h generalizing run with
  | start => rfl
  | advance _ _ ih => exact ih run
  | @apply past _ s _ command h ih =>
    refine (State.lineage_apply h.forest command).trans ?_
    have : cancels past.reverse = cancels past := by funext run; simp [cancels]
    simp only [History.lineage] at ih
    simp only [History.lineage, List.reverse_concat, lineageBack, State.isCancelled, ih, this,
      h.cancelled, Bool.decide_eq_true]
    rcases command with _ | _ | _ | _ | ⟨_, _ | _⟩ <;> rfl

theorem root (h : Reaches past time s) (run) : s.root run = root past run := by
  simp [State.root, History.root, h.lineage]

theorem sameTree (h : Reaches past time s) (a b) : s.root a = s.root b ↔ SameTree past a b := by
  simp [h.root]

theorem isCancelled (h : Reaches past time s) (run) : s.isCancelled run ↔ Cancelled past run := by
  simp [State.isCancelled, h.lineage, h.cancelled, cancels, Cancelled]

/-- The run of every stored effect has been heard of, so `lookup_apply` fixes its lineage. -/
theorem known (h : Reaches past time s) {name e} (stored : s.effect? name = some e) :
    ∃ ancestors, s.runs.lookup name.run = some ancestors := by
  induction h generalizing e with
  | start => cases stored
  | @advance _ _ s time _ ih =>
    obtain _ | ⟨_, _, old, _⟩ := (s.drifts_advance time).effect? name
    · grind
    · exact ih old
  | @apply _ _ s _ command _ ih =>
    show ∃ ancestors, (s.apply command).1.runs.lookup name.run = some ancestors
    cases old : s.effect? name with
    | some _ => exact (ih old).imp fun _ => State.lookup_apply
    | none =>
      have := (s.apply command).1.drifts_sweep.effect? name
      obtain ⟨_, effects, -⟩ | ⟨move, source, effects, -⟩ := s.applies command
      · grind [State.effect?_congr (name := name) effects]
      · rw [State.effect?_congr effects, State.effect?_put, move.name] at this
        cases command
        case submit c =>
          rw [(s.sameRuns_apply (.submit c)).runs, State.lookup_know,
            if_pos (by grind [move.proceeds.name])]
          exact ⟨_, rfl⟩
        all_goals grind [Command.isSubmit]

end Reaches

end Effectgate
