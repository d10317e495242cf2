# Each target sets up what it needs under .venv and .tools.
PYTHON ?= python3
BIN := .venv/bin
TOOLS ?= $(CURDIR)/.tools
LEAN_VERSION := 4.33.0
# By its full path: Lean's bin folder on PATH would shadow the C compiler.
LAKE := $(TOOLS)/lean-$(LEAN_VERSION)/bin/lake
EXPORT := proofs/.lake/build/bin/export
GENERATED := kernel/effectgate/core/table.py native/table.h conformance/*/vectors/*/*.jsonl
BUILD_INPUTS := pyproject.toml setup.py constraints.txt $(wildcard native/*.[ch]) native/build.py

.PHONY: demo test lint bench proofs table verify check-package clean

demo: .venv/with-demo
	@$(BIN)/python examples/demo.py

test: .venv/with-test
	$(BIN)/pytest -q -n 2 $(ARGS)

lint: .venv/with-verify .venv/with-lint .venv/with-bench
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/with-bench
	$(BIN)/python -m benchmarks $(ARGS)

proofs: $(LAKE)
	cd proofs && $(LAKE) build --wfail

table: proofs
	$(EXPORT) python > kernel/effectgate/core/table.py
	$(EXPORT) c > native/table.h

# The checksums are taken first, so that what is regenerated is compared with what was there.
verify: proofs .venv/with-verify
	cksum $(GENERATED) > .venv/generated.cksum
	$(MAKE) table oracle-vectors graph-vectors
	cksum $(GENERATED) | diff .venv/generated.cksum - || (echo "Commit the regenerated files."; false)
	$(MAKE) models guards differential sanitize fuzz FUZZ_SECONDS=10
	$(BIN)/effectgate conformance
	$(BIN)/effectgate conformance --command "proofs/.lake/build/bin/oracle serve"

check-package: .venv/with-lint
	bash .ci/check-package $(CURDIR)/$(BIN)/python

clean:
	rm -rf .venv .tools build proofs/.lake kernel/effectgate/*.so

include $(wildcard verification/*.mk)

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "effectgate needs Python 3.11+: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/with-%: $(BUILD_INPUTS) | $(BIN)/python
	PYTHONWARNINGS='ignore:Editable installation' $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	@touch $@

$(LAKE):
	micromamba create --yes --quiet --prefix $(TOOLS)/lean-$(LEAN_VERSION) --channel conda-forge lean4=$(LEAN_VERSION)
