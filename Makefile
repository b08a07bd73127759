PYTHON ?= python$(shell cat .python-version)
NETWORK ?= network
BIN := .venv/bin
READY := .venv/.ready
OUTPUTS ?= outputs
absolute = $(if $(filter /%,$(firstword $(1))),$(1),$(CURDIR)/$(1))
INPUTS = $(if $(STUDY),"study=$(STUDY)") $(if $(DATA),"data=$(DATA)") $(if $(OUT),"out=$(OUT)") $(ARGS)

.PHONY: demo test quick lint setup network image debian-base up down reproduce-pte reproduce-experts bench

demo: $(READY)
	$(BIN)/python -m simulation sites=5 $(INPUTS)

test: lint
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

# Fast tests of the readers, formats, masks and hiding. `make test` adds whole runs and real networks.
QUICK := tests/common/study tests/common/privacy tests/common/protocol tests/releases tests/client/data \
	tests/server/publication tests/common/analysis/test_quantiles.py tests/common/analysis/test_preparation.py \
	tests/common/analysis/test_shaping.py tests/common/analysis/test_screening.py tests/common/test_faults.py
SLOW := tests/client/data/test_limits.py tests/client/data/test_any_source.py tests/client/data/test_public_data.py

quick: lint
	$(BIN)/pytest -q -n 2 $(QUICK) $(addprefix --ignore=,$(SLOW)) $(ARGS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32 -p common -p client -p server
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin -p common -p client -p server
	$(BIN)/lint-imports

setup: $(READY)

# The last line compiles the kernels once, so that five hospitals do not each do it in the first run.
$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	$(BIN)/python -c 'import client.answers.boosting.histograms, common.analysis.boosting.splits, common.study.outcome_kernels, matplotlib.font_manager'
	touch $@

network: $(READY)
	$(BIN)/python -m simulation.network "$(NETWORK)" $(ARGS)

# Containers: see docs/installing.md. They need no Python on the host.
installed = $(shell command -v $(1) 2>/dev/null)
ENGINE ?= $(if $(call installed,docker),docker,$(if $(call installed,podman),podman,docker))
# A `docker` command can be Podman's stand-in for it.
IS_PODMAN = $(findstring podman,$(shell $(ENGINE) --version 2>/dev/null))
COMPOSE ?= $(if $(and $(IS_PODMAN),$(call installed,podman-compose)),podman-compose,$(ENGINE) compose)
OWNER ?= $(shell id -u):$(shell id -g)
# Rootless Podman would otherwise map OWNER to a subordinate id, which cannot read the keys.
USERNS ?= $(if $(IS_PODMAN),$(if $(filter 0,$(shell id -u)),,keep-id))
IN_COMPOSE = NETWORK="$(call absolute,$(NETWORK))" OUTPUTS="$(call absolute,$(OUTPUTS))" OWNER=$(OWNER) \
	PODMAN_USERNS=$(USERNS) ARGS="$(ARGS)" $(COMPOSE) -p consilium -f docker/compose.yaml
# An empty TORCH_INDEX has a meaning of its own.
BUILD_ARGS = $(foreach name,BASE TORCH_INDEX,$(if $(filter undefined,$(origin $(name))),,--build-arg $(name)="$($(name))"))

image:
	$(ENGINE) build --file docker/Dockerfile --tag consilium $(BUILD_ARGS) $(BUILD_FLAGS) .

debian-base:
	docker/debian-base.sh "$(ENGINE)" localhost/consilium-base $(MIRROR)

# The folders are made first, or Docker would make them as root.
# An old podman-compose would reuse the last run's containers with their arguments, and leave the hospitals running.
up: image
	mkdir -p "$(NETWORK)" "$(OUTPUTS)"
	test -d "$(NETWORK)/coordinator" || $(ENGINE) run --rm --network none --user $(OWNER) $(USERNS:%=--userns %) \
		--volume "$(call absolute,$(NETWORK)):/work/network:Z" consilium python -m simulation.network
	$(IN_COMPOSE) down >/dev/null 2>&1 || true
	$(IN_COMPOSE) up --exit-code-from coordinator; status=$$?; $(IN_COMPOSE) stop >/dev/null 2>&1; exit $$status

down:
	$(IN_COMPOSE) down

reproduce-pte: $(READY)
	$(BIN)/python -m simulation.papers pte $(INPUTS)

reproduce-experts: $(READY)
	$(BIN)/python -m simulation.papers experts $(INPUTS)

# The peer's federated mode is only in the full XGBoost wheel, which is kept apart from ours.
bench: $(READY)
	test -d .venv/peer || $(BIN)/pip install --quiet --no-deps --target .venv/peer xgboost==3.2.0
	$(BIN)/python -m benchmarks $(ARGS)
