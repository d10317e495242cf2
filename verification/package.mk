.PHONY: check-package-everywhere
OLDEST_PYTHON := 3.11
NEWEST_PYTHON := 3.15
PACKAGE_PYTHONS := $(foreach version,$(OLDEST_PYTHON) $(NEWEST_PYTHON),$(TOOLS)/python-$(version)/bin/python)

# Every way to install, on the oldest and the newest Python. `check-package` is CI's part of it.
check-package-everywhere: .venv/with-lint $(PACKAGE_PYTHONS)
	bash .ci/check-package $(CURDIR)/$(BIN)/python $(PACKAGE_PYTHONS)

$(TOOLS)/python-%/bin/python:
	micromamba create --yes --quiet --prefix $(TOOLS)/python-$* --channel conda-forge python=$*
