import Spec.Rules
import Spec.State

/-!
The facts that the rules ask for, each read off the whole state in the plainest way. The kernel
keeps indexes that give the same answers without a scan.
-/

namespace Effectgate

namespace Effect

def waiting (e : Effect) : Bool := e.status = .ready || e.status = .held

def finished (e : Effect) : Bool := e.status = .done || e.status = .failed

/-- An effect in doubt may still be running, so it has not ended. -/
def ended (e : Effect) : Bool := e.finished || e.status = .repeatable || e.status = .refused

/-- It had a hold, and was refused on its own account. -/
def fallen (e : Effect) : Bool := e.status = .refused && 0 < e.holds && e.reason ≠ .group

def inGroupOf (e other : Effect) : Bool :=
  e.group.isSome && e.group = other.group && e.name.run = other.name.run

/-- `e` shares the group of `other`, or was stopped by its hold. -/
def follows (e other : Effect) : Bool := e.inGroupOf other || other.name ∈ e.behind

def fits (e : Effect) (c : Submit) : Bool :=
  (c.call = e.proposed || c.call = e.call) && c.business = e.business

end Effect

namespace State

/-! ### Runs and attempts -/

def lineage (s : State) (run : Nat) : List Nat := run :: (s.runs.lookup run).getD []

def root (s : State) (run : Nat) : Nat := (s.lineage run).getLastD run

def isCancelled (s : State) (run : Nat) : Bool := (s.lineage run).any (· ∈ s.cancelled)

def attempt? (s : State) (id : Nat) : Option Attempt := s.attempts.find? (·.id = id)

def lives (s : State) (id : Nat) (life : Life) : Bool := (s.attempt? id).any (·.life = life)

def leased (s : State) (client : Nat) : Bool := (s.leases.lookup client).any (s.now < ·)

def inTime (s : State) (a : Attempt) : Bool :=
  a.life = .active && s.leased a.client && a.deadline.all (s.now < ·)

def fence (s : State) (c : Submit) : Fence :=
  if s.isCancelled c.name.run then .cancelled
  else if s.lives c.attempt .active then .none
  else .ended

/-! ### What a key finds -/

def effect? (s : State) (name : Name) : Option Effect := s.effects.find? (·.name = name)

/-- The effect that a submit names, or the one that it would admit. -/
def own (s : State) (c : Submit) : Effect :=
  (s.effect? c.name).getD
    { name := c.name, serial := s.effects.length, proposed := c.call, call := c.call,
      business := c.business, group := c.group, parent := c.parent, kind := c.kind,
      ordered := c.kind ≠ .read && !c.parallel }

/-- Another run's effect under the same business key. A refusal is final for its own run, and
leaves the key free to the others. -/
def rival (s : State) (c : Submit) : Option Effect :=
  if c.business ∧ (s.own c).status ≠ .refused then
    ((s.owners.lookup c.name.key).bind fun run => s.effect? ⟨run, c.name.key⟩).filter fun e =>
      e.name.run ≠ c.name.run && e.status ≠ .refused
  else none

/-- The effect whose record answers a submit. -/
def subject (s : State) (c : Submit) : Effect :=
  ((s.rival c).filter (·.status ≠ .repeatable)).getD (s.own c)

def mismatch (s : State) (c : Submit) : Bool :=
  !(s.own c).fits c || (s.rival c).any (!·.fits c)

def found (s : State) (c : Submit) : Found :=
  let e := s.subject c
  match e.status with
  | .ready | .held => if e.name = c.name then .free else .taken
  | .repeatable => .free
  | .running =>
    if e.name ≠ c.name then .running
    else if e.attempt = c.attempt ∧ e.ticket = c.ticket then .resent
    else if e.kind = .read then .reading
    else .running
  | .done | .failed => .finished
  | .doubt => .doubt
  | .refused => .refused

/-! ### Holds, groups and twins -/

def approved (s : State) (e : Effect) : Bool := e.answer = some .approve && s.now < e.expires

def doomed (s : State) (e : Effect) : Bool := s.effects.any fun h => h.fallen && e.follows h

/-- The undecided holds of a run's tree, oldest effect first. -/
def barrier (s : State) (run : Nat) : List Effect :=
  s.effects.filter fun h => h.status = .held && s.root h.name.run = s.root run

/-- The first sibling that has to end before `e`. Only older effects count, so waits form no cycle. -/
def blocker (s : State) (e : Effect) : Option Effect :=
  s.effects.find? fun p =>
    p.serial < e.serial && e.follows p && p.parent = e.parent && e.ordered && p.ordered && !p.ended

/-- Whether `attempt` cannot know what came of the released effect `o`. -/
def blind (s : State) (attempt : Nat) (o : Effect) : Bool :=
  o.status = .doubt ||
    (o.status = .running || o.finished) && o.attempt ≠ attempt && !s.lives o.attempt .clean &&
      !(s.attempt? attempt).any (o.name ∈ ·.saw)

/-- The first effect that `c` would blindly repeat. -/
def original (s : State) (c : Submit) : Option Effect :=
  s.effects.find? fun o =>
    c.kind = .once && o.kind = .once && 0 < o.permits && o.name ≠ c.name &&
      ((s.own c).call = o.proposed || (s.own c).call = o.call) &&
      s.root o.name.run = s.root c.name.run && s.blind c.attempt o

/-! ### Outcomes and answers -/

def phase (s : State) (e : Effect) (permit : Nat) : Phase :=
  if permit ≠ e.permits then .over
  else if e.status = .running then .running
  else if e.status = .doubt then .doubt
  else if e.status = .repeatable ∧ e.outcome = .didNotHappen ∧
      (e.business → s.owners.lookup e.name.key = some e.name.run) then .cleared
  else .over

end State

def Effect.stage (e : Effect) (hold : Nat) (answer : Answer) (call : Nat) : Stage :=
  if hold ≠ e.holds then .closed
  else if e.status = .held then .undecided
  else if e.answer = some answer ∧ (answer = .approve → call = e.call) then .same
  else .closed

end Effectgate
