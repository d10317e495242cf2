import Thm.Composition.Release

/-!
One call has an approval, a premise, a claim and a charge. It is released, and applies a change. With
one more command after its approval, each check stops it. Lean's kernel evaluates each trace.
-/

namespace Effectgate.Witnesses.Composition

open Limits

def workspace (command : Workspace.Command) : Budgeted.Command := .kernel (.workspace command)
def effect (command : Command) : Budgeted.Command := workspace (.world (.effect command))

def price : Key := ⟨.cell, ['p']⟩
def file : Op := { resource := [['f']], mode := .write }
def put (txn : Nat) : Budgeted.Command := workspace (.world (.commit { txn, level := .l4, writes := [(price, some txn)] }))

def call (key : Nat) (ruling : Ruling) (needs : List Op := [file]) : Budgeted.Command :=
  Budgeted.submit
    { name := ⟨1, key⟩, call := key, attempt := 0, ticket := 0, kind := .once, ruling, take := true,
      business := false, parallel := false, group := none, parent := none, seen := [] }
    { premises := [⟨{ key := price }, 1⟩] } (some { id := 1, version := 1, token := 1, needs })
    [{ bucket := 0, gauge := .total, bound := 1 }] 0

/-- The answers to `later`, which come at `time`. Run 1 is a child of run 0, and an approval lasts 10. -/
def afterApproval (later : List Budgeted.Command) (time : Nat := 0) : List (Code × Reason) :=
  let before := [effect (.begin 0 0 none 100 none), effect (.enter 1 (some 0)), effect (.configure 10), put 1,
    workspace (.declare { id := 1, ops := [file], lease := 100 }), call 0 .ask,
    effect (.decide ⟨1, 0⟩ 1 .approve 0 false)]
  ((Budgeted.verdicts {} (before.map (0, ·) ++ later.map (time, ·))).drop before.length).map fun v => (v.code, v.reason)

def ok : Code × Reason := (.ok, .none)
def released : Code × Reason := (.released, .none)
def change : Budgeted.Command := .kernel (.apply 0 ⟨1, 0⟩ [(0, .write)])

theorem all_families_let_one_call_through :
    afterApproval [change, call 0 .ask, change] = [(.refused, .fenced), released, ok] := by decide +kernel

theorem each_check_stops_it :
    afterApproval [effect (.cancel 0), call 0 .ask] = [ok, (.refused, .cancelled)] ∧
    afterApproval [effect (.finish 0 true), call 0 .ask] = [ok, (.refused, .fenced)] ∧
    afterApproval [put 2, call 0 .ask] = [ok, (.refused, .stale)] ∧
    afterApproval [workspace (.finish { id := 1, finished := false }), call 0 .ask] = [ok, (.refused, .revoked)] ∧
    afterApproval [call 0 .ask [{ file with mode := .delete }]] = [(.refused, .unclaimed)] ∧
    afterApproval [call 0 .deny] = [(.refused, .denied)] ∧
    afterApproval [call 0 .ask] (time := 10) = [(.refused, .expired)] ∧
    afterApproval [call 1 .ask, call 0 .ask] = [(.held, .policy), (.waiting, .barrier)] ∧
    afterApproval [call 1 .allow, call 0 .ask] = [released, (.refused, .overLimit)] := by decide +kernel

end Effectgate.Witnesses.Composition
