.PHONY: charts

# Draws docs/charts/ from the tables of docs/performance.md.
charts: .venv/with-bench
	$(BIN)/python -m benchmarks.charts
