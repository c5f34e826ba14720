# `make`, `make demo` and `make test` each install what they need first.

BUILD ?= build
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=

.PHONY: all configure demo test clean

all: configure
	cmake --build $(BUILD) -j $(JOBS) --target ptxstep

configure:
	@scripts/setup.sh build $(BUILD)
	@cmake -S . -B $(BUILD) $(if $(wildcard $(BUILD)/CMakeCache.txt),,-G Ninja) --log-level=WARNING \
	  -DPTXSTEP_CUDA_ROOT="$$(cat $(BUILD)/cuda-root)" $(CMAKE_FLAGS)

demo: all
	@scripts/demo.sh $(BUILD)

test: configure
	@scripts/setup.sh test $(BUILD)
	cmake --build $(BUILD) -j $(JOBS)
	cd $(BUILD) && ctest -j $(JOBS) --output-on-failure

clean:
	rm -rf $(BUILD)
