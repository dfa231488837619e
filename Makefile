PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test install

demo: $(READY)
	$(BIN)/spikeport demo --out demo-output

test: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2

install: $(READY)

# torch goes in first and alone, so that no other package's range picks a different build.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt torch==2.13.0
	$(BIN)/pip install -q -c constraints.txt -e ".[dev]"
	touch $@
