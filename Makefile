# `make demo` and `make test` need a C compiler and Python, and put all else in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

WERROR ?= $(if $(CI),ON,OFF)
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
CTEST := ctest --output-on-failure --no-tests=error -j $(JOBS) --test-dir
C_FILES = $(shell find include src python tests examples bench -name '*.[ch]' -o -name '*.cl' -o -name prelude.hpp)
C_FILES += $(shell find src python tests/python tests/ascend -name '*.[ch]pp' -o -name '*.asc')

.PHONY: demo test test-slow test-asan test-tsan test-neon test-avx512 card test-ascend lint \
	docs wheel format bench bench-models bench-plans bench-gpu-code bench-spatial bench-epochs bench-cores \
	bench-sampling bench-typed bench-ranks env install

demo: install
	$(BIN)/python examples/digits.py build/digits.npz
	$(BIN)/edgewise train build/digits.npz --model gat

# NVRTC 12 is the last that compiles for Pascal, whichever this PyTorch brings.
NVRTC_12 = $(wildcard $(abspath $(VENV))/lib/*/site-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12)
NVRTC_13 = $(wildcard $(abspath $(VENV))/lib/*/site-packages/nvidia/cu13/lib/libnvrtc.so.13)

test: install test-ascend
	EDGEWISE_NVRTC=$(NVRTC_12) $(CTEST) build/release -E ascend_
	$(if $(NVRTC_13),EDGEWISE_NVRTC=$(NVRTC_13) LD_LIBRARY_PATH=$(dir $(NVRTC_13)) build/release/tests/cuda/test_nvrtc sm_90 | tail -1 | grep compiled)
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q -n 2 --dist loadfile

# The Ascend kernels and host, on an emulator. Needs a C++ compiler.
test-ascend: install
	$(BIN)/cmake --build build/release --target ascend_tests -- --quiet
	$(CTEST) build/release -R ascend_
	$(BIN)/pytest -q tests/ascend/test_pytorch.py

# The accuracy on Cora and Citeseer, and a tensor of more than 2^31 elements, which needs 10 GiB.
test-slow: install
	$(BIN)/pytest -q -m slow $(PYTEST_ARGS)

# $(call c_suite,folder,CMake options,CTest options): the C tests in a build of their own.
define c_suite
	$(BIN)/cmake -S . -B build/$(1) -G Ninja -DEDGEWISE_TESTS=ON -DEDGEWISE_WERROR=$(WERROR) $(2)
	$(BIN)/cmake --build build/$(1) -- --quiet
	$(CTEST) build/$(1) $(3)
endef
CHECKED := -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='-O1 -g1'

# On the one instruction set that this processor would choose: the others are the same source.
BEST_ISA = $(firstword $(shell grep -ow -m1 'avx512vl' /proc/cpuinfo | sed s/vl//) \
  $(shell grep -ow -m1 'avx2\|asimd' /proc/cpuinfo | sed s/asimd/neon/) portable)
test-asan: env
	$(call c_suite,asan,$(CHECKED) '-DEDGEWISE_SANITIZE=address;undefined' -DEDGEWISE_ISAS=$(BEST_ISA),$(if $(CI),-E 'conformance_[01]'))

test-tsan: env
	$(call c_suite,tsan,$(CHECKED) -DEDGEWISE_SANITIZE=thread -DEDGEWISE_ISAS=portable,-R 'threads|graph|plan_r|sample|spatial')

# CI has time for half of the cases on an emulator.
EMULATED := conformance$(if $(CI),_[01])|contract|slices|spatial

# Needs Debian's gcc-aarch64-linux-gnu and qemu-user.
test-neon: env
	$(call c_suite,neon,--toolchain cmake/aarch64-qemu.cmake -DEDGEWISE_ISAS=neon,-R '$(EMULATED)')

# For a processor without AVX-512; on one with it, `make test` runs those kernels. Needs libsimde-dev.
test-avx512: env
	$(call c_suite,avx512,$(CHECKED) -DEDGEWISE_EMULATE_AVX512=ON -DEDGEWISE_ISAS=avx512,-R '$(EMULATED)')

# For a machine with an NVIDIA card. It needs no network, and so uses the Python that is there.
card:
	$(PYTHON) bench/card.py $(CARD_ARGS)

lint: install
	clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/python .ci/tidy.py build/release
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The manual, in build/site. A broken link fails it.
docs: install
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict --quiet

# An sdist, and a wheel that is built from it and serves every Python from 3.10 on, in dist.
wheel: env
	rm -rf build/wheel
	$(BIN)/python -m build --no-isolation --outdir build/wheel
	$(BIN)/auditwheel repair --wheel-dir dist build/wheel/*.whl
	cp build/wheel/*.tar.gz dist

format: env
	clang-format -i $(C_FILES)
	$(BIN)/ruff format .

bench: install
	$(BIN)/python bench/race.py $(BENCH_ARGS)

bench-models: install
	$(BIN)/python bench/whole_models.py $(BENCH_ARGS)
	$(BIN)/python bench/pyg_layers.py

bench-gpu-code: install
	EDGEWISE_NVRTC=$(NVRTC_12) $(BIN)/python bench/gpu_code.py build/release $(BENCH_ARGS)

bench-spatial: install
	$(BIN)/python bench/spatial.py $(BENCH_ARGS)

bench-epochs: install
	$(BIN)/python bench/epochs.py graphsage $(BENCH_ARGS)

bench-cores: install
	$(BIN)/python bench/many_cores.py $(BENCH_ARGS)

bench-sampling: install
	$(BIN)/python bench/sampling.py $(BENCH_ARGS)

bench-typed: install
	$(BIN)/python bench/typed.py $(BENCH_ARGS)

bench-ranks: install
	$(BIN)/python bench/scaling.py $(BENCH_ARGS)

bench-plans: install
	build/release/tests/c/bench_plans

env:
	@test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	@cmp -s requirements-dev.txt $(VENV)/requirements.txt || { \
	  $(BIN)/python -m pip install -r requirements-dev.txt && cp requirements-dev.txt $(VENV)/requirements.txt; }

# One build serves the package and the C tests.
install: env
	$(BIN)/python -m pip install --quiet --no-build-isolation --no-deps --force-reinstall . \
	  --config-settings=build-dir=build/release --config-settings=build.targets=all \
	  --config-settings=cmake.define.EDGEWISE_TESTS=ON \
	  --config-settings=cmake.define.EDGEWISE_EMULATE_ASCEND=$(if $(shell command -v $(CXX)),ON,OFF) \
	  --config-settings=cmake.define.EDGEWISE_WERROR=$(WERROR)
