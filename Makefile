PYTHON ?= python3
CORES ?= all
TEST_WORKERS ?= 2
BIN := .venv/bin
# TORCH names another build of torch, cpu or cu126: see docs/install.md. It counts only on the command line.
TORCH :=
INSTALLED := .venv/installed$(if $(TORCH),-$(TORCH))
TORCH_INDEX ?= https://download.pytorch.org/whl/$(TORCH)
# RUN_FLAGS go to `mosformer run`, such as --snakemake-output or -n.
RUN := $(BIN)/python -m mosformer run $(RUN_FLAGS) --cores $(CORES)

.PHONY: install demo sample sample-laptop tools tools-tuning test test-all test-cluster lint

# Every table and figure, from synthetic data.
demo: $(INSTALLED)
	@$(RUN) all --config preset=demo

# The same from Cholec80's first five operations or, with `tools`, from the tool annotations of all 80.
# CHOLEC80 names your copy: a folder or a zip archive.
export CHOLEC80
sample sample-laptop tools: $(INSTALLED)
	@$(RUN) all --config preset=$@ $(if $(ADD_VARIANTS),'add_variants=[$(ADD_VARIANTS)]') \
		$(if $(CHOLEC80),"$$($(SOURCE_SETTING))")

# The search for the rivals' learning rates, which sees no test video.
tools-tuning: $(INSTALLED)
	@$(RUN) tuning --configfile benchmarks/rates.yaml $(if $(CHOLEC80),--config "$$($(SOURCE_SETTING))")

# As JSON, so that any path survives Snakemake's parsing.
SOURCE_SETTING := $(BIN)/python -c \
	'import json, os; print("datasets=" + json.dumps({"cholec80": {"source": os.environ["CHOLEC80"]}}))'

PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses $(TEST_WORKERS) --dist loadgroup

# The quick tests. tests/conftest.py says which are slow.
test: lint
	$(PYTEST) -m "not slow"

test-all: test
	$(PYTEST) -m slow

# A very small workflow on a one-node SLURM of its own. It needs root.
test-cluster: $(INSTALLED)
	tests/cluster/with-slurm $(BIN)/python -m pytest tests/cluster/test_slurm.py

# tests/gpu and the benchmark, with all that they say in reports/gpu.txt.
.PHONY: test-gpu
test-gpu: $(INSTALLED)
	$(BIN)/python -m tests.gpu.report

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/python -m mypy
	$(BIN)/python -m snakemake --lint

install: $(INSTALLED)

# Only torch and torchvision come from TORCH_INDEX. What they need comes with all else, at the pinned versions.
# Another build starts from an empty .venv, since the libraries of two CUDA versions overwrite each other's files.
$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: set PYTHON=")'
	$(PYTHON) -m venv $(if $(TORCH),$(if $(wildcard $@),,--clear)) .venv
	$(if $(TORCH),$(BIN)/python -m pip install --constraint constraints.txt --no-deps \
		--index-url '$(TORCH_INDEX)' torch torchvision)
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q mosformer workflow_scripts
	touch .venv/installed $@
