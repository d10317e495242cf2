import Thm.Lemmas.Falls

/-!
# Reject cancels

A hold `Fell` if the gate accepted its rejection or withdrawal, the policy denied it, or its time ran
out with no answer. `Thm/Holds.lean` defines this and the other words from the events alone, and
`Thm/Witnesses/Holds.lean` has traces that meet the premises.
-/

namespace Effectgate

open History

variable {commands : List (Nat × Command)} {before later : List Event} {event : Event}
  {hold : Submit} {name : Name}

/-- From the moment that a hold falls, every submit of the held effect is refused. A member of its
group, or an effect that stood behind it, is released only on an unexpired approval of its own, of
the very call that the permit carries. This binds reads too, and members that come after the fall.
A member that was released before the fall is not called back. -/
theorem reject_cancels (trace : State.trace {} commands = before ++ event :: later)
    (held : hold ∈ admitted before) (fell : Fell before hold.name (timeOf before event)) :
    AlwaysRefused (event :: later) hold.name ∧
    ∀ between release rest c member, event :: later = between ++ release :: rest →
      release.Releases c → member ∈ admitted (before ++ between ++ [release]) →
      member.name = c.name → Follows (before ++ between) member hold →
      ∃ call expiry, Approved (before ++ between) c.name call expiry ∧
        release.verdict.call = some call ∧ timeOf (before ++ between) release < expiry := by
  obtain ⟨s, meets⟩ := State.meets trace
  refine ⟨meets.refused_of_fell fell, ?_⟩
  intro between release rest c member parts released mem named follows
  obtain ⟨t, next⟩ := State.meets (before := before ++ between) (by simpa [parts] using trace)
  obtain ⟨p, stored, fallen⟩ := meets.fallen_later fell parts next
  exact next.approved_of_follows released ((admitted_prefix ..).subset held) mem named follows
    stored fallen

/-- An approval that has not led to a permit by its expiry never does. -/
theorem unused_approval_expires {expiry} (trace : State.trace {} commands = before ++ event :: later)
    (unused : Unused before name expiry) (late : expiry ≤ timeOf before event) :
    AlwaysRefused (event :: later) name := by
  obtain ⟨s, meets⟩ := State.meets trace
  obtain ⟨e, rfl, has⟩ := s.has_some name
  obtain ⟨rfl, holds, status⟩ := meets.timely.unused has _ unused
  refine meets.alwaysRefused has (status.resolve_left fun ready => ?_)
  exact Nat.not_lt.2 late ((meets.live (has.stored (.inr holds)) (.inl ready)).2 holds)

/-- Other holds stay open: whatever has fallen around it, an undecided hold accepts a rejection, or
an approval that the policy does not deny, given under its latest number. -/
theorem undecided_hold_stays_open {number answer call}
    (trace : State.trace {} commands = before ++ event :: later)
    (undecided : Undecided before name (timeOf before event))
    (latest : Shown before name number ∧ ¬ Shown before name (number + 1))
    (decides : event.command = .decide name number answer call false) (plain : answer ≠ .reuse) :
    event.verdict.code = .ok := by
  obtain ⟨s, meets⟩ := State.meets trace
  obtain ⟨e, stored, held⟩ := meets.undecided.1 undecided
  have shown := State.name_of_effect? stored ▸ (meets.timely.holds (State.has_stored stored)).1
  obtain rfl : number = e.holds := by grind
  rw [meets.verdict, decides, State.decide_of_held stored held plain]

end Effectgate
