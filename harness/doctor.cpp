#include "harness/doctor.hpp"

#include "base/text.hpp"
#include "harness/compile/compile_cache.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/gpu/diagnostics.hpp"
#include "harness/gpu/gpu_device.hpp"
#include "harness/launch/workspace.hpp"
#include "harness/open_device.hpp"
#include "harness/toolkit/installations.hpp"

namespace ptxstep {
namespace {

using Diagnoses = std::vector<Diagnosis>;

/// Returns the first GPU, if there is one.
std::unique_ptr<Device> diagnose_gpus(Diagnoses& found) {
  std::unique_ptr<Device> first;
  for (int ordinal = 0;; ++ordinal) {
    try {
      std::unique_ptr<Device> gpu = open_gpu(ordinal, {});
      const DeviceInfo info = gpu->info();
      if (!first) {
        found.push_back({"driver", Health::Found,
                         fmt::format("{}, for CUDA {} and PTX up to {}", info.driver,
                                     cuda_version_text(info.driver_cuda),
                                     newest_ptx_version(info.driver_cuda))});
        first = std::move(gpu);
      }
      found.push_back({fmt::format("gpu:{}", ordinal), Health::Found,
                       fmt::format("{}, sm_{}, {} multiprocessors", info.name, info.architecture,
                                   info.multiprocessors)});
    } catch (const NoGpuError& error) {
      if (!first) {
        found.push_back(
            {"gpu", Health::Missing,
             fmt::format("{}; run and replay use the CPU, and capture has nothing to record",
                         error.what())});
      }
      return first;
    } catch (const Error& error) {
      found.push_back({fmt::format("gpu:{}", ordinal), Health::Broken, error.what()});
      return first;
    }
  }
}

void diagnose_headers(Diagnoses& found, const Nvrtc& nvrtc) {
  const Installation headers{.include_folders = nvrtc.include_folders()};
  std::vector<std::string> missing;
  for (const char* name : {"cuda_fp16.h", "cooperative_groups.h", "crt/mma.h", "cub/cub.cuh",
                           "cuda/std/type_traits"}) {
    if (!headers.find_header(name)) {
      missing.emplace_back(name);
    }
  }
  const int version = headers.header_version().value_or(nvrtc.version());
  const std::string folders =
      join({headers.include_folders.begin(), headers.include_folders.end()}, ", ");
  if (version / 1000 != nvrtc.version() / 1000) {
    found.push_back(
        {"headers", Health::Broken,
         fmt::format("CUDA {} in {}, which does not match NVRTC {}", cuda_version_text(version),
                     folders, cuda_version_text(nvrtc.version()))});
  } else if (!missing.empty()) {
    found.push_back({"headers", Health::Missing,
                     fmt::format("no {}; `{}` has them", join(missing, ", "),
                                 pip_command_for({"runtime", "crt", "cccl"}, nvrtc.version()))});
  } else {
    found.push_back({"headers", Health::Found,
                     fmt::format("CUDA {} in {}", cuda_version_text(version), folders)});
  }
}

bool diagnose_compiler(Diagnoses& found, int driver_cuda) {
  try {
    const Nvrtc& nvrtc = Nvrtc::get();
    const bool is_newer = driver_cuda != 0 && nvrtc.version() > driver_cuda;
    found.push_back(
        {"nvrtc", Health::Found,
         fmt::format(
             "{} at {}{}", cuda_version_text(nvrtc.version()), nvrtc.path().string(),
             is_newer
                 ? "; newer than the driver, which will refuse its PTX and may refuse its cubins"
                 : "")});
    diagnose_headers(found, nvrtc);
    return true;
  } catch (const SystemError& error) {
    found.push_back({"nvrtc", Health::Missing, error.what()});
    return false;
  }
}

void diagnose_cupti(Diagnoses& found, int driver_cuda) {
  try {
    found.push_back({"cupti", Health::Found, find_cupti(driver_cuda).string()});
  } catch (const SystemError& error) {
    found.push_back({"cupti", Health::Missing, error.what()});
  }
}

void diagnose_sanitizer(Diagnoses& found, int driver_cuda) {
  try {
    found.push_back({"sanitizer", Health::Found, find_sanitizer(driver_cuda).string()});
  } catch (const SystemError& error) {
    found.push_back({"sanitizer", Health::Missing, error.what()});
  }
}

/// A test launch is the only sure way to know that the compiler and the device work together.
void diagnose_by_launching(Diagnoses& found, Device& device) {
  const std::string part = "test launch";
  try {
    std::vector<std::string> notes;
    const Compiled compiled =
        load_code({.path = "doctor.cu",
                   .text = R"(extern "C" __global__ void answer(int* out) { *out = 42; })"},
                  device.info().architecture);
    Workspace workspace;
    workspace.add_buffer({.name = "out", .type = ElementType::I32, .contents = Blob(sizeof(int))});
    const ArgumentSpec out{.bytes = Bytes(sizeof(DeviceAddress)),
                           .fields = {{.is_pointer = true}},
                           .pointers = {PointerSpec{}}};
    const Launch launch = workspace.plan_launch(device.adapt(compiled.code, notes), "answer",
                                                {.arguments = {out}}, notes);
    const bool is_right = load<int>(device.run(launch).contents_after(launch, 0).read_all()) == 42;
    found.push_back({part, is_right ? Health::Found : Health::Broken,
                     fmt::format("compiled, and gave the {} answer on {}",
                                 is_right ? "right" : "wrong", to_string(device.info()))});
  } catch (const Error& error) {
    found.push_back({part, Health::Broken, error.what()});
  }
}

}  // namespace

std::vector<Diagnosis> diagnose_machine() {
  Diagnoses found;
  const std::unique_ptr<Device> gpu = diagnose_gpus(found);
  const int driver_cuda = gpu ? gpu->info().driver_cuda : 0;
  const bool can_compile = diagnose_compiler(found, driver_cuda);
  diagnose_cupti(found, driver_cuda);
  diagnose_sanitizer(found, driver_cuda);
  const auto cache = compile_cache_folder();
  found.push_back(
      {"cache", cache ? Health::Found : Health::Missing, cache ? cache->string() : "turned off"});
  if (can_compile) {
    diagnose_by_launching(found, gpu ? *gpu : *open_device({.name = "cpu"}));
  }
  return found;
}

}  // namespace ptxstep
