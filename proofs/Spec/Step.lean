import Spec.Facts

/-! The state machine: `step` takes a time and a command, and gives the next state and a verdict. -/

namespace Effectgate

def Effect.refuse (e : Effect) (reason : Reason) : Effect := { e with status := .refused, reason }

def Effect.take (e : Effect) (phase : Phase) (outcome : Outcome) : Effect :=
  match settle phase outcome e.kind with
  | some status => { e with status, outcome }
  | none => e

def Effect.verdict (e : Effect) (code : Code) (reason : Reason := .none) : Verdict :=
  { code, reason, subject := some e.name }

def Effect.permit (e : Effect) (code : Code) : Verdict :=
  { e.verdict code with number := e.permits, call := some e.call }

def Effect.hold (e : Effect) : Verdict :=
  { e.verdict .held e.reason with number := e.holds, call := some e.call }

namespace State

def mapEffects (s : State) (f : Effect → Effect) : State := { s with effects := s.effects.map f }

def mapAttempts (s : State) (f : Attempt → Attempt) : State := { s with attempts := s.attempts.map f }

/-- Replace the effect of this name, or add it. -/
def put (s : State) (e : Effect) : State :=
  if (s.effect? e.name).isSome then s.mapEffects fun x => if x.name = e.name then e else x
  else { s with effects := s.effects ++ [e] }

/-- As `put`, and the effect's run gets its business key unless the effect stays ended. -/
def keep (s : State) (e : Effect) : State :=
  if e.business ∧ e.status ≠ .repeatable then
    { s.put e with owners := (e.name.key, e.name.run) :: s.owners }
  else s.put e

/-! ### What follows by itself from time and from other changes -/

def fenceAttempts (s : State) : State :=
  s.mapAttempts fun a =>
    if a.life = .active ∧ !(s.inTime a && a.outers.all fun o => (s.attempt? o).any s.inTime) then
      { a with life := .broken }
    else a

def closeEffects (s : State) : State :=
  s.mapEffects fun e =>
    if e.status = .running ∧ !(s.attempt? e.attempt).any (s.leased ·.client) then
      e.take .running .lapsed
    else if e.waiting ∧ s.isCancelled e.name.run then e.refuse .cancelled
    else if e.waiting ∧ 0 < e.holds ∧ e.expires ≤ s.now then e.refuse .expired
    else e

/-- Undecided holds stay: each is still its approver's to answer. -/
def refuseFollowers (s : State) : State :=
  s.mapEffects fun e =>
    if e.status = .ready ∧ !s.approved e ∧ s.doomed e then e.refuse .group else e

def sweep (s : State) : State := s.fenceAttempts.closeEffects.refuseFollowers

/-! ### Commands -/

def know (s : State) (run : Nat) : State :=
  if (s.runs.lookup run).isSome then s else { s with runs := (run, []) :: s.runs }

def witness (s : State) (attempt : Nat) (names : List Name) : State :=
  s.mapAttempts fun a =>
    if a.id = attempt then
      { a with saw := a.saw ++ names.filter fun name => (s.effect? name).any (·.finished) }
    else a

def scheduleSubmit (s : State) (c : Submit) : State × Verdict :=
  let e := s.own c
  let holds := s.barrier c.name.run
  let wait (reason : Reason) (blocker : Option Effect) : Verdict :=
    { code := .waiting, reason, subject := blocker.map (·.name) }
  match schedule c.kind (!holds.isEmpty) (s.blocker e).isSome c.take with
  | .stop =>
    let joined := (holds.filter (!e.inGroupOf ·)).map (·.name)
    (s.keep { e with behind := e.behind ++ joined }, wait .barrier holds.head?)
  | .queue => (s.keep e, wait .order (s.blocker e))
  | .admit => (s.keep e, wait .admitted e)
  | .release =>
    let e := { e with status := .running, permits := e.permits + 1, kind := c.kind,
                      attempt := c.attempt, ticket := c.ticket, outcome := .pending }
    (s.keep e, e.permit .released)

def judgeSubmit (s : State) (c : Submit) : State × Verdict :=
  let e := s.own c
  let refuse (reason : Reason) := (s.put (e.refuse reason), e.verdict .refused reason)
  let raise (reason : Reason) :=
    let e := { e with status := .held, reason, holds := e.holds + 1, answer := none,
                      expires := s.now + s.holdTime, original := (s.original c).map (·.name) }
    (s.keep e, e.hold)
  match judge c.ruling (e.status = .held) (s.approved e) (s.doomed e) (s.original c).isSome with
  | .deny => refuse .denied
  | .refuseWithGroup => refuse .group
  | .keepHolding => (s, e.hold)
  | .holdTwin => raise .twin
  | .holdForPolicy => raise .policy
  | .proceed => s.scheduleSubmit c

