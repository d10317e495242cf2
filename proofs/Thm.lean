import Thm.AtMostOnce
import Thm.Axioms
import Thm.Table
import Thm.Witnesses

#audit
