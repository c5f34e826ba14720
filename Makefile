# Each target installs what it needs first.

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PREFIX ?= /usr/local

.PHONY: all configure dev demo module test install deb wheel manylinux clean

WITH_MODULE = -DPTXSTEP_MODULE=ON -DPython_EXECUTABLE="$(abspath $(BUILD))/venv/bin/python"

all: configure
	cmake --build $(BUILD) -j $(JOBS) --target ptxstep ptxstep_api

configure:
	@scripts/setup.sh build $(BUILD)
	@cmake -S . -B $(BUILD) $(if $(wildcard $(BUILD)/CMakeCache.txt),,-G Ninja) --log-level=WARNING \
	  -DPTXSTEP_CUDA_ROOT="$$(cat $(BUILD)/cuda-root)" $(CMAKE_FLAGS)

dev:
	$(MAKE) BUILD=$(BUILD)/dev CMAKE_FLAGS="-DCMAKE_UNITY_BUILD=OFF $(CMAKE_FLAGS)"

demo: all
	@scripts/demo.sh $(BUILD)

module: all
	@scripts/setup.sh module $(BUILD)
	@cmake $(BUILD) --log-level=WARNING $(WITH_MODULE)
	cmake --build $(BUILD) -j $(JOBS) --target _core

test: configure
	@scripts/setup.sh test $(BUILD)
	@cmake $(BUILD) --log-level=WARNING $(WITH_MODULE)
	cmake --build $(BUILD) -j $(JOBS)
	cd $(BUILD) && ctest -j $(JOBS) --output-on-failure

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)" --strip

deb: all
wheel: module
deb wheel:
	@scripts/setup.sh $@ $(BUILD)
	scripts/package.sh $@ $(BUILD) $(BUILD)/dist

manylinux:
	scripts/manylinux-wheel.sh $(BUILD)/manylinux $(BUILD)/dist

clean:
	rm -rf $(BUILD)