def submit (s : State) (c : Submit) : State × Verdict :=
  let e := s.subject c
  let refuse (reason : Reason) : State × Verdict := (s, { code := .refused, reason })
  match recall (s.found c) (s.mismatch c) (s.fence c) with
  | .mismatch => refuse .mismatch
  | .cancelled => refuse .cancelled
  | .fenced => refuse .fenced
  | .refusedBefore => (s, e.verdict .refused e.reason)
  | .replay => (s.witness c.attempt [e.name], e.verdict .replayed)
  | .await => (s, e.verdict .running)
  | .resend => (s, e.permit .resent)
  | .doubt => (s, e.verdict .inDoubt)
  | .taken => (s, e.verdict .waiting .taken)
  | .proceed => (s.witness c.attempt c.seen).judgeSubmit c

def report (s : State) (e : Effect) (permit : Nat) (outcome : Outcome) : State × Verdict :=
  let phase := s.phase e permit
  (s.put (e.take phase outcome),
   e.verdict (if (settle phase outcome e.kind).isSome then .ok else .unchanged))

def decide (s : State) (e : Effect) (hold : Nat) (answer : Answer) (call : Nat) (editDenied : Bool) :
    State × Verdict :=
  let earlier := (e.original.bind s.effect?).filter (·.finished)
  let answered (e : Effect) := (s.put { e with answer := some answer }, e.verdict .ok)
  match hear (e.stage hold answer call) answer editDenied earlier.isSome with
  | .approve => answered { e with status := .ready, call, expires := s.now + s.holdTime }
  | .reject => answered (e.refuse .rejected)
  | .reuse => answered { e with status := if earlier.any (·.status = .failed) then .failed else .done }
  | .unchanged => (s, e.verdict .unchanged)
  | .conflict => (s, e.verdict .conflict)
  | .editDenied => (s, e.verdict .conflict .denied)
  | .noResult => (s, e.verdict .conflict .noResult)

def withdraw (s : State) (e : Effect) : State × Verdict :=
  if e.waiting then (s.put (e.refuse .withdrawn), e.verdict .ok) else (s, e.verdict .unchanged)

/-- A run's parent is fixed when the run is first heard of. -/
def enter (s : State) (run : Nat) : Option Nat → State × Verdict
  | none => (s.know run, { code := .ok })
  | some parent =>
    match s.runs.lookup run with
    | some ancestors =>
      (s, { code := if ancestors.head? = some parent ∨ s.isCancelled run then .ok else .conflict })
    | none =>
      if parent = run then (s, { code := .conflict }) else
      let s := s.know parent
      ({ s with runs := (run, s.lineage parent) :: s.runs }, { code := .ok })

def renew (s : State) (client lease : Nat) : State :=
  { s with leases := (client, s.now + lease) :: s.leases }

def begin (s : State) (id client : Nat) (outer : Option Nat) (lease : Nat) (timeout : Option Nat) :
    State × Verdict :=
  if (s.attempt? id).isSome then (s, { code := .unchanged }) else
  let outers := outer.toList ++ ((outer.bind s.attempt?).map (·.outers)).getD []
  let life := if outer.all (s.lives · .active) then .active else .broken
  let attempt : Attempt := { id, client, outers, life, deadline := timeout.map (s.now + ·) }
  ({ s.renew client lease with attempts := attempt :: s.attempts }, { code := .ok })

def finish (s : State) (id : Nat) (clean : Bool) : State × Verdict :=
  if s.lives id .active then
    (s.mapAttempts fun a =>
      if a.id = id then { a with life := if clean then .clean else .broken } else a, { code := .ok })
  else (s, { code := .unchanged })

def onEffect (s : State) (name : Name) (f : Effect → State × Verdict) : State × Verdict :=
  ((s.effect? name).map f).getD (s, { code := .conflict })

def apply (s : State) : Command → State × Verdict
  | .submit c => (s.know c.name.run).submit c
  | .report name permit outcome => s.onEffect name (s.report · permit outcome)
  | .decide name hold answer call denied => s.onEffect name (s.decide · hold answer call denied)
  | .withdraw name => s.onEffect name s.withdraw
  | .enter run parent => s.enter run parent
  | .cancel run => ({ s.know run with cancelled := run :: s.cancelled }, { code := .ok })
  | .begin attempt client outer lease timeout => s.begin attempt client outer lease timeout
  | .finish attempt clean => s.finish attempt clean
  | .renew client lease => (s.renew client lease, { code := .ok })
  | .configure holdTime => ({ s with holdTime := max holdTime 1 }, { code := .ok })
  | .tick => (s, { code := .ok })

/-- Time never runs backwards. -/
def advance (s : State) (time : Nat) : State := sweep { s with now := max s.now time }

def step (s : State) (time : Nat) (command : Command) : State × Verdict :=
  let (s, verdict) := (s.advance time).apply command
  (s.sweep, verdict)

end State

/-- One line of the journal. -/
structure Event where
  time : Nat
  command : Command
  verdict : Verdict
  deriving DecidableEq, Repr

/-- What an observer sees when these timed commands are given to the gate in state `s`. -/
def State.trace (s : State) : List (Nat × Command) → List Event
  | [] => []
  | (time, command) :: rest =>
    let (s, verdict) := s.step time command
    ⟨time, command, verdict⟩ :: s.trace rest

end Effectgate
