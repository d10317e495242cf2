# The full fault campaigns. The tests run a slice of each.
.PHONY: faults faults-sqlite faults-postgres

faults: faults-sqlite faults-postgres

faults-sqlite: .venv/with-test
	$(BIN)/python -m verification.faults kills $(ARGS)
	$(BIN)/python -m verification.faults logs $(ARGS)
	$(BIN)/python -m verification.faults disks $(ARGS)

faults-postgres: .venv/with-test
	$(BIN)/python -m verification.faults cluster $(ARGS)
