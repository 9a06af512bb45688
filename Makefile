PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal
SHIPPED := $(basename $(wildcard src/lfrt/shipped/*.safetensors))

.PHONY: demo test benchmark gpu-check ptx models

demo: $(VENV)/.runs
	$(BIN)/python examples/demo.py demo

test: $(VENV)/.develops
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	PYTHONPATH=$(abspath $(VENV))/jetpack6 $(PYTEST) tests/gpu
	$(PYTEST)

benchmark: $(VENV)/.benchmarks
	$(BIN)/python benchmarks/cpu.py --report $(or $(REPORT),cpu-report.json)
	$(BIN)/python benchmarks/chart.py $(or $(REPORT),cpu-report.json) docs/performance.svg
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/formats.py
	$(BIN)/python benchmarks/compiled.py

# Installs nothing: it uses whatever the current Python has.
gpu-check:
	PYTHONPATH=$(abspath src)$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) benchmarks/gpu_check.py $(or $(REPORT),gpu-report.json)

ptx: $(VENV)/.develops
	$(BIN)/python -m lfrt.kernels.make_ptx

models: $(SHIPPED:=.fp32.onnx) $(SHIPPED:=.fp16.onnx)

%.fp32.onnx: %.safetensors | $(VENV)/.develops
	$(BIN)/lfrt export $< -o $@

%.fp16.onnx: %.safetensors | $(VENV)/.develops
	$(BIN)/lfrt export $< -o $@ --precision fp16

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runs: pyproject.toml | $(BIN)/python
	$(PIP) install --editable .
	touch $@

# OpenVINO's one other dependency uploads usage data.
$(VENV)/.benchmarks: $(VENV)/.develops
	$(PIP) install matplotlib
	$(PIP) install --no-deps openvino
	touch $@

$(VENV)/.develops: pyproject.toml Makefile | $(BIN)/python
	$(PIP) install --upgrade pip setuptools wheel
	$(PIP) install torch==2.13.0
	$(PIP) install --editable '.[dev]'
# Only its reference functions are read, so its CUDA kernels are not built.
	MAMBA_FORCE_BUILD=TRUE MAMBA_SKIP_CUDA_BUILD=TRUE $(PIP) install --no-deps --no-build-isolation --upgrade \
		--target $(VENV)/mamba-ssm mamba-ssm==2.3.2.post1
ifeq ($(shell uname -sm),Linux x86_64)
# What stands in for a GPU: CUDA 13's assembler, the newest and the oldest API, and a link that RTX lacks.
	$(PIP) install --no-deps --upgrade --target $(VENV)/ptxas 'nvidia-cuda-nvcc==13.*'
	$(PIP) install --no-deps --upgrade --target $(VENV)/tensorrt11 'tensorrt-cu13-bindings==11.4.*'
	$(PIP) install --no-deps --upgrade --target $(VENV)/jetpack6 tensorrt-cu12-bindings==10.3.0 'cuda-bindings<13' \
		'numpy<2' 'ml-dtypes<0.6' 'onnx<1.24' 'onnxruntime<1.24' 'scipy<1.16'
	cd $(VENV)/lib/*/site-packages/tensorrt_rtx_libs && ln -sf libtensorrt_rtx.so.1 libtensorrt_rtx.so
endif
	touch $@
