import Thm.ApprovedIsWhatRuns
import Thm.HoldUntilDecided
import Thm.InOrder
import Thm.RejectCancels

/-!
Traces that meet the premises of promises 1, 2, 5 and 6, reach their good cases, and show why each
exception is needed.
-/

namespace Effectgate.Witness.Holds

open History

instance {past : List Event} {P : List Event → Event → List Event → Prop}
    [∀ before event since, Decidable (P before event since)] :
    Decidable (∃ before event since, past = before ++ event :: since ∧ P before event since) :=
  decidable_of_iff (∃ i : Fin past.length, P (past.take i) past[i] (past.drop (i + 1)))
    ⟨fun ⟨i, holds⟩ => ⟨_, _, _, by simp, holds⟩, by
      rintro ⟨before, event, since, rfl, holds⟩
      exact ⟨⟨before.length, by simp⟩, by simpa using holds⟩⟩

instance {past name number} : Decidable (Shown past name number) := by unfold Shown; infer_instance

instance {past name expiry} : Decidable (Unanswered past name expiry) := by
  unfold Unanswered Since; infer_instance

instance {past name call expiry} : Decidable (Approved past name call expiry) := by
  unfold Approved Since; infer_instance

instance {past name expiry} : Decidable (Unused past name expiry) := by
  unfold Unused Since; infer_instance

def call (run key : Nat) (ruling : Ruling) (group : Option Nat) : Submit :=
  { name := ⟨run, key⟩, call := key, attempt := 1, ticket := key, kind := .once, ruling, take := true,
    business := false, parallel := false, group, parent := none, seen := [] }

/-- `refund` needs approval and `mail` is in its group. `other` comes from a child run. -/
def refund := call 1 1 .ask (some 1)
def mail := call 1 2 .allow (some 1)
def other := call 2 3 .allow none

def approve (c : Submit) (call := c.call) : Command := .decide c.name 1 .approve call false
def reject (c : Submit) : Command := .decide c.name 1 .reject 0 false
def report (c : Submit) (outcome : Outcome) : Command := .report c.name 1 outcome

/-- Holds last 10, run 2 is a child of run 1, and `refund` is held at time 0. Then come the commands
`early` at time 1, and `late` at time `time`. -/
def events (early : List Command) (time := 1) (late : List Command := []) : List Event :=
  State.trace {} <|
    [.configure 10, .begin 1 1 none 99 none, .enter 2 (some 1), .submit refund].map (0, ·) ++
      early.map (1, ·) ++ late.map (time, ·)

/-- The verdicts that follow the hold. -/
def verdicts (events : List Event) : List (Code × Reason) :=
  (events.drop 4).map fun event => (event.verdict.code, event.verdict.reason)

/-- The last event meets `P`, taken with those before it. -/
abbrev Ends (events : List Event) (P : List Event → Event → Prop) : Prop :=
  ∃ event ∈ events.getLast?, P events.dropLast event

/-! ### Hold until decided -/

theorem read_passes_an_undecided_hold :
    Ends (events [.submit { other with kind := .read }]) fun before event =>
      Undecided before refund.name (timeOf before event) ∧ SameTree before 1 2 ∧
        event.Releases { other with kind := .read } :=
  ⟨_, rfl, ⟨10, by decide⟩, by decide⟩

theorem child_waits_for_the_decision :
    verdicts (events [.submit other, approve refund, .submit refund, report refund .done,
        .submit other]) =
      [(.waiting, .barrier), (.ok, .none), (.released, .none), (.ok, .none), (.released, .none)] := by
  decide

theorem another_tree_goes_on :
    verdicts (events [.submit (call 3 3 .allow none)]) = [(.released, .none)] := by decide

theorem stopped_effect_stood_behind : StoodBehind (events [.submit other]) other.name refund.name :=
  ⟨events [], _, [], rfl, by decide, ⟨10, by decide⟩, by decide⟩

/-! ### Reject cancels -/

theorem rejected_hold_fell : Fell (events [reject refund]) refund.name 1 := .inl (by decide)

theorem withdrawn_hold_fell : Fell (events [.withdraw refund.name]) refund.name 1 :=
  .inr (.inl (by decide))

theorem expired_hold_fell : Fell (events []) refund.name 10 := .inr (.inr ⟨10, by decide⟩)

/-- After each kind of fall: the hold, a member, what stood behind it, and then a new effect. -/
theorem fall_refuses_followers_only :
    ∀ fall ∈ [(reject refund, 1, Reason.rejected), (.withdraw refund.name, 1, .withdrawn),
        (.tick, 10, .expired)],
      verdicts (events [.submit other] fall.2.1
          [fall.1, .submit refund, .submit mail, .submit other, .submit (call 1 4 .allow none)]) =
        [(.waiting, .barrier), (.ok, .none), (.refused, fall.2.2), (.refused, .group),
          (.refused, .group), (.released, .none)] := by decide

