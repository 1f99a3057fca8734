PYTHON ?= python3
BIN := .venv/bin
PACKAGES := .venv/.installed
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder
LLAMA := $(shell grep '^llama-cpp-python==' requirements.txt)
# A second llama.cpp, without OpenMP as on a Mac, and with RPC for tensors outside host memory.
SECOND := .venv/second-build/$(subst ==,-,$(LLAMA))

LLAMA_BIN ?= .venv/llama.cpp/bin

# Conda's compilers put a BUILD of their own in the environment.
ifeq ($(origin BUILD),environment)
BUILD := $(filter native,$(BUILD))
endif
# The tests start hundreds of processes, and each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-quick test-no-openmp test-offload test-kernels lint install check-install check-docs \
	check-scripts check-exports reference requirements

run: install
	$(BIN)/workbench ui

test: install
	$(PYTEST)

test-quick: install
	$(PYTEST) -m "not browser and not slow"

# In one process: without OpenMP, threads spin through each other's turns on a shared core.
test-no-openmp: $(SECOND)
	PYTHONPATH=$(CURDIR)/$(SECOND) $(BIN)/pytest tests/builds tests/decoding tests/beams tests/families tests/pinning tests/rope

test-offload: $(SECOND)
	PYTHONPATH=$(CURDIR)/$(SECOND) $(BIN)/pytest tests/builds/offload.py

test-kernels: install
	KERNEL_DEVICE=oclgrind oclgrind --data-races $(BIN)/pytest tests/builds/kernels.py
	KERNEL_DEVICE=rusticl RUSTICL_ENABLE=llvmpipe LP_CL=1 $(BIN)/pytest tests/builds/kernels.py -k "not planted"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/reference.py --check

check-install: install
	tools/check_install.sh

check-docs: install
	$(BIN)/python tools/check_docs.py

check-exports: install | $(LLAMA_BIN)
	$(BIN)/python tools/check_exports.py $(LLAMA_BIN)

.venv/llama.cpp/bin:
	micromamba create -y -p $(CURDIR)/.venv/llama.cpp -c conda-forge 'llama.cpp=*=cpu*'

check-scripts:
	tools/check_scripts.sh

reference: install
	$(BIN)/python tools/reference.py

install: $(PACKAGES)
	@$(BIN)/python tools/install_llama.py

$(PACKAGES): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	grep -v '^llama-cpp-python==' requirements.txt > .venv/requirements.txt
	$(BIN)/python -m pip install -r .venv/requirements.txt
	$(BIN)/python -m pip install --no-deps -e .
	touch $@

$(SECOND): | install
	CMAKE_ARGS="-DLLAVA_BUILD=OFF -DGGML_OPENMP=OFF -DGGML_RPC=ON" $(BIN)/python -m pip install --no-deps \
		--no-cache-dir --no-binary llama-cpp-python --target $@ $(LLAMA)

# Every extra but bench, whose peers bring PyTorch.
EXTRAS = $(shell $(BIN)/python -c 'import tomllib; \
	print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"].keys() - {"bench"})')

requirements:
	$(BIN)/uv pip compile pyproject.toml $(addprefix --extra ,$(EXTRAS)) --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make requirements" --quiet -o requirements.txt
