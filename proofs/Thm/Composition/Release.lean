import Thm.Changes.Ledger
import Thm.Claims.Promises
import Thm.Limits.Steps
import Thm.Memory.Release

/-!
# The release rule of all the families at once

`Budgeted` is the whole model, and the one that the oracle runs under limits. Unlike the promises of
each family, these theorems cover fresh proposals, calls that a limit stops and a rule's hold time.
-/

namespace Effectgate

variable {time : Nat} {c : Submit} {g : Grounds}

/-- Nothing about effects stands in the way of `c`, in the state `s` that it finds. -/
structure State.LetsThrough (s : State) (c : Submit) : Prop where
  /-- It is the call on record under its key, which is not spent or taken. Only a read may be running. -/
  due : s.mismatch c = false ∧ (s.found c = .free ∨ s.found c = .reading)
  /-- Neither its run nor an ancestor is cancelled, and its attempt is active. -/
  unfenced : s.isCancelled c.name.run = false ∧ s.lives c.attempt .active
  /-- The policy allows it, or asks and has an approval that has not expired. -/
  allowed : c.ruling = .allow ∨ c.ruling = .ask ∧ s.approved (s.own c)
  /-- It is not held itself, and unless it is a read, nor is anything in its run tree. -/
  unbarred : (s.own c).status ≠ .held ∧ (c.kind = .read ∨ s.barrier c.name.run = [])
  /-- Each sibling that has to end before it has ended. -/
  inTurn : s.blocker (s.own c) = none

theorem State.judged_and_scheduled {s : State} (released : (s.judgeSubmit c).2.code = .released) :
    (c.ruling = .allow ∨ c.ruling = .ask ∧ s.approved (s.own c)) ∧
      (s.own c).status ≠ .held ∧ (c.kind = .read ∨ s.barrier c.name.run = []) := by
  simp only [judgeSubmit] at released
  split at released <;> try cases released
  next judged =>
    simp only [scheduleSubmit] at released
    split at released <;> try cases released
    next scheduled =>
      exact ⟨by cases ruled : c.ruling <;> grind [judge], by grind [judge], by grind [schedule]⟩

theorem State.letsThrough_of_released {s : State} (released : (s.step time (.submit c)).2.code = .released) :
    (s.facing time c).LetsThrough c := by
  have inTurn := (of_released released).2.1
  change ((s.facing time c).submit c).2.code = .released at released
  generalize s.facing time c = s at *
  simp only [submit] at released
  split at released <;> try cases released
  next recalled =>
    have ⟨allowed, unbarred⟩ := judged_and_scheduled (s := witness ..) released
    have : s.mismatch c = false ∧ (s.found c = .free ∨ s.found c = .reading) ∧ s.fence c = .none := by
      revert recalled
      cases s.found c <;> cases s.mismatch c <;> cases s.fence c <;> decide
    exact ⟨⟨this.1, this.2.1⟩, by grind [fence], allowed, unbarred, inTurn⟩

/-- How long a new hold would last has no bearing on a release. -/
theorem State.LetsThrough.of_holdTime {s : State} {holdTime : Nat}
    (through : (facing { s with holdTime } time c).LetsThrough c) : (s.facing time c).LetsThrough c := by
  have know (s : State) : know { s with holdTime } c.name.run = { s.know c.name.run with holdTime } := by
    simp only [State.know]; split <;> rfl
  have : facing { s with holdTime } time c = { s.facing time c with holdTime } := know (s.advance time)
  rw [this] at through
  exact ⟨through.1, through.2, through.3, through.4, through.5⟩

/-- Nothing has been written since a read that is on record for `c`, or that it names for the first
time, and no transaction behind those reads is tainted by a retraction. -/
def World.PremisesHold (w : World) (c : Submit) (g : Grounds) : Prop :=
  let named := (w.recorded c).unrecorded (groundsOf c g).premises
  (∀ r ∈ (w.recorded c).reads ++ named, w.memory.Untouched r) ∧
    ∀ t ∈ (w.recorded c).sources ++ w.memory.sources named, w.memory.tainted t = false

