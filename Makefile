# One behind the latest, for which ONNX Runtime has no build yet.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test lint bench test-py38 test-gpu

demo: $(READY)
	$(BIN)/edge-tracker demo

test: lint
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# CSRT is only in OpenCV's contrib wheel, which cannot sit beside the usual one.
bench: $(READY)
	test -d .venv-contrib || $(BIN)/python -m pip install --quiet --no-deps \
		--target .venv-contrib 'opencv-contrib-python-headless<6'
	PYTHONPATH=.venv-contrib $(BIN)/python benchmarks/speed.py $(addprefix --data ,$(DATA)) \
		--peers $(or $(PEERS),peers) --chart runs/speed.png $(OPTIONS)

# The base package as a Jetson has it: from a wheel, without PyTorch, and on Python 3.8 too.
test-py38: $(READY)
	bash .ci/base-install

# On a Jetson or any NVIDIA machine, in the environment that edge-tracker is installed in.
test-gpu: PYTHON = python3
test-gpu:
	$(PYTHON) -c 'import hypothesis, pytest' 2>/dev/null || \
		$(PYTHON) -m pip install --quiet pytest hypothesis
	$(PYTHON) benchmarks/gpu_acceptance.py $(MODELS) $(addprefix --data ,$(DATA)) $(OPTIONS)

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

$(READY): pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet --editable '.[export,dev]'
	touch $@