/-- A member with a hold of its own stays open, and runs once it is approved. -/
theorem approved_member_survives :
    let asks := { mail with ruling := .ask }
    Ends (events [.submit asks, reject refund, approve asks, .submit asks]) fun before event =>
      refund ∈ admitted before ∧ before.any (·.isAnswerOf refund.name .reject) ∧
        asks ∈ admitted (before ++ [event]) ∧ asks.SameGroup refund ∧ event.Releases asks ∧
        Approved before asks.name asks.call 11 := by decide

theorem approval_lasts_until_its_expiry :
    Unused (events [approve refund]) refund.name 11 ∧
    verdicts (events [approve refund] 10 [.submit refund]) = [(.ok, .none), (.released, .none)] ∧
    verdicts (events [approve refund] 11 [.submit refund]) = [(.ok, .none), (.refused, .expired)] := by
  decide

/-! ### What was approved is what runs -/

theorem allowed_call_runs_as_submitted :
    Ends (events [reject refund, .submit other]) fun before event =>
      event.Releases other ∧ ¬ before.any (·.gets other.name .held) ∧ event.verdict.call = some 3 := by
  decide

theorem either_version_runs_the_edit :
    ∀ call ∈ [1, 9], Ends (events [approve refund 9, .submit { refund with call }]) fun before event =>
      event.Releases { refund with call } ∧ refund ∈ admitted before ∧
        Approved before refund.name 9 11 ∧ event.verdict.call = some 9 := by decide

theorem third_version_is_refused :
    Ends (events [approve refund 9, .submit { refund with call := 8 }]) fun before event =>
      refund ∈ admitted before ∧ ¬ before.any (·.isApprovalOf refund.name 8) ∧
        event.verdict.reason = .mismatch := by decide

theorem business_key_binds_its_call_in_every_run :
    ∀ case ∈ [(5, Code.running, some (⟨3, 5⟩ : Name)), (6, .refused, none)],
      let first := { call 3 5 .allow none with business := true }
      Ends (events [.submit first, .submit { first with name := ⟨4, 5⟩, call := case.1 }])
        fun before event =>
          first ∈ admitted before ∧ (event.verdict.code, event.verdict.subject) = case.2 := by decide

theorem deny_beats_approval :
    let trace := events [approve refund, .submit { refund with ruling := .deny }, .submit refund]
    trace.dropLast.any (·.isDenialOf refund.name) ∧
      verdicts trace = [(.ok, .none), (.refused, .denied), (.refused, .denied)] := by decide

/-- A retry after the approval has expired is held again, unless the policy now allows it. -/
theorem late_retry_follows_the_policy :
    ∀ case ∈ [(Ruling.ask, Code.held), (.allow, .released)],
      Ends (events [approve refund, .submit refund, report refund .notPerformed] 11
        [.submit { refund with ruling := case.1 }]) fun _ event => event.verdict.code = case.2 := by
  decide

/-! ### In order -/

/-- The premises of `in_order`, with each of its two conclusions. -/
theorem second_member_is_released :
    ∀ case ∈ [([.submit refund, report refund .done], Progress.ended),
        ([.submit refund, report refund .lapsed, report refund .happened], .ended),
        ([.withdraw refund.name], .waiting)],
      let asks := { mail with ruling := .ask }
      Ends (events ([.submit asks, approve refund, approve asks] ++ case.1 ++ [.submit asks]))
        fun before event =>
          event.Releases asks ∧ [refund, asks].Sublist (admitted (before ++ [event])) ∧
            asks.SameGroup refund ∧ refund.parent = asks.parent ∧ refund.Ordered ∧ asks.Ordered ∧
            progress before refund.name = case.2 := by decide

theorem followers_wait_while_running_paused_or_in_doubt :
    ∀ outcomes ∈ [[], [.paused], [.interrupted]], ∀ follower ∈ [mail, other],
      WaitedFor (events ([.submit follower, approve refund, .submit refund] ++
        outcomes.map (report refund) ++ [.submit follower])) follower.name refund.name := by decide

theorem order_does_not_bind_the_exceptions :
    ∀ c ∈ [{ mail with parallel := true }, { mail with kind := .read }, { mail with parent := some 5 }],
      Ends (events [approve refund, .submit refund, .submit c]) fun before event =>
        event.Releases c ∧ progress before refund.name = .out := by decide

theorem retry_may_come_after_the_next_member :
    verdicts (events [approve refund, .submit refund, report refund .notPerformed, .submit mail,
        .submit refund]) =
      [(.ok, .none), (.released, .none), (.ok, .none), (.released, .none), (.released, .none)] := by
  decide

end Effectgate.Witness.Holds
