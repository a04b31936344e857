# Short names for the CMake builds. Each target installs what it needs and does not find.
#
#   make               the library, the program, the examples and the tests, in build/
#   make demo          a small model holds two conversations, with and without kvstow
#   make demo-serve    a small model behind kvstow serve is restarted in the middle of a chat
#   make test          the C tests plain, under ASan + UBSan and under TSan; the Python tests;
#                      kvstow serve against llama-server
#   make test-serve-newer  the core of the tests of serve, against a newer llama-server from source
#   make test-serve-scripts  1,000 random steps on each kind of model and both builds, against bare
#   make test-transformers-newer  the adapter's tests against a newer transformers
#   make test-newest   the doors against today's releases of their peers
#   make test-clients  Claude Code and Codex against kvstow serve, with no network
#   make test-engines  the doors to vLLM and SGLang, with the real engines on the CPU
#   make sweep         every causal language model of transformers, on both pinned releases
#   make test-windows  the C tests cross-built for Windows, and a Python for Windows, under Wine
#   make test-windows-cli  the tests of the command line, on kvstow.exe under Wine
#   make test-windows-serve  kvstow serve under Wine, with a cross-built llama-server
#   make test-sycl     the SYCL back end on Intel's CPU device
#   make test-arm      the C tests cross-built for 64-bit Arm, under qemu; test-arm-core is CI's part
#   make lint          clang-format, clang-tidy, ruff and mypy; `make format` rewrites the layout
#   make fuzz          each fuzz target for FUZZ_SECONDS
#   make soak          two engines under injected faults for SOAK_SECONDS
#   make package       a Debian package, a wheel and a zip for Windows, in dist/
#   make test-install  those and `cmake --install`, used from outside the checkout
#   make test-abi      the libraries against the recorded ABI; `make record-abi` records it
#
# OPTIONS go to CMake, as in `make OPTIONS=-DKVSTOW_DISK=OFF`, and TESTS to ctest, as in
# `make test-plain TESTS='-L runtime'`. `make test` runs JOBS suites side by side.

export BUILD ?= build
export VENV ?= .venv
export TOOLS ?= .tools
# CMake finds hiprtc there once `make setup-hip` has run.
export KVSTOW_ROCM ?= $(abspath $(TOOLS))/vendor
export JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 60
SOAK_SECONDS ?= 1200
MAKEFLAGS += --no-print-directory --keep-going
ifeq ($(MAKECMDGOALS),test)
MAKEFLAGS += --jobs=$(JOBS) --output-sync=target
endif

cmake = cmake -G Ninja -S . --log-level=NOTICE --no-warn-unused-cli $(OPTIONS)
ninja = ninja -j $(JOBS) -C
run = scripts/with-tools.sh
ctest = ctest -j $(JOBS) --output-on-failure --no-tests=error $(TESTS) --test-dir
# On a busy machine, PyTorch's threads spend their time spinning for each other.
pytest = OMP_NUM_THREADS=1 $(run) $(VENV)/bin/python -m pytest
newer_server = KVSTOW_LLAMA_SERVER=$(abspath $(TOOLS))/llama-source/bin/llama-server
serve_core = $(pytest) tests/serve -m 'core or newer'
windows_program = KVSTOW_WINDOWS_PROGRAM=$(abspath $(BUILD))/windows/kvstow.exe
windows_cli_tests = $(patsubst %,tests/cli/test_cli_%.py,windows age files folder options)
windows_serve_tests = $(patsubst %,tests/serve/test_serve_%.py,windows reuse http)
clients = scripts/with-loopback-only.sh env $(pytest) tests/serve/real_clients.py
adapter_tests = $(patsubst %,tests/python/test_%.py,batches bypass caches checks generate identity \
	images install manual trained)
# What differs most on Arm: the NEON coder, stored bytes, copies on the CPU and the system's calls.
slow_disk_tests = disk_(compressed|damage|encrypted|faults|full|restart|space|tier|upkeep)
slow_store_tests = store_(flushes|hung_tiers|promotion|property_disk|straight_to_disk)
arm_core = codec_tiles copy_shapes_on_host disk_golden disk_golden_tiled files_round_trip \
	pages_trimming platform_system store_round_trip
vllm_tests = OMP_NUM_THREADS=1 $(run) $(TOOLS)/vllm/bin/python -m pytest tests/engines/vllm
vllm_replica_tests = HF_HUB_OFFLINE=1 scripts/with-loopback-only.sh env $(vllm_tests)/replicas.py
sglang_tests = PYTHONPATH=$(abspath $(TOOLS))/sglang/$(1):$(abspath $(TOOLS))/sglang/common \
	$(pytest) tests/engines/sglang
