PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint benchmark

demo: .venv/core-installed
	@$(BIN)/scenewright generate "a dog and a kite on the beach at sunset" --scene examples/beach.yaml --seed 1 -o out/demo.png
	@$(BIN)/scenewright generate "a mountain lake at sunset" --model landscape --scene examples/lake.png --seed 0 -o out/landscape.png

test: .venv/dev-installed .venv/browser-installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	npx --yes @biomejs/biome@2.6.13 ci

benchmark: .venv/dev-installed .venv/browser-installed
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/browser-installed: | .venv/dev-installed
	command -v chromium || command -v chromium-browser || command -v google-chrome || $(BIN)/playwright install chromium
	@touch $@

.venv/dev-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/core-installed
