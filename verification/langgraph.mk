.PHONY: random-graphs

# ARGS="-n 2" uses two cores. -rP shows how many of each shape and event were reached.
random-graphs: .venv/with-test
	EFFECTGATE_GRAPHS=1000 $(BIN)/python -m pytest -q -rP tests/langgraph_adapter/test_random_graphs.py $(ARGS)
