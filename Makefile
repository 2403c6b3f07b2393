# A short front for CMake. Every target installs what it needs first.
BUILD ?= build
PREFIX ?= /usr/local
CMAKE_FLAGS ?=

.PHONY: all configure test install lint clean

all: configure
	cmake --build $(BUILD)

configure:
	@tools/setup build
	cmake -S . -B $(BUILD) -G Ninja -DCMAKE_INSTALL_PREFIX="$(abspath $(PREFIX))" $(CMAKE_FLAGS)

test: configure
	cmake --build $(BUILD) --target all tests
	ctest --test-dir $(BUILD) --verbose

install: all
	cmake --install $(BUILD)

lint: configure
	@tools/setup lint
	tools/lint $(BUILD)

clean:
	rm -rf $(BUILD)
