import Thm.AtMostOnce
import Thm.Axioms
import Thm.Cells
import Thm.Changes.Ledger
import Thm.Changes.NoHalfChange
import Thm.Changes.Witnesses
import Thm.Claims.Witnesses
import Thm.Composition.Witnesses
import Thm.DoubtIsExplicit
import Thm.Fence
import Thm.History
import Thm.Lemmas.Runs
import Thm.Limits.Witnesses
import Thm.Memory.Record
import Thm.Memory.Witnesses
import Thm.NoBlindTwin
import Thm.Replay
import Thm.Table
import Thm.Witnesses
import Thm.Witnesses.Holds

#audit
