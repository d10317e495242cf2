.PHONY: mutation

mutation: proofs .venv/with-verify
	$(BIN)/python -m verification.mutation $(ARGS)
