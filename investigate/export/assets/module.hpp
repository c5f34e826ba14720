#pragma once

// Loading the recorded code, and launching its kernels.

#include <cstring>
#include <map>

#include "driver.hpp"
#include "files.hpp"
#include "recording.hpp"

class Module {
 public:
  /// Each code is loaded once, and stays.
  static Module& of(const Code& code) {
    static std::map<const Code*, Module> modules;
    return modules.try_emplace(&code, code).first->second;
  }

  explicit Module(const Code& code) {
    std::string problem;
    if (code.binary != nullptr) {
      image_ = DataFile(code.binary).text();
      const CUresult result = DRIVER(cuModuleLoadData)(&module_, image_.c_str());
      if (result == CUDA_SUCCESS) {
        return;
      }
      problem = std::string(code.binary) + " does not load on this GPU: " + error_name(result);
    }
    if (code.ptx == nullptr) {
      throw std::runtime_error(problem + ", and the recording has no PTX");
    }
    if (!problem.empty()) {
      std::printf("note: %s; its PTX is used instead\n", problem.c_str());
    }
    load_ptx(code.ptx);
  }

  /// 0 if the code lacks the variable, which the kernel then cannot use.
  CUdeviceptr address_of(const Buffer& variable) const {
    CUdeviceptr address = 0;
    std::size_t size = 0;
    if (DRIVER(cuModuleGetGlobal)(&address, &size, module_, variable.symbol) != CUDA_SUCCESS) {
      return 0;
    }
    if (size != variable.size) {
      throw std::runtime_error(std::string(variable.name) + " has another size in this code");
    }
    return address;
  }

  /// A word of a variable as it was when first asked for, which is before any kernel ran.
  std::uint64_t word_as_loaded(CUdeviceptr address) {
    const auto [entry, is_new] = words_as_loaded_.try_emplace(address);
    if (is_new) {
      CHECKED(cuMemcpyDtoH, &entry->second, address, sizeof entry->second);
    }
    return entry->second;
  }

  CUresult start(const Launch& launch, Bytes parameters) const {
    CUfunction function = nullptr;
    CHECKED(cuModuleGetFunction, &function, module_, launch.symbol);
    if (launch.stack_bytes != 0) {
      CHECKED(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, launch.stack_bytes);
    }
    if (launch.shared_bytes != 0) {
      CHECKED(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
              launch.shared_bytes);
    }
    // The code may name a large cluster where the launch names none. A GPU with no clusters may
    // refuse this.
    DRIVER(cuFuncSetAttribute)(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
    std::vector<CUlaunchAttribute> attributes;
    if (launch.cluster.x != 0) {
      attributes.push_back({CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION});
      attributes.back().value.clusterDim = {launch.cluster.x, launch.cluster.y, launch.cluster.z};
    }
    if (launch.cooperative) {
      attributes.push_back({CU_LAUNCH_ATTRIBUTE_COOPERATIVE});
      attributes.back().value.cooperative = 1;
    }

    // The driver reads as many parameters as the kernel has, whatever the recording says.
    constexpr std::size_t max_parameter_bytes = 32 << 10;
    parameters.resize(parameters.size() + max_parameter_bytes);
    std::vector<void*> pointers;
    for (const unsigned offset : launch.parameter_offsets) {
      pointers.push_back(&parameters.at(offset));
    }
    pointers.resize(pointers.size() + max_parameter_bytes, parameters.data());

    const CUlaunchConfig config{launch.grid.x,       launch.grid.y,
                                launch.grid.z,       launch.block.x,
                                launch.block.y,      launch.block.z,
                                launch.shared_bytes, nullptr,
                                attributes.data(),   static_cast<unsigned>(attributes.size())};
    return DRIVER(cuLaunchKernelEx)(&config, function, pointers.data(), nullptr);
  }

 private:
  void load_ptx(const std::string& name) {
    image_ = DataFile(name).text();
    char log[4096] = "";
    CUjit_option options[] = {CU_JIT_GENERATE_LINE_INFO, CU_JIT_ERROR_LOG_BUFFER,
                              CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void* values[] = {reinterpret_cast<void*>(1), log, reinterpret_cast<void*>(sizeof log - 1)};
    const CUresult result =
        DRIVER(cuModuleLoadDataEx)(&module_, image_.c_str(), 3, options, values);
    if (result != CUDA_SUCCESS) {
      // The log quotes the PTX, which must not drive the terminal.
      std::replace_if(
          log, log + std::strlen(log), [](char c) { return c != '\n' && (c < ' ' || c > '~'); },
          '?');
      throw std::runtime_error(name + " does not load: " + error_name(result) + "\n" + log);
    }
  }

  std::string image_;  ///< The driver may go on reading it, since it loads kernels lazily.
  CUmodule module_ = nullptr;
  std::map<CUdeviceptr, std::uint64_t> words_as_loaded_;
};
