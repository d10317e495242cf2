.PHONY: test-postgres test-postgres-slice

# Both need a PostgreSQL server's programs (Debian's postgresql). They start a private one.
SWITCH = $(BIN)/python tests/postgres/switch.py -q

# Every test with its journals in PostgreSQL. The campaigns choose their stores themselves.
test-postgres: .venv/with-test
	$(SWITCH) -n 2 --ignore=tests/faults --ignore=tests/simulator $(ARGS)

test-postgres-slice: .venv/with-test
	$(SWITCH) -n 2 $(addprefix tests/api/test_,$(addsuffix .py,hold_until_decided fence fork wait_and_watch))