/-- The claim's intent is admitted and unexpired, with its token and version, and covers all that it needs. -/
def Claims.Backs (s : Claims) (claim : Claim) : Prop :=
  ∃ i ∈ s.intents, i.declared.id = claim.id ∧ i.standing = .admitted ∧ i.token = claim.token ∧
    i.version = claim.version ∧ s.now < i.expires ∧ ∀ need ∈ claim.needs, ∃ op ∈ i.ops, covers op need

theorem Workspace.backs_of_writes {k : Workspace} {command : Command} {claim : Claim}
    (writes : k.Writes time command claim) : (k.claims.advance time).Backs claim :=
  have ⟨i, wrote⟩ := writes.wrote
  have ⟨id, admitted, token, version⟩ := wrote.holds
  ⟨i, wrote.known, id, admitted, token, version, Claims.unexpired_settle _ i wrote.known admitted, wrote.covered⟩

theorem Workspace.of_released {k : Workspace} {named : Option Claim}
    (released : (k.step time (.world (.effect (.submit c) g) named)).2.code = .released) :
    k.world.Releases time c g ∧ ∀ claim, k.claimFor c named = some claim → (k.claims.advance time).Backs claim := by
  refine ⟨?_, fun claim found => backs_of_writes (command := .world (.effect (.submit c) g) named) ?_⟩
  · simp only [step, submitUnder, pass] at released
    repeat' split at released
    all_goals first | exact released | cases released
  · rw [Writes, released]
    exact .submit found

theorem Kernel.step_memory (k : Kernel) (time : Nat) (command : Command) :
    k.workspace.world.memory.Next (k.step time command).1.workspace.world.memory := by
  obtain ⟨inner, same⟩ := step_is_workspace_step k time command
  obtain ⟨innermost, again⟩ := k.workspace.step_is_world_step time inner
  rw [same, again]
  exact World.step_memory ..

namespace Limits.Budgeted

theorem step_memory (k : Budgeted) (time : Nat) (command : Command) :
    k.kernel.workspace.world.memory.Next (k.step time command).1.kernel.workspace.world.memory := by
  cases command with
  | grant => exact .same
  | kernel command charges holdTime =>
    have lent : k.kernel.workspace.world.memory.Next (k.kernel.stepFor time holdTime command).1.workspace.world.memory := by
      simp only [Kernel.stepFor]
      split
      · exact k.kernel.step_memory time command
      · exact (k.kernel.mapGate ({ · with holdTime })).step_memory time command
    simp only [step]
    repeat' split
    · exact lent
    · exact lent
    · exact .same

theorem memory_kept (commands : List (Nat × Command)) : (run {} commands).kernel.workspace.world.memory.Kept := by
  suffices ∀ k : Budgeted, k.kernel.workspace.world.memory.Kept → (k.run commands).kernel.workspace.world.memory.Kept from
    this {} (World.sound []).1
  induction commands with
  | nil => exact fun _ kept => kept
  | cons first _ ih => exact fun k kept => ih _ (kept.next (k.step_memory first.1 first.2))

/-- Every submit has this form. -/
abbrev submit (c : Submit) (g : Grounds) (named : Option Claim) (charges : List Charge) (holdTime : Nat) : Command :=
  .kernel (.workspace (.world (.effect (.submit c) g) named)) charges holdTime

variable {k : Budgeted} {named : Option Claim} {charges : List Charge} {holdTime : Nat}

theorem kernel_of_released {command : Kernel.Command}
    (released : (k.step time (.kernel command charges holdTime)).2.code = .released) :
    (k.kernel.stepFor time holdTime command).2.code = .released := by
  simp only [step] at released
  repeat' split at released
  · exact released
  · exact released
  · exact absurd released (notNow_releases_nothing _ _)

