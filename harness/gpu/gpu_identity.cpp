#include "harness/gpu/gpu_identity.hpp"

#include <array>

#include "base/text.hpp"
#include "harness/gpu/driver.hpp"

namespace ptxstep {
namespace {

std::string uuid_text(const CUuuid& uuid) {
  std::string text = "GPU";
  for (std::size_t i = 0; i < sizeof(uuid.bytes); ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    text += fmt::format("{}{:02x}", starts_group ? "-" : "", uuid.bytes[i] & 0xFF);
  }
  return text;
}

/// Only NVML knows serial numbers. Its header is not in every toolkit, so its types are spelt out.
std::string serial_number_of(const std::string& uuid) {
  try {
    const SharedLibrary nvml("libnvidia-ml.so.1");
    const auto start = nvml.require<int()>("nvmlInit_v2");
    const auto stop = nvml.require<int()>("nvmlShutdown");
    const auto find = nvml.require<int(const char*, void**)>("nvmlDeviceGetHandleByUUID");
    const auto read = nvml.require<int(void*, char*, unsigned)>("nvmlDeviceGetSerial");
    if (start() != 0) {
      return {};
    }
    void* device = nullptr;
    std::array<char, 64> serial{};
    const bool is_known =
        find(uuid.c_str(), &device) == 0 && read(device, serial.data(), serial.size() - 1) == 0;
    stop();
    return is_known ? serial.data() : "";
  } catch (const SystemError&) {
    return {};
  }
}

GpuIdentity identify_gpu(int ordinal) {
  CUdevice device = 0;
  driver().cuDeviceGet(&device, ordinal);
  CUuuid uuid{};
  driver().cuDeviceGetUuid_v2(&uuid, device);
  std::array<char, 32> bus{};
  driver().cuDeviceGetPCIBusId.attempt(bus.data(), bus.size() - 1, device);
  return {uuid_text(uuid), serial_number_of(uuid_text(uuid)), bus.data()};
}

}  // namespace

std::vector<GpuIdentity> identify_gpus() {
  int count = 0;
  try {
    driver().cuInit(0);
    driver().cuDeviceGetCount(&count);
  } catch (const DriverError& error) {
    if (error.result() != CUDA_ERROR_NO_DEVICE && error.result() != CUDA_ERROR_STUB_LIBRARY) {
      throw;
    }
    throw NoGpuError("there is no usable GPU: {}", error.what());
  }
  if (count == 0) {
    throw NoGpuError("the driver has no GPU to offer");
  }
  std::vector<GpuIdentity> gpus;
  gpus.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    gpus.push_back(identify_gpu(ordinal));
  }
  return gpus;
}

}  // namespace ptxstep
