# The checks that tie the kernel to the Lean model.
OPERATIONS ?= 1000000
MEMORY_OPERATIONS ?= 25000
CLAIMS_OPERATIONS ?= 20000
CHANGES_OPERATIONS ?= 10000
LIMITS_OPERATIONS ?= 12000
CHECKPOINT_SEEDS ?= 40
FUZZ_SECONDS ?= 600

.PHONY: guards oracle-vectors differential campaign sanitize fuzz

guards: .venv/with-verify
	$(BIN)/python -m verification.guards

oracle-vectors: proofs .venv/with-verify
	$(BIN)/python -m verification.random_vectors

differential: proofs .venv/with-verify
	$(BIN)/python -m verification.differential --operations $(OPERATIONS) --memory-operations $(MEMORY_OPERATIONS) \
		--claims-operations $(CLAIMS_OPERATIONS) --changes-operations $(CHANGES_OPERATIONS) \
		--limits-operations $(LIMITS_OPERATIONS)
	$(BIN)/python -m verification.checkpointed --seeds $(CHECKPOINT_SEEDS)

campaign: OPERATIONS = 100000000
campaign: MEMORY_OPERATIONS = 500000
campaign: CLAIMS_OPERATIONS = 300000
campaign: CHANGES_OPERATIONS = 100000
campaign: LIMITS_OPERATIONS = 100000
campaign: CHECKPOINT_SEEDS = 2000
campaign: differential

sanitize: proofs .venv/with-verify
	bash verification/sanitize $(BIN)/python

fuzz: .venv/with-verify
	$(BIN)/python -m verification.fuzz --seconds $(FUZZ_SECONDS)
