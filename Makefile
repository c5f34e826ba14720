# Each target installs what it needs first.

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
PREFIX ?= /usr/local

.PHONY: all configure dev demo test install deb wheel clean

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

test: configure
	@scripts/setup.sh test $(BUILD)
	cmake --build $(BUILD) -j $(JOBS)
	cd $(BUILD) && ctest -j $(JOBS) --output-on-failure

install: all
	cmake --install $(BUILD) --prefix "$(PREFIX)" --strip

deb wheel: all
	@scripts/setup.sh $@ $(BUILD)
	scripts/package.sh $@ $(BUILD) $(BUILD)/dist

clean:
	rm -rf $(BUILD)
