.PHONY: graph-vectors

graph-vectors: model-checkers .venv/with-verify
	TOOLS=$(TOOLS) $(BIN)/python -m verification.graphs $(ARGS)
