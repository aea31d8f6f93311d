PYTHON ?= python3
# MXNet 1.9.1 needs an old NumPy, so it gets an environment of its own, on Python 3.11 or older.
MXNET_PYTHON ?= python3.11
BIN := .venv/bin
PYCUDA_WHEELS ?= build/pycuda
FUZZ_TARGETS ?= params symbol records
FUZZ_SECONDS ?= 600
PROJECTS := datawig dgl einops gluoncv2 keras tensorly thinc
# A waiting OpenMP thread would otherwise spin on a core that another worker needs.
PYTEST = env OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n auto --maxprocesses=8
# Runs a command on a real GPU if there is one, and otherwise on the emulator.
ON_GPU = $(shell $(BIN)/python -c "import ndgrad; print('env' if ndgrad.context.num_gpus() else 'tests/cuda_emulator/run')")

.PHONY: build demo test lint test-compat test-projects test-gpu gpu-counts gpu-kit gpu-rehearsal sanitize fuzz bench bench-wide mxnet mxnet-if-possible clean

build: .venv/build.ready
	@echo "Building ndgrad; the first time takes a few minutes."
	$(BIN)/python setup.py --quiet build_ext --inplace
	$(BIN)/python -m compileall -q ndgrad

demo: build .venv/demo.ready
	$(BIN)/python examples/digits.py

test: build .venv/test.ready .venv/parallel.ready
	$(PYTEST) --dist=worksteal $(ARGS)

lint: .venv/build.ready .venv/lint.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint pyx/ndgrad/*/*.pyx pyx/ndgrad/*/*.pxd
	$(BIN)/mypy

test-compat: build .venv/test.ready .venv/parallel.ready .venv/peers.ready .venv-clients/ready mxnet-if-possible
	$(PYTEST) --dist=loadfile -rs tests/compat $(ARGS)

# Other projects' own tests, which take too long for CI.
test-projects: build .venv/test.ready .venv/peers.ready $(PROJECTS:%=build/projects/%/ready) .venv-clients/ready mxnet-if-possible
	for each in $(dir $(wildcard .venv-mxnet/ready)) .venv-clients/; do $${each}bin/python -m pip install --quiet --no-deps --group language || exit; done
	$(BIN)/python -m pytest -q -rs tests/projects $(ARGS)

# Without the pool, an overrun meets the end of its allocation.
test-gpu: build .venv/test.ready .venv/parallel.ready .venv/pycuda.ready
	NDGRAD_GPU_POOL=0 NDGRAD_CACHE_DIR=$(CURDIR)/build/kernels $(ON_GPU) $(PYTEST) --dist=worksteal \
		--context=gpu tests/gpu tests/optable tests/core tests/autograd tests/programs tests/graph tests/formats tests/gluon tests/numpy tests/module tests/utils tests/sparse tests/distributed tests/cuda_emulator $(ARGS)

gpu-counts: build
	$(BIN)/python -m bench.gpu_counts $(ARGS)

gpu-kit:
	tools/gpu-kit

gpu-rehearsal: gpu-kit .venv/peers.ready
	.venv-gpu/bin/python -m pip install --quiet --group gpu-host
	tools/rehearse-gpu $(or $(OUT),build/gpu-rehearsal)

# For the instruction set that the processor picks, or NDGRAD_ISA's. With pytest's usual capture a report would be lost.
sanitize: build .venv/test.ready
	tools/sanitize $(BIN)/python $$($(BIN)/python -c "import ndgrad; print(ndgrad.runtime.instruction_set())") \
		-m pytest -q --capture=sys $(ARGS)

fuzz: build .venv/test.ready .venv/fuzz.ready
	set -e; for target in $(FUZZ_TARGETS); do $(BIN)/python -m tests.fuzz $$target -max_total_time=$(FUZZ_SECONDS) $(ARGS); done

bench: build .venv/peers.ready .venv/compilers.ready .venv/engines.ready .venv-clients/ready mxnet-if-possible
	$(BIN)/python -m bench $(ARGS)

bench-wide: build .venv/test.ready .venv/peers.ready mxnet-if-possible
	$(BIN)/python -m bench.wide $(ARGS)

mxnet: .venv-mxnet/ready

# MXNet has no wheel for many platforms.
mxnet-if-possible:
	@$(MAKE) --no-print-directory mxnet || echo "MXNet did not install, so it is left out."

clean:
	rm -rf .venv .venv-clients .venv-gpu .venv-mxnet build ndgrad/*/*.so

define new_environment
	$(1) -m venv $(2)
	$(2)/bin/python -m pip install --quiet "pip>=25.1"
endef

define link_ndgrad
	pwd > "$$($(1)/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/ndgrad.pth"
endef

# GluonCV asks for the OpenCV that needs a display's libraries, so the group `clients` names what it imports.
define install_clients
	$(1)/bin/python -m pip install --quiet --group clients $(2)
	$(1)/bin/python -m pip install --quiet --no-deps --group gluoncv
endef

.venv/ready:
	$(call new_environment,$(PYTHON),.venv)
	$(call link_ndgrad,.venv)
	touch $@

# GluonCV refuses to be imported beside PyTorch 2, so the libraries that use MXNet get an environment of their own.
.venv-clients/ready: pyproject.toml
	$(call new_environment,$(PYTHON),.venv-clients)
	$(call link_ndgrad,.venv-clients)
	$(call install_clients,.venv-clients,"numpy>=2")
	touch $@

# One dependency group of pyproject.toml.
.venv/%.ready: .venv/ready pyproject.toml
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# One dependency group, in a folder that a test puts on the search path.
define install_project
	rm -rf $(@D)
	$(BIN)/python -m pip install --quiet --no-warn-conflicts --target $(@D) --group $(notdir $(@D)) $(1)
endef

# The folder $(3) of a package's sdist, under `source`.
define unpack_tests
	$(BIN)/python -m pip download --quiet --no-deps --no-binary $(1) --dest $(@D) $(1)==$(2)
	mkdir $(@D)/source
	tar -xzf $(@D)/$(1)-$(2).tar.gz --no-same-owner --strip-components=1 -C $(@D)/source $(1)-$(2)/$(3)
endef

build/projects/%/ready: .venv/ready pyproject.toml
	$(call install_project,--no-deps)
	touch $@

build/projects/thinc/ready: .venv/ready pyproject.toml
	$(install_project)
	touch $@

build/projects/einops/ready: .venv/ready pyproject.toml
	$(install_project)
	$(call unpack_tests,einops,0.6.0)
	touch $@

# keras-mxnet has no sdist, so the tests are those of the release that it was forked from.
build/projects/keras/ready: .venv/ready pyproject.toml
	$(call install_project,--no-deps)
	$(call unpack_tests,Keras,2.2.4,tests)
	touch $@

build/projects/datawig/ready: .venv/ready pyproject.toml
	$(call install_project,--no-deps)
	$(call unpack_tests,datawig,0.2.0,test)
	touch $@

.venv/pycuda.ready: .venv/build.ready
	tools/build-pycuda $(BIN)/python $(PYCUDA_WHEELS)
	$(BIN)/python -m pip install --quiet --no-index --find-links $(PYCUDA_WHEELS) pycuda
	touch $@

.venv-mxnet/ready: pyproject.toml
	$(call new_environment,$(MXNET_PYTHON),.venv-mxnet)
	$(call install_clients,.venv-mxnet,--group mxnet)
	.venv-mxnet/bin/python -c "import mxnet"
	touch $@
