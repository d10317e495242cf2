import Lean

/-!
`#audit` ends `Thm.lean`, where it sees every proof. Lean itself accepts an unfinished proof, a new
axiom, and a file that nothing imports; this command makes each of them fail the build.
-/

open Lean Elab Command

namespace Audit

def allowed : List Name := [``propext, ``Classical.choice, ``Quot.sound]

/-- Goes by module as well as by namespace, so private and misplaced declarations count too. -/
def checkAxioms : CommandElabM Unit := do
  let env ← getEnv
  for (name, _) in env.constants do
    let module :=
      (env.getModuleIdxFor? name).elim env.mainModule (env.header.modules[·.toNat]!.module)
    if name.getRoot == `Effectgate || [`Spec, `Thm].contains module.getRoot then
      for used in ← collectAxioms name do
        unless allowed.contains used do
          logError m!"{name} rests on the axiom {used}. Only {allowed} are allowed."

def checkImports : CommandElabM Unit := do
  let folder := (System.FilePath.mk (← getFileName)).withExtension ""
  let imported := (← getEnv).header.moduleNames
  forEachModuleInDir folder fun module => do
    unless imported.contains (`Thm ++ module) do
      logError m!"Nothing imports {`Thm ++ module}, so it is not checked. Import it in Thm.lean."

elab "#audit" : command => do checkAxioms; checkImports

end Audit
