# A short front for CMake. Every target installs what it needs first.
BUILD ?= build
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
CLIENTS ?= cppflow ocaml java go node rust ffmpeg

.PHONY: all configure demo test test-clients test-packages install uninstall package bench op-table lint clean

all: configure
	cmake --build $(BUILD)

configure:
	@tools/setup build
	cmake -S . -B $(BUILD) -G Ninja -DCMAKE_INSTALL_PREFIX="$(abspath $(PREFIX))" $(CMAKE_FLAGS)

demo: configure
	cmake --build $(BUILD) --target demo

test: configure
	cmake --build $(BUILD) --target all tests
	ctest --test-dir $(BUILD) --verbose

test-clients: all
	@tools/setup clients
	cmake --install $(BUILD) --prefix $(BUILD)/prefix >/dev/null
	@failed=0; for client in $(CLIENTS); do tests/clients/$$client.sh $(BUILD)/prefix $(BUILD)/clients || failed=1; done; exit $$failed

test-packages: package
	tests/packages/check $(BUILD)

install: all
	tools/install add $(BUILD) "$(PREFIX)"

uninstall:
	tools/install remove "$(PREFIX)"

package: configure
	@tools/setup package
	cmake --build $(BUILD) --target package

bench: configure
	cmake --build $(BUILD) --target runnel timer
	bench/race/run $(BUILD)

op-table: configure
	cmake --build $(BUILD) --target op_table
	$(BUILD)/tests/op_table >docs/ops.md

lint: all
	@tools/setup lint
	tools/lint $(BUILD)

clean:
	rm -rf $(BUILD)
