PYTHON ?= python3
NETWORK ?= network
BIN := .venv/bin
READY := .venv/.ready
COMPOSE ?= docker compose
INPUTS = $(if $(STUDY),"study=$(STUDY)") $(if $(DATA),"data=$(DATA)") $(if $(OUT),"out=$(OUT)") $(ARGS)

.PHONY: demo test lint setup network up down reproduce-pte reproduce-experts bench

demo: $(READY)
	$(BIN)/python -m simulation sites=5 $(INPUTS)

test: lint
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(READY)

# The last line compiles the kernels once, so that five hospitals do not each do it in the first run.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	$(BIN)/python -c 'import client.boosting.kernels, server.boosting.splits, matplotlib.font_manager'
	touch $@

network: $(READY)
	$(BIN)/python -m simulation.network "$(NETWORK)" $(ARGS)

reproduce-pte: $(READY)
	$(BIN)/python -m simulation.papers pte $(INPUTS)

reproduce-experts: $(READY)
	$(BIN)/python -m simulation.papers experts $(INPUTS)

# The peer's federated mode is only in the full XGBoost wheel, which is kept apart from ours.
bench: $(READY)
	test -d .venv/peer || $(BIN)/pip install --quiet --no-deps --target .venv/peer xgboost==3.2.0
	$(BIN)/python -m benchmarks $(ARGS)
