import Thm.Lemmas.Calls
import Thm.Lemmas.Falls

/-!
# What was approved is what runs

A `call` stands for a tool with its arguments, and a submit's `ruling` is the policy's answer at that
moment. `Thm/Holds.lean` defines `Approved`, `admitted` and the other words, and
`Thm/Witnesses/Holds.lean` has traces that meet the premises.
-/

namespace Effectgate

open History

variable {commands : List (Nat × Command)} {before later : List Event} {event : Event} {a c : Submit}

/-- A permit is one of two things.

* The effect was never held. The policy allows it now, and the permit carries the submitted call,
  which is also the call that its key was admitted with.
* The gate accepted an approval of the effect's latest hold, and the permit carries exactly the
  approved call. The policy does not deny it now, and if it asks, the approval has not expired.

So an expired approval serves only where the policy now allows the call outright, and then only for
a retry (`unused_approval_expires`). A `resent` permit is the same permit (`resent_repeats_a_permit`),
and the policy is not asked again for it. -/
theorem approved_is_what_runs (trace : State.trace {} commands = before ++ event :: later)
    (released : event.Releases c) :
    (¬ before.any (·.gets c.name .held) ∧ c.ruling = .allow ∧ event.verdict.call = some c.call ∧
      ∀ a ∈ admitted before, a.name = c.name → a.call = c.call) ∨
    ∃ call expiry, Approved before c.name call expiry ∧ event.verdict.call = some call ∧
      c.ruling ≠ .deny ∧ (c.ruling = .ask → timeOf before event < expiry) := by
  obtain ⟨s, meets⟩ := State.meets trace
  by_cases held : before.any (·.gets c.name .held)
  · obtain ⟨call, expiry, approved, carried, timely⟩ := meets.call_of_held released held
    exact .inr ⟨call, expiry, approved, carried, (meets.clear released).1.undenied, timely⟩
  · exact .inl ⟨held, meets.call_of_never_held released held⟩

/-- A call that is neither the one that its key was admitted with, nor one approved for that key, is
refused as a mismatch, whatever has become of the effect. For other runs, see the next theorem. -/
theorem other_arguments_are_refused (trace : State.trace {} commands = before ++ event :: later)
    (first : a ∈ admitted before) (submit : event.command = .submit c) (same : a.name = c.name)
    (other : c.call ≠ a.call) (unapproved : ¬ before.any (·.isApprovalOf c.name c.call)) :
    event.verdict = { code := .refused, reason := .mismatch } := by
  obtain ⟨s, meets⟩ := State.meets trace
  have edit := State.name_own (s := s) ▸ (meets.timely.edits (s.has_own c))
  have : c.call ≠ (s.own c).call := fun same =>
    edit.elim (by grind [meets.own first]) (unapproved <| same ▸ ·.2)
  rw [meets.verdict, submit, State.mismatch_iff]
  simp [State.mismatch, Effect.fits, meets.own first same, other, this]

/-- Under a business key a submit may be answered from another run's effect. That too happens only
for the call that the effect was admitted with, or one approved for it. -/
theorem record_answers_only_its_own_call (trace : State.trace {} commands = before ++ event :: later)
    (first : a ∈ admitted before) (submit : event.command = .submit c)
    (recorded : event.verdict.code ∈ [.replayed, .running, .inDoubt])
    (subject : event.verdict.subject = some a.name) :
    c.call = a.call ∨ before.any (·.isApprovalOf a.name c.call) := by
  obtain ⟨s, meets⟩ := State.meets trace
  obtain ⟨e, stored, terms⟩ := meets.timely.effect_of first
  rw [meets.verdict, submit] at recorded subject
  have proposed : e.proposed = a.call := congrArg Terms.call terms
  have edit := State.name_of_effect? stored ▸ meets.timely.edits (State.has_stored stored)
  obtain same | same : c.call = e.proposed ∨ c.call = e.call := by
    grind [Effect.fits, State.fits_of_recorded stored subject recorded]
  · exact .inl (same.trans proposed)
  · exact same ▸ edit.imp (·.trans proposed) (·.2)

/-- After an approver's edit, both the first call and the approved one find the effect. A business
key is excepted: it must also fit the call of whichever other run has it. -/
theorem either_version_fits (trace : State.trace {} commands = before ++ event :: later)
    (first : a ∈ admitted before) (submit : event.command = .submit c) (same : a.name = c.name)
    (plain : a.business = false ∧ c.business = false)
    (version : c.call = a.call ∨ ∃ expiry, Approved before c.name c.call expiry) :
    event.verdict ≠ { code := .refused, reason := .mismatch } := by
  obtain ⟨s, meets⟩ := State.meets trace
  have approved := State.name_own (s := s) ▸ (meets.timely.approvals (s.has_own c)).1
  rw [meets.verdict, submit, Ne, State.mismatch_iff]
  simp [State.mismatch, State.rival, Effect.fits, meets.own first same, plain]
  grind

/-- Deny beats approval for good: once a submit is refused as `denied`, so is every later submit of
that effect refused, whatever was approved and whatever the policy says then. -/
theorem denial_is_final {name} (trace : State.trace {} commands = before ++ event :: later)
    (denied : before.any (·.isDenialOf name)) : AlwaysRefused (event :: later) name := by
  obtain ⟨s, meets⟩ := State.meets trace
  obtain ⟨e, rfl, has⟩ := s.has_some name
  exact meets.alwaysRefused has ((meets.timely.refusals has).2 (by grind)).1

end Effectgate
