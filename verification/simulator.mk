# The tests run 500 seeds and the planted bugs. This is the long campaign.
.PHONY: simulate

SEEDS ?= 100000
JOBS ?= 2

simulate: .venv/with-test
	$(BIN)/python -m verification.simulator --planted
	$(BIN)/python -m verification.simulator --seeds $(SEEDS) --jobs $(JOBS) $(ARGS)