theorem charges_of_released (released : (k.step time (submit c g named charges holdTime)).2.code = .released) :
    ∀ charge ∈ charges, charge.gauge ≠ .frozen ∧ k.books.isMet (k.request time c charges) charge := fun charge mem =>
  have found : k.release? time (submit c g named charges holdTime) = some (k.request time c charges) := if_pos released
  (release_meets (gauge := charge.gauge) found (List.mem_filter.mpr ⟨mem, by simp⟩)).2

end Limits.Budgeted

open Limits in
/-- **A release passes every family.** After any commands of all the families, a submit is answered
`released` only if, in that one step: it is not fenced or cancelled, the policy or a live approval
allows it, no hold bars it and it has its turn; every premise holds; the claim that it names, or named
before, is live and covers it; and nothing is frozen and each charge is met.

A `resent` permit is no release: it repeats one that was given before, and only the fence stops it. -/
theorem release_passes_every_family {before : List (Nat × Budgeted.Command)} {k : Budgeted} {named : Option Claim}
    {charges : List Charge} {holdTime : Nat} (after : k = Budgeted.run {} before)
    (released : (k.step time (Budgeted.submit c g named charges holdTime)).2.code = .released) :
    let workspace := k.kernel.workspace
    ((workspace.world.answering c).facing time c).LetsThrough c ∧
    workspace.world.PremisesHold c g ∧
    (∀ claim, workspace.claimFor c named = some claim → (workspace.claims.advance time).Backs claim) ∧
    ∀ charge ∈ charges, charge.gauge ≠ .frozen ∧ k.books.isMet (k.request time c charges) charge := by
  intro workspace
  have kept : workspace.world.memory.Kept := by subst after; exact Budgeted.memory_kept before
  obtain ⟨lent, inner⟩ : ∃ lent, ((k.kernel.mapGate ({ · with holdTime := lent })).workspace.step time
      (.world (.effect (.submit c) g) named)).2.code = .released := by
    have inner := Budgeted.kernel_of_released released
    simp only [Kernel.stepFor] at inner
    split at inner
    · exact ⟨k.kernel.gate.holdTime, inner⟩
    · exact ⟨holdTime, inner⟩
  have ⟨world, backed⟩ := Workspace.of_released inner
  have ⟨gate, old, new⟩ := world.checked
  refine ⟨.of_holdTime (holdTime := lent) ?_, ?_, backed, Budgeted.charges_of_released released⟩
  · have through := State.letsThrough_of_released gate
    change (State.facing (if (workspace.world.basisFor c).isStale then _ else _) time c).LetsThrough c at through
    unfold World.answering
    split <;> rename_i stale
    · rwa [if_pos stale] at through
    · rwa [if_neg stale] at through
  · change (workspace.world.recorded c).holds workspace.world.memory = true at old
    change workspace.world.memory.upholds ((workspace.world.recorded c).unrecorded _) = true at new
    simp only [Memory.upholds, Basis.holds] at old new
    exact ⟨fun r mem => kept.untouched (by grind), by grind⟩

open Limits in
/-- A change comes into force only under an effect that is running. A cancel does not stop that body. -/
theorem change_needs_a_running_permit {k : Budgeted} {change holdTime : Nat} {effect : Name} {touches : Touches}
    {charges : List Charge}
    (ok : (k.step time (.kernel (.apply change effect touches) charges holdTime)).2.code = .ok) :
    ((k.kernel.tick time).world.gate.effect? effect).any (·.status = .running) := by
  have applied {l : Ledger} {isRunning : Bool} (ok : (l.apply change touches isRunning).2.code = .ok) : isRunning := by
    grind [Ledger.apply]
  change (k.kernel.stepFor time holdTime (.apply change effect touches)).2.code = .ok at ok
  simp only [Kernel.stepFor] at ok
  split at ok <;> have running := applied ok <;> exact running

end Effectgate