sweep = OMP_NUM_THREADS=1 $(run) $(VENV)/bin/python tests/sweep/sweep.py $(MODELS)

# Line numbers are all that a sanitizer's report needs, and they compile much faster.
brisk = -DCMAKE_C_FLAGS_RELWITHDEBINFO='-O1 -g1'
# The fake runtimes need the HIP kernels to be there, but not for every GPU.
brisk += -DKVSTOW_HIP_TARGETS=gfx90a
options_asan = $(brisk) -DKVSTOW_SANITIZE=address,undefined
options_tsan = $(brisk) -DKVSTOW_SANITIZE=thread
options_windows = -DCMAKE_TOOLCHAIN_FILE=cmake/mingw-w64.cmake \
	-DKVSTOW_WINDOWS_PREFIX="$(abspath $(TOOLS))/windows"
options_sycl = $(brisk) -DKVSTOW_SYCL=ON -DKVSTOW_S3=OFF -DKVSTOW_KERNEL=ON -DKVSTOW_NVCC=OFF \
	-DKVSTOW_HIPRTC=OFF -DCMAKE_CXX_FLAGS_RELWITHDEBINFO=-O1 \
	-DCMAKE_PREFIX_PATH="$(abspath $(TOOLS))/sycl"
options_arm = $(brisk) -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64-linux-gnu.cmake \
	-DKVSTOW_ARM_ROOT="$(abspath $(TOOLS))/arm"
options_arm-core = $(options_arm) -DKVSTOW_KERNEL=OFF
options_fuzz = -DCMAKE_C_COMPILER=clang -DKVSTOW_FUZZ=ON $(options_asan) \
	-DKVSTOW_FUZZ_SECONDS=$(FUZZ_SECONDS)

.PHONY: all demo test test-plain test-asan test-tsan test-python test-serve test-windows \
	test-serve-newer test-arm test-arm-core test-sycl test-install test-abi record-abi package lint \
	format fuzz soak clean test-windows-core test-windows-cli test-windows-serve \
	test-serve-scripts test-transformers-newer test-newest test-newest-transformers sweep \
	demo-serve test-newest-serve test-clients test-engines test-vllm test-vllm-short \
	test-sglang test-sglang-short

all: packages-build
	$(cmake) -B $(BUILD)
	$(ninja) $(BUILD)

demo: packages-build packages-python
	$(cmake) -B $(BUILD)
	$(MAKE) -j 2 target-kvstow setup-python
	$(run) $(VENV)/bin/python examples/demo.py

demo-serve: packages-build packages-python
	$(cmake) -B $(BUILD)
	$(MAKE) -j 3 target-kvstow_program setup-llama setup-trained
	$(run) python3 examples/demo_serve.py

test: test-plain test-python test-serve test-asan test-tsan

test-plain: packages-test all setup-vendors
	$(run) $(ctest) $(BUILD)

test-asan test-tsan: test-%: packages-test build-% setup-vendors
	$(run) scripts/without-aslr.sh $(ctest) $(BUILD)/$*

test-python: packages-test all setup-python setup-vendors
	$(pytest) tests --ignore tests/serve

test-serve: packages-test all setup-python setup-vendors setup-trained
	$(pytest) tests/serve

test-serve-newer: setup-llama-source packages-test all setup-python setup-trained
	$(newer_server) $(serve_core)

# Not in CI: the clients are 700 MB, and it needs user namespaces.
test-clients: packages-clients all setup-python setup-llama setup-llama-source setup-clients
	$(clients)
	$(newer_server) $(clients)

test-serve-scripts: setup-llama-source packages-test all setup-python setup-vendors
	for build in llama llama-source; do KVSTOW_SCRIPT_STEPS=1000 \
		KVSTOW_LLAMA_SERVER=$(TOOLS)/$$build/bin/llama-server \
		$(pytest) tests/serve/test_serve_promise.py -s || exit; done

test-transformers-newer: packages-test all setup-transformers
	PYTHONPATH=$(abspath $(TOOLS))/transformers-newer $(pytest) $(adapter_tests)

test-engines: test-vllm test-sglang

test-vllm: packages-test packages-clients all setup-vendors
	scripts/setup-vllm.sh older
	scripts/setup-vllm.sh newer
	$(vllm_tests)
	$(vllm_replica_tests)
	PYTHONPATH=$(abspath $(TOOLS))/vllm-newer $(vllm_tests)
	PYTHONPATH=$(abspath $(TOOLS))/vllm-newer $(vllm_replica_tests)
	PYTHONPATH=$(abspath $(TOOLS))/vllm-older $(vllm_tests)
	PYTHONPATH=$(abspath $(TOOLS))/vllm-older $(vllm_replica_tests)

