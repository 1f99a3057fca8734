PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

# The multimodal library is unused, and leaving it out shortens the compile.
export CMAKE_ARGS ?= -DLLAVA_BUILD=OFF
# The tests start hundreds of processes, and each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint install check-install check-docs reference requirements

run: $(READY)
	$(BIN)/workbench ui

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/reference.py --check

check-install: $(READY)
	tools/check_install.sh

check-docs: $(READY)
	$(BIN)/python tools/check_docs.py

reference: $(READY)
	$(BIN)/python tools/reference.py

install: $(READY)

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "The first installation compiles llama.cpp, which takes about 7 minutes on 2 cores."
	$(BIN)/python -m pip install -r requirements.txt
	$(BIN)/python -m pip install --no-deps -e .
	touch $@

requirements:
	$(BIN)/uv pip compile pyproject.toml --extra cluster --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make requirements" --quiet -o requirements.txt
