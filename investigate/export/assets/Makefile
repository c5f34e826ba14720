NVCC ?= nvcc

reproduce: reproduce.cpp launches.cpp $(wildcard support/*.hpp)
	$(NVCC) -std=c++17 -g -o $@ reproduce.cpp launches.cpp
