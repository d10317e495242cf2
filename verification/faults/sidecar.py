"""The `effectgate` command, with checkpoints every few dozen records."""

from effectgate.cli import main
from verification.faults.workload import checkpoint_often

if __name__ == "__main__":
    checkpoint_often()
    main()
