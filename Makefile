PYTHON ?= python3
BIN := .venv/bin
MARKERS := not slow
UV := $(or $(shell command -v uv),.tools/uv/bin/uv)

# The tests start many processes, each of which would compile torch and transformers again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint

demo: .venv/.installed-demo
	$(BIN)/probegen demo --clone

# Two workers with one thread each finish sooner than one with two.
test: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal --durations 15 -m "$(MARKERS)" $(ARGS)

test-slow:
	$(MAKE) test MARKERS=slow

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# It runs in /, because pyenv fails in a directory whose .python-version it does not have.
.tools/uv/bin/uv:
	@echo "Installing uv into .tools/uv"
	@cd / && $(PYTHON) -m venv "$(CURDIR)/.tools/uv" && "$(CURDIR)/.tools/uv/bin/pip" install uv \
		|| { echo "Install uv (https://docs.astral.sh/uv/), then run make again." >&2; exit 1; }

# uv finds or downloads the version in .python-version.
.venv/.created: .python-version | $(UV)
	@command -v c++ >/dev/null \
		|| { echo "Install a C++ compiler (g++ or clang), then run make again." >&2; exit 1; }
	@$(UV) venv --clear --seed .venv \
		|| { echo "Install Python $$(cat .python-version), then run make again." >&2; exit 1; }
	@touch $@

.venv/.installed-demo: pyproject.toml .venv/.created
	$(UV) pip install --python .venv --editable ".[voice]"
	@touch $@

.venv/.installed-dev: pyproject.toml .venv/.created
	$(UV) pip install --python .venv --editable . --requirements pyproject.toml --all-extras --group dev
	@touch $@
