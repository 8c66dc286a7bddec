PYTHON ?= python3
BIN := .venv/bin

# test-lowest and test-newest run the model and data tests on the oldest and the newest libraries that
# pyproject.toml allows. On Linux torch is a download of several GB: TORCH=2.13.0 takes that version
# instead, and TORCH=none leaves out torch and the test files that import it.
LOWEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= python3.12
TORCH ?=
TEST_TOOLS := fairlearn hypothesis pytest skl2onnx xlsxwriter
LIBRARY_TESTS := $(wildcard $(patsubst %,tests/%/test_*.py,cli data predictors provers repair verification)) \
	tests/prediction/test_predict.py tests/test_estimator.py
LEFT_OUT = $(if $(filter none,$(TORCH)),$(shell grep -lE '^(import|from) torch' $(LIBRARY_TESTS)))

# The quick tier leaves out the searches, the solvers, the prover and the large tables.
QUICK_TESTS := tests/language tests/evaluation tests/editing tests/bias_audit tests/render \
	$(patsubst %,tests/measures/test_%.py,intervals metrics unknowns probable_groups) \
	$(patsubst %,tests/commands/test_%.py,check ready_policies) tests/prediction \
	$(patsubst %,tests/data/test_%.py,files real_files text_reading workbooks) \
	$(patsubst %,tests/predictors/test_%.py,model_view outputs)

# Many tests start the command, which is slow without its bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo reference docs quick test lint suite test-long test-remote test-lowest test-newest

demo: .venv/base
	$(BIN)/fairlogic demo

reference: .venv/base
	$(BIN)/python tools/reference.py

docs: .venv/docs reference
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs --doctree-dir site/.doctrees . site
	cp site/README.html site/index.html

quick: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(QUICK_TESTS)

test: .venv/dev
	$(MAKE) --jobs 2 lint suite

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/reference.py --check

suite: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(if $(FAIRLOGIC_TESTS),,-m "not long")

test-long: .venv/dev
	$(BIN)/pytest --numprocesses 2 -m long

# These start a local Spark and an S3 server on loopback, and need Java.
test-remote: .venv/dev
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --target .venv/remote "pyspark>=4,<4.1" "moto[server]"
	PYTHONPATH=.venv/remote $(BIN)/pytest tests/data/remote_engines.py

test-lowest test-newest: test-%: .venv-%/made-$(TORCH)
	.venv-$*/bin/python tools/requirements.py $* --torch "$(TORCH)" > .venv-$*/requirements.txt
	.venv-$*/bin/pip install --quiet --upgrade --upgrade-strategy eager \
		--requirement .venv-$*/requirements.txt $(TEST_TOOLS) --editable .
	$(if $(LEFT_OUT),@echo "NOT run without torch: $(LEFT_OUT)")
	.venv-$*/bin/pytest $(filter-out $(LEFT_OUT),$(LIBRARY_TESTS))

.venv-lowest/made-$(TORCH): pyproject.toml
	$(LOWEST_PYTHON) -m venv --clear $(@D)
	touch $@

.venv-newest/made-$(TORCH): pyproject.toml
	$(NEWEST_PYTHON) -m venv --clear $(@D)
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/docs: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[docs]"
	touch $@ .venv/base

# uv installs several times as fast. torch comes through pip, whose settings may point to a build without CUDA.
.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --no-deps uv $(shell grep -o 'torch==[0-9.]*' pyproject.toml)
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --editable ".[dev]"
	touch $@ .venv/base
