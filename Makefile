# A short front for CMake. Every target installs what it needs first.
# TOOLCHAIN names one of cmake/toolchains/, for which there is a build folder of its own. ARCH=arm64 chooses the cross
# compiler, unless this machine is an arm64 itself.
TOOLCHAIN ?= $(if $(filter aarch64,$(shell uname -m)),,$(filter arm64,$(ARCH)))
BUILD ?= build$(TOOLCHAIN:%=-%)
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
CLIENTS ?= cppflow ocaml java javacpp go node rust ffmpeg serving spark
FUZZ_SECONDS ?= 600
PYTHON ?= python3
FAMILIES ?=
RACE ?=
SERVER ?= $(if $(TOOLCHAIN),OFF,ON)
RATES ?=
SOAK ?=
WHEEL = $(BUILD)/packages/runnel_runtime-*-linux_*.whl
ASAN = address,undefined,fuzzer-no-link

# $(call server,WORDS) gives them only if the server is built.
server = $(if $(filter OFF,$(SERVER)),,$(1))

.PHONY: bench-serving soak-serving wheel test-wheel bench-python
.PHONY: test-arm test-conda manylinux javacpp
.PHONY: all configure demo test test-clients test-packages sanitize fuzz install uninstall package bench op-table answers lint clean

all: configure
	cmake --build $(BUILD)

configure:
	@tools/setup build python $(call server,server)
	$(if $(TOOLCHAIN),tools/toolchain $(TOOLCHAIN) $(BUILD) $(call server,server))
	cmake -S . -B $(BUILD) -G Ninja -DCMAKE_INSTALL_PREFIX="$(abspath $(PREFIX))" -DRUNNEL_SERVER=$(SERVER) \
		$(TOOLCHAIN:%=--toolchain cmake/toolchains/%.cmake) $(CMAKE_FLAGS)

demo: configure
	cmake --build $(BUILD) --target demo

test: configure
	@tools/setup $(call server,server-tests)
	cmake --build $(BUILD) --target all tests
	ctest --test-dir $(BUILD) --verbose

test-clients: all
	@tools/setup clients
	cmake --install $(BUILD) --prefix $(BUILD)/prefix >/dev/null
	@failed=0; for client in $(CLIENTS); do tests/clients/$$client.sh $(BUILD)/prefix $(BUILD)/clients || failed=1; done; exit $$failed

javacpp: all
	cmake --install $(BUILD) --prefix $(BUILD)/prefix >/dev/null
	$(MAKE) -C javacpp -j $$(nproc) PREFIX="$(abspath $(BUILD))/prefix" OUT="$(abspath $(BUILD))/javacpp"

test-packages: package
	tests/packages/check $(BUILD)

test-arm:
	$(MAKE) configure TOOLCHAIN=arm64 BUILD=$(BUILD)-arm64
	cmake --build $(BUILD)-arm64 --target runnel simd_test compiler_test ops_test
	tests/arm/run $(BUILD)-arm64

test-conda:
	$(MAKE) test TOOLCHAIN=conda BUILD=$(BUILD)-conda SERVER=$(SERVER)

manylinux:
	$(MAKE) package TOOLCHAIN=manylinux BUILD=$(BUILD)-manylinux SERVER=OFF
	tools/manylinux-wheel $(BUILD)-manylinux
	tests/packages/manylinux $(BUILD)-manylinux

# $(call instrumented,NAME,SANITIZERS,TARGETS) builds with Clang in $(BUILD)-NAME.
instrumented = tools/setup build sanitize $(call server,server server-tests) && \
	CC=clang-19 CXX=clang++-19 cmake -S . -B $(BUILD)-$(1) -G Ninja -DRUNNEL_SANITIZE=$(2) -DRUNNEL_SERVER=$(SERVER) $(CMAKE_FLAGS) && \
	cmake --build $(BUILD)-$(1) --target $(3)

sanitize:
	$(call instrumented,asan,$(ASAN),all tests)
	ctest --test-dir $(BUILD)-asan --output-on-failure
	$(call instrumented,tsan,thread,all tests)
	ctest --test-dir $(BUILD)-tsan --output-on-failure

fuzz:
	$(call instrumented,asan,$(ASAN),runnel_fuzz $(call server,runnel_server_fuzz))
	fuzz/run $(BUILD)-asan $(FUZZ_SECONDS)
	$(call server,FUZZER=fuzz/server/runnel_server_fuzz fuzz/run $(BUILD)-asan $(FUZZ_SECONDS))

install: all
	tools/install add $(BUILD) "$(PREFIX)"

uninstall:
	tools/install remove "$(PREFIX)"

wheel: configure
	python3 -m venv $(BUILD)/python/builder
	RUNNEL_BUILD="$(abspath $(BUILD))" $(BUILD)/python/builder/bin/pip wheel -v --no-deps --wheel-dir $(BUILD)/packages .

test-wheel: wheel
	tests/python/run $(BUILD)/python python3 $(WHEEL)

package: configure
	@tools/setup package
	cmake --build $(BUILD) --target package

bench: configure
	cmake --build $(BUILD) --target runnel timer
	bench/race/race.py --build $(BUILD) $(RACE)

bench-python: wheel
	bench/race/python_race.py $(WHEEL) "$${PEERS:-$(BUILD)/peers}"

bench-serving: configure
	@tools/setup server-bench
	cmake --build $(BUILD) --target runnel_server constant_server callers
	"$(PYTHON)" -B bench/serving/rates.py $(BUILD) $(RATES)

# gRPC's Python package is the distribution's.
soak-serving: configure
	@tools/setup server-bench
	cmake --build $(BUILD) --target runnel_server
	/usr/bin/python3 -B bench/serving/soak.py $(BUILD) $(SOAK)

op-table: configure
	cmake --build $(BUILD) --target op_table
	$(BUILD)/tests/op_table >docs/ops.md

# PYTHON must have TensorFlow 2.19.1.
answers:
	PYTHONPATH=tools "$(PYTHON)" -B -m record_answers $(FAMILIES)

lint: all
	@tools/setup lint
	tools/lint $(BUILD)

clean:
	rm -rf $(BUILD) $(addprefix $(BUILD)-,asan tsan arm64 conda manylinux)