test-vllm-short: packages-test all setup-vendors setup-vllm
	$(vllm_tests) -m 'not long'

test-sglang: packages-test all setup-vendors setup-sglang
	$(call sglang_tests,0.5.23)
	$(call sglang_tests,1.0.1)

test-sglang-short: packages-test all setup-sglang
	$(call sglang_tests,0.5.23) -k pools
	$(call sglang_tests,1.0.1) -m 'not long'

# Not in CI, so that another project's release cannot stop a landing.
test-newest: test-newest-serve test-newest-transformers

test-newest-serve: packages-test all setup-python setup-trained
	scripts/setup-llama.sh newest
	KVSTOW_LLAMA_SERVER=$(abspath $(TOOLS))/llama-conda-newest/bin/llama-server $(serve_core)
	scripts/setup-llama-source.sh newest
	KVSTOW_LLAMA_SERVER=$(abspath $(TOOLS))/llama-newest/bin/llama-server $(serve_core)

test-newest-transformers: packages-test all
	scripts/setup-transformers.sh newest
	PYTHONPATH=$(abspath $(TOOLS))/transformers-newest $(pytest) $(adapter_tests)
	PYTHONPATH=$(abspath $(TOOLS))/transformers-newest $(sweep)

sweep: packages-build setup-transformers
	$(cmake) -B $(BUILD)
	$(MAKE) target-kvstow
	$(sweep)
	PYTHONPATH=$(abspath $(TOOLS))/transformers-newer $(sweep)

# Wine is slow at files, so CI leaves out the longer tests of the disk's own logic.
test-windows-core: left_out = -E '$(slow_disk_tests)|$(slow_store_tests)|runtime_(disk|pool)_(cuda|hip6)'
test-windows-core: test-windows

test-windows: build-windows all setup-packaging setup-vendors setup-windows-python
	scripts/with-wine.sh $(ctest) $(BUILD)/windows $(left_out) -- \
		$(run) $(TOOLS)/packaging/bin/pytest tests/windows

test-windows-cli: build-windows all setup-python
	$(windows_program) scripts/with-wine.sh env $(pytest) $(windows_cli_tests)

# Not in CI, which builds one llama-server already.
test-windows-serve: setup-llama-windows setup-llama-source build-windows all setup-python
	$(windows_program) KVSTOW_WINDOWS_SERVER=$(abspath $(TOOLS))/llama-windows/bin/llama-server.exe \
		$(newer_server) scripts/with-wine.sh env $(pytest) $(windows_serve_tests)

test-arm: build-arm
	$(ctest) $(BUILD)/arm

test-arm-core: configure-arm-core
	$(ninja) $(BUILD)/arm-core $(arm_core:%=test_%)
	$(ctest) $(BUILD)/arm-core -R "^($$(echo $(arm_core) | tr ' ' '|'))$$"

test-sycl: packages-test configure-sycl all
	$(ninja) $(BUILD)/sycl kvstow kvstow_sycl test_conformance_sycl
	$(run) tests/conformance/sycl.sh

test-install: packages-install package setup-transformers
	$(run) $(TOOLS)/packaging/bin/pytest -p no:cacheprovider tests/install

# test-python includes this.
test-abi: packages-test all setup-packaging
	$(run) $(TOOLS)/packaging/bin/pytest tests/abi

record-abi: packages-test all
	$(run) python3 tests/abi/abi.py

package: packages-package all setup-packaging build-windows
	scripts/package.sh

lint: packages-test all setup-python setup-vendors setup-clang configure-windows configure-sycl
	$(run) scripts/lint.sh

format: setup-python setup-clang
	$(run) scripts/lint.sh --format

fuzz: configure-fuzz
	$(ninja) $(BUILD)/fuzz fuzzers
	scripts/without-aslr.sh $(ctest) $(BUILD)/fuzz -L fuzz

# Without malloc's cache for each thread, which fills slowly and would read as a leak.
soak: export GLIBC_TUNABLES = glibc.malloc.tcache_count=0
soak: packages-build
	$(cmake) -B $(BUILD)
	$(ninja) $(BUILD) soak
	SOAK_SECONDS=$(SOAK_SECONDS) $(BUILD)/tests/soak/soak

clean:
	rm -rf $(BUILD)

packages-%:
	@scripts/packages.sh $*

setup-%:
	@scripts/setup-$*.sh

configure-windows: setup-windows
configure-arm configure-arm-core: setup-arm
configure-fuzz: packages-fuzz
configure-sycl: packages-test packages-spirv setup-sycl

configure-%: packages-build
	$(cmake) -B $(BUILD)/$* $(options_$*)

build-%: configure-%
	$(ninja) $(BUILD)/$*

target-%:
	$(ninja) $(BUILD) $*
