#include "harness/gpu/driver.hpp"

#include <array>

#include "base/text.hpp"

namespace ptxstep {
namespace {

std::string driver_error_text(CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  driver().cuGetErrorName.attempt(result, &name);
  driver().cuGetErrorString.attempt(result, &text);
  if (name == nullptr || text == nullptr) {
    return fmt::format("error {}", static_cast<int>(result));
  }
  return fmt::format("{} ({})", text, name);
}

/// The Driver API does not report the driver's release, but the library's file name ends with it.
std::string driver_release() {
  constexpr std::string_view stem = "libcuda.so.";
  std::error_code error;
  const std::string file = fs::canonical(driver().library.path(), error).filename();
  return file.size() > stem.size() + 1 ? file.substr(stem.size()) : "";
}

Owned<CUmodule> load_own_module(const char* ptx) {
  CUmodule module = nullptr;
  driver().cuModuleLoadData(&module, ptx);
  return {module, driver().cuModuleUnload};
}

}  // namespace

DriverError::DriverError(std::string_view function, CUresult result)
    : SystemError("{} failed: {}", function, driver_error_text(result)), result_(result) {}

void* find_driver_symbol(const SharedLibrary& library, std::string_view name) {
  void* address = library.find(std::string(name));
  // CUDA 13's headers ask for a second version with the same signature, which older drivers lack.
  if (address == nullptr && name == "cuEventElapsedTime_v2") {
    return library.find("cuEventElapsedTime");
  }
  return address;
}

const Driver& driver() {
  try {
    // Never destroyed: in a captured program, other threads may call it during exit.
    static const auto* const loaded = new Driver;
    return *loaded;
  } catch (const SystemError& error) {
    throw NoGpuError("there is no NVIDIA driver ({})", error.what());
  }
}

LoadedKernels::LoadedKernels(const char* ptx) : module_(load_own_module(ptx)) {}

CUfunction LoadedKernels::find(const char* name) const {
  CUfunction function = nullptr;
  driver().cuModuleGetFunction(&function, module_.get(), name);
  return function;
}

DeviceInfo describe_gpu(CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver().cuDeviceGetAttribute(&value, which, device);
    return value;
  };
  std::array<char, 256> name{};
  driver().cuDeviceGetName(name.data(), static_cast<int>(name.size() - 1), device);
  DeviceInfo info{.kind = "gpu",
                  .name = name.data(),
                  .architecture = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
                                  attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                  .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
                  .driver = driver_release()};
  driver().cuDriverGetVersion(&info.driver_cuda);
  return info;
}

std::optional<Finding> fault_from(CUresult result) {
  // Older headers do not name these two.
  constexpr int contained_error = 226;
  constexpr int tensor_memory_leak = 721;
  Finding finding;
  switch (static_cast<int>(result)) {
    case contained_error:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
      finding.kind = FindingKind::OutOfBounds;
      break;
    case CUDA_ERROR_MISALIGNED_ADDRESS:
      finding.kind = FindingKind::Misaligned;
      break;
    case CUDA_ERROR_ASSERT:
      finding.kind = FindingKind::Assert;
      break;
    case CUDA_ERROR_LAUNCH_TIMEOUT:
      finding.kind = FindingKind::Hang;
      break;
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case tensor_memory_leak:
      finding.kind = FindingKind::Trap;
      break;
    default:
      return std::nullopt;
  }
  finding.message = "the GPU stopped the kernel: " + driver_error_text(result);
  return finding;
}

Finding hang_after(double seconds) {
  return {.kind = FindingKind::Hang,
          .message = fmt::format(
              "the kernel was still running after {} s; --timeout allows it longer", seconds)};
}

Owned<CUdeviceptr> map_memory(CUdeviceptr address, std::uint64_t size,
                              CUmemGenericAllocationHandle memory, CUdevice device) {
  driver().cuMemMap(address, size, 0, memory, 0);
  Owned<CUdeviceptr> mapping(address, driver().cuMemUnmap, size);
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  driver().cuMemSetAccess(address, size, &access, 1);
  return mapping;
}

CUresult launch_kernel(CUfunction function, const LaunchShape& shape, ByteSpan bytes,
                       const std::vector<Parameter>& parameters, CUstream stream) {
  std::vector<CUlaunchAttribute> attributes;
  if (shape.cluster) {
    attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION});
    attributes.back().value.clusterDim = {shape.cluster->x, shape.cluster->y, shape.cluster->z};
  }
  if (shape.cooperative) {
    attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE});
    attributes.back().value.cooperative = 1;
  }
  const CUlaunchConfig config{shape.grid.x,       shape.grid.y,
                              shape.grid.z,       shape.block.x,
                              shape.block.y,      shape.block.z,
                              shape.shared_bytes, stream,
                              attributes.data(),  static_cast<unsigned>(attributes.size())};
  std::vector<void*> pointers;
  pointers.reserve(parameters.size());
  for (const Parameter& parameter : parameters) {
    pointers.push_back(const_cast<std::byte*>(bytes.data()) + parameter.offset);
  }
  return driver().cuLaunchKernelEx.attempt(&config, function, pointers.data(), nullptr);
}

Owned<CUevent> make_event(CUevent_flags flags) {
  CUevent event = nullptr;
  driver().cuEventCreate(&event, flags);
  return {event, driver().cuEventDestroy};
}

Owned<CUstream> make_stream() {
  CUstream stream = nullptr;
  driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  return {stream, driver().cuStreamDestroy};
}

Owned<void*> register_host_memory(MutableByteSpan memory) {
  driver().cuMemHostRegister(memory.data(), memory.size(),
                             CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  return {memory.data(), driver().cuMemHostUnregister};
}

CUdeviceptr device_address_of(void* pinned) {
  CUdeviceptr address = 0;
  driver().cuMemHostGetDevicePointer(&address, pinned, 0);
  return address;
}

Owned<void*> allocate_pinned(std::size_t size) {
  void* memory = nullptr;
  driver().cuMemAllocHost(&memory, size);
  return {memory, driver().cuMemFreeHost};
}

}  // namespace ptxstep
