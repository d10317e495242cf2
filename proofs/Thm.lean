import Thm.Table
