PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

PYTHON310 ?= python3.10
FRAMEWORKS := sinabs==3.1.3 pbr==7.1.3 spikingjelly==2.0.0 loguru==0.8.0 norse==1.1.0 rockpool==3.1.0
PEERS := lava xylosim spynnaker jaxsnn nengo readers

.PHONY: demo docs results test test-peers lint pytest install

demo: $(READY)
	$(BIN)/spikeport demo --out demo-output

# Trains into results-output, and downloads MNIST, Fashion-MNIST and one published network.
results: $(READY)
	$(BIN)/python -m benchmarks.headline

# A broken link or anchor stops the build. Without --clean, only changed pages would be checked.
docs: $(READY)
	$(BIN)/python -m tools.reference
	$(BIN)/zensical build --clean --strict
	@echo "The site is in site/. To read and search it, run: $(BIN)/zensical serve"

test: $(READY)
	$(MAKE) -j 2 lint pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Idle threads of torch and BLAS sleep, for spinning would take a core from the other worker.
# Tests start many processes, and each would compile our source again if it kept no bytecode.
pytest: $(READY)
	OMP_WAIT_POLICY=PASSIVE OPENBLAS_THREAD_TIMEOUT=4 PYTHONDONTWRITEBYTECODE= \
		$(BIN)/pytest -q -n 2 --dist worksteal

install: $(READY)

# The makers' own software. Each has its own environment, since their requirements conflict.
test-peers: $(READY) $(PEERS:%=.peers/%/.installed)
	$(foreach peer,$(PEERS),SPIKEPORT_$(shell echo $(peer) | tr a-z A-Z)_PYTHON=$(CURDIR)/.peers/$(peer)/bin/python) \
		$(BIN)/pytest -q -m peer

.peers/lava/.installed .peers/nengo/.installed: PYTHON = $(PYTHON310)
.peers/%/.installed: tests/peers/requirements/%.txt
	$(PYTHON) -m venv .peers/$*
	$(if $(filter readers,$*),.peers/$*/bin/pip install -q torch==2.13.0)
	.peers/$*/bin/pip install -q -r $<
	$(if $(filter readers,$*),.peers/$*/bin/pip install -q --no-deps norse==1.1.0)
	touch $@

# torch goes in first and alone, so that no other package's range picks a different build.
# The spiking frameworks are references for tests. Their dependencies would add a chip's driver,
# an older NIR and another build of torch.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt torch==2.13.0
	$(BIN)/pip install -q -c constraints.txt -e ".[dev,docs]"
	$(BIN)/pip install -q --no-deps $(FRAMEWORKS)
	touch $@
