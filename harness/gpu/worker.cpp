#include "harness/gpu/worker.hpp"

#include <bit>
#include <cstdio>
#include <thread>

#include <unistd.h>

#include "base/text.hpp"
#include "harness/gpu/address_space.hpp"
#include "harness/gpu/channel.hpp"
#include "harness/gpu/gpu_textures.hpp"
#include "harness/gpu/imported_memory.hpp"
#include "harness/gpu/memory_reader.hpp"
#include "harness/gpu/page_window.hpp"
#include "harness/gpu/rerun_memory.hpp"
#include "harness/gpu/sanitizer.hpp"

namespace ptxstep {
namespace {

/// Fills the mapped memory around buffers, to show stores that overrun them without faulting.
constexpr std::byte canary_byte{0xA5};

CUdevice open_driver_device(int ordinal) {
  int count = 0;
  try {
    driver().cuInit(0);
    driver().cuDeviceGetCount(&count);
  } catch (const DriverError& error) {
    throw NoGpuError("there is no usable GPU: {}", error.what());
  }
  if (ordinal >= count) {
    throw NoGpuError("there is no gpu:{}: this machine has {}", ordinal, counted(count, "GPU"));
  }
  CUdevice device = 0;
  CUcontext context = nullptr;
  driver().cuDeviceGet(&device, ordinal);
  driver().cuDevicePrimaryCtxRetain(&context, device);
  driver().cuCtxSetCurrent(context);
  return device;
}

class Worker {
 public:
  Worker(const Channel& channel, CUdevice device, std::optional<Sanitizer>& sanitizer)
      : channel_(channel), sanitizer_(sanitizer), space_(device), imports_(device) {}

  Message handle(const Message& request) {
    using Handler = Message (Worker::*)(const Message&);
    static const std::map<std::string, Handler> handlers{
        {"load", &Worker::load},
        {"assemble", &Worker::assemble},
        {"variable", &Worker::variable},
        {"place", &Worker::place},
        {"write", &Worker::write},
        {"watch", &Worker::watch},
        {"launch", &Worker::launch},
        {"expect", &Worker::expect},
        {"read", &Worker::read},
        {"overrun", &Worker::overrun},
        {"import", &Worker::import_memory},
        {"open window", &Worker::open_window},
        {"read to window", &Worker::read_to_window},
        {"patch", &Worker::patch},
        {"set arena", &Worker::set_arena},
        {"read arena", &Worker::read_arena},
        {"open log", &Worker::open_log},
        {"read log", &Worker::read_log}};
    return (this->*handlers.at(request.header.at("op")))(request);
  }

 private:
  /// PTX goes through the linker, which unlike a plain load hands back the machine code.
  static Message compile_ptx(ByteSpan ptx,
                             const std::map<CUjit_option, std::uintptr_t>& settings = {}) {
    std::vector<char> log(64 * kib);
    std::vector options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes numbers in pointers.
    std::vector<void*> values{log.data(), reinterpret_cast<void*>(log.size() - 1)};
    for (const auto& [option, value] : settings) {
      options.push_back(option);
      values.push_back(std::bit_cast<void*>(value));
    }
    CUlinkState state = nullptr;
    driver().cuLinkCreate(options.size(), options.data(), values.data(), &state);
    const Owned<CUlinkState> link(state, driver().cuLinkDestroy);
    std::string text(text_of(ptx));
    void* cubin = nullptr;
    std::size_t size = 0;
    CUresult result = driver().cuLinkAddData.attempt(state, CU_JIT_INPUT_PTX, text.data(),
                                                     text.size() + 1, "ptx", 0, nullptr, nullptr);
    if (result == CUDA_SUCCESS) {
      result = driver().cuLinkComplete.attempt(state, &cubin, &size);
    }
    if (result != CUDA_SUCCESS) {
      return {refusal(DriverError("the driver's PTX compiler", result), log.data())};
    }
    return {Json::object(), to_bytes({static_cast<const std::byte*>(cubin), size})};
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is in the handler table.
  Message assemble(const Message& request) {
    std::map<CUjit_option, std::uintptr_t> settings;
    settings[CU_JIT_OPTIMIZATION_LEVEL] = request.header.at("level");
    if (const std::uintptr_t registers = request.header.at("registers"); registers != 0) {
      settings[CU_JIT_MAX_REGISTERS] = registers;
    }
    return compile_ptx(request.payload, settings);
  }

  static Json refusal(const DriverError& error, std::string_view log = {}) {
    return {{"refused", error.result()}, {"reason", error.what()}, {"log", trim(log)}};
  }

  Message load(const Message& request) {
    Message reply =
        request.header.at("is_ptx") ? compile_ptx(request.payload) : Message{Json::object()};
    if (reply.header.contains("refused")) {
      return reply;
    }
    // The driver may go on reading the image after the load, since it loads kernels lazily.
    const Bytes& image =
        images_.emplace_back(reply.payload.empty() ? request.payload : reply.payload);
    CUmodule module = nullptr;
    try {
      driver().cuModuleLoadData(&module, image.data());
    } catch (const DriverError& error) {
      return {refusal(error)};
    }
    reply.header["module"] = modules_.size();
    modules_.emplace_back(module, driver().cuModuleUnload);
    return reply;
  }

  CUmodule module_of(const Message& request) const {
    return modules_.at(request.header.at("module")).get();
  }

  Message variable(const Message& request) {
    CUdeviceptr address = 0;
    std::size_t size = 0;
    const std::string symbol = request.header.at("symbol");
    if (driver().cuModuleGetGlobal.attempt(&address, &size, module_of(request), symbol.c_str()) !=
        CUDA_SUCCESS) {
      return {Json::object()};
    }
    return {{{"address", address}, {"size", size}}};
  }

  Message place(const Message& request) {
    std::vector<AddressRange> buffers;
    for (const Json& range : request.header.at("ranges")) {
      buffers.push_back({range.at(0), range.at(1)});
    }
    Json fresh = Json::array();
    for (const AddressRange& range : space_.map_only(buffers)) {
      fresh.push_back({range.begin, range.end});
    }
    for (const AddressRange& range : space_.redzone()) {
      driver().cuMemsetD8(range.begin, std::to_integer<unsigned char>(canary_byte), range.size());
    }
    watched_.clear();
    return {{{"fresh", fresh}}};
  }

  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): it is in the handler table.
  Message write(const Message& request) {
    const CUdeviceptr address = request.header.at("address");
    if (request.payload.empty()) {
      driver().cuMemsetD8(address, 0, request.header.at("zeros"));
    } else {
      driver().cuMemcpyHtoD(address, request.payload.data(), request.payload.size());
    }
    return {Json::object()};
  }

  /// Makes a later "read" of the range skip the pages that are still as they are now.
  Message watch(const Message& request) {
    driver().cuCtxSynchronize();
    const std::uint64_t address = request.header.at("address");
    watched_[address] = reader().fingerprint({address}, request.header.at("size"));
    return {Json::object()};
  }

  Message read(const Message& request) {
    const std::uint64_t address = request.header.at("address");
    reader().read_changed({address}, request.header.at("size"), watched_[address],
                          [&](std::span<const PageView> pages) {
                            for (const PageView& page : pages) {
                              channel_.send({{"page", page.index}}, page.bytes);
                            }
                          });
    return {Json::object()};
  }

  Message overrun(const Message& /*request*/) {
    const Bytes intact(page_size, canary_byte);
    Json found = Json::object();
    std::uint64_t bytes = 0;
    for (const AddressRange& range : space_.redzone()) {
      reader().read_all({range.begin}, range.size(), [&](std::span<const PageView> pages) {
        for (const auto& [index, page] : pages) {
          if (std::memcmp(page.data(), intact.data(), page.size()) != 0) {
            const auto first = std::ranges::mismatch(page, intact).in1 - page.begin();
            found.emplace("address", range.begin + index * page_size + first);
            bytes += page.size() - std::ranges::count(page, canary_byte);
          }
        }
      });
    }
    found["bytes"] = bytes;
    return {found};
  }

  static void prepare_function(CUfunction function, const LaunchShape& shape) {
    if (shape.shared_bytes != 0) {
      driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                  static_cast<int>(shape.shared_bytes));
    }
    // The code may name a large cluster where the launch names none. A GPU with no clusters may
    // refuse this.
    driver().cuFuncSetAttribute.attempt(function,
                                        CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1);
  }

  /// Maps the shared memory that comes with the request, through which pages will be sent.
  Message open_window(const Message& request) {
    window_.emplace(request.file);
    return {Json::object()};
  }

  Message import_memory(const Message& request) {
    try {
      return {{{"address", imports_.open(request).value}}};
    } catch (const DriverError& error) {
      return {refusal(error)};
    }
  }

  Message read_to_window(const Message& request) {
    PageFingerprints zeros;
    reader().read_changed({request.header.at("address")}, request.header.at("size"), zeros,
                          [&](std::span<const PageView> pages) { offer_pages(channel_, pages); });
    return {Json::object()};
  }

  /// The log is in pinned host memory, which survives a fault that loses the device's memory.
  Message open_log(const Message& request) {
    log_size_ = request.header.at("size");
    const void* const address =
        std::memset(log_.emplace(allocate_pinned(log_size_)).get(), 0, log_size_);
    driver().cuMemcpyHtoD(request.header.at("pointer"), static_cast<const void*>(&address),
                          sizeof(address));
    return {Json::object()};
  }

  Message read_log(const Message& /*request*/) {
    return {Json::object(),
            to_bytes({static_cast<const std::byte*>(log_.value().get()), log_size_})};
  }

  Message patch(const Message& request) {
    return {sanitizer_.value().patch(module_of(request), request)};
  }

  Message set_arena(const Message& request) {
    sanitizer_.value().set_arena(request);
    return {Json::object()};
  }

  Message read_arena(const Message& request) {
    return {Json::object(),
            sanitizer_.value().read_arena(request.header.at("offset"), request.header.at("size"))};
  }

  /// Takes what the ranges hold now as the result that the next launch's "runs" should each leave.
  Message expect(const Message& request) {
    std::vector<AddressRange> ranges;
    for (const Json& range : request.header.at("ranges")) {
      ranges.push_back({range.at(0), range.at(1)});
    }
    try {
      rerun_.emplace(rerun_kernels_ ? *rerun_kernels_ : rerun_kernels_.emplace(rerun_kernels_ptx),
                     ranges);
    } catch (const DriverError& error) {
      if (error.result() != CUDA_ERROR_OUT_OF_MEMORY) {
        throw;
      }
      return {refusal(error)};
    }
    return {Json::object()};
  }

  Message launch(const Message& request) {
    Sanitizer* sanitizer = request.header.at("is_patched") ? &sanitizer_.value() : nullptr;
    Json reply = launch_and_wait(request, sanitizer);
    const bool has_sites = sanitizer != nullptr && !reply.contains("refused");
    return {std::move(reply), has_sites ? sanitizer->notes() : Bytes()};
  }

  Json launch_and_wait(const Message& request, Sanitizer* sanitizer) {
    const auto shape = request.header.at("shape").get<LaunchShape>();
    const std::string kernel = request.header.at("kernel");
    // The driver reads as many parameters as the kernel has, each at its own size, whatever a
    // snapshot claims.
    constexpr std::size_t max_parameter_bytes = 32 * kib;
    Bytes parameter_bytes = request.payload;
    parameter_bytes.resize(parameter_bytes.size() + max_parameter_bytes);
    constexpr std::size_t max_parameters = 1024;
    std::vector<Parameter> parameters(
        std::max(max_parameters, request.header.at("offsets").size()));
    std::ranges::transform(request.header.at("offsets"), parameters.begin(),
                           [](std::uint32_t offset) { return Parameter{.offset = offset}; });
    const Owned<CUevent> start = make_event(CU_EVENT_DEFAULT);
    const Owned<CUevent> stop = make_event(CU_EVENT_DEFAULT);
    try {
      CUfunction function = nullptr;
      driver().cuModuleGetFunction(&function, module_of(request), kernel.c_str());
      if (const std::size_t stack = request.header.at("stack_bytes"); stack != 0) {
        driver().cuCtxSetLimit(CU_LIMIT_STACK_SIZE, stack);
      }
      // The driver refuses to set this once a kernel has called malloc.
      if (const std::size_t heap = request.header.at("heap_bytes");
          heap != 0 && heap != heap_bytes_) {
        driver().cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, heap);
        heap_bytes_ = heap;
      }
      const LaunchTextures textures(request.header.at("textures").get<std::vector<Texture>>(),
                                    parameter_bytes);
      prepare_function(function, shape);
      if (sanitizer != nullptr) {
        sanitizer->prepare(module_of(request), function, kernel);
      }
      if (rerun_) {
        rerun_->save_inputs();
      }
      driver().cuCtxSynchronize();
      channel_.send({{"started", true}});
      driver().cuEventRecord(start.get(), nullptr);
      const std::uint32_t runs = request.header.at("runs");
      for (std::uint32_t run = 0; run < runs; ++run) {
        if (const CUresult result =
                launch_kernel(function, shape, parameter_bytes, parameters, nullptr);
            result != CUDA_SUCCESS) {
          throw DriverError("cuLaunchKernelEx", result);
        }
        if (rerun_) {
          rerun_->compare_and_restore();
        }
      }
      driver().cuEventRecord(stop.get(), nullptr);
      if (sanitizer != nullptr && !sanitizer->wait()) {
        return {{"fault", Finding{.kind = FindingKind::Hang}}};
      }
      driver().cuCtxSynchronize();
      textures.save_surfaces();
    } catch (const DriverError& error) {
      const auto fault = fault_from(error.result());
      return fault ? Json{{"fault", *fault}} : refusal(error);
    }
    float milliseconds = 0;
    driver().cuEventElapsedTime(&milliseconds, start.get(), stop.get());
    Json reply{{"milliseconds", milliseconds}};
    if (rerun_) {
      reply["same"] = rerun_->finish();
      rerun_.reset();
    }
    return reply;
  }

  /// Made on first use, so that its memory cannot take an address that the first launch needs.
  MemoryReader& reader() {
    if (!window_) {
      window_.emplace();
    }
    return reader_ ? *reader_ : reader_.emplace(window_->bytes());
  }

  const Channel& channel_;
  std::optional<Sanitizer>& sanitizer_;
  AddressSpace space_;
  ImportedMemory imports_;
  std::optional<PageWindow> window_;
  std::optional<MemoryReader> reader_;
  std::optional<LoadedKernels> rerun_kernels_;
  std::optional<RerunMemory> rerun_;
  std::optional<Owned<void*>> log_;
  std::size_t log_size_ = 0;
  std::size_t heap_bytes_ = default_heap_bytes;
  std::vector<Bytes> images_;
  std::vector<Owned<CUmodule>> modules_;
  std::map<std::uint64_t, PageFingerprints> watched_;
};

void serve_requests(const Channel& channel, int ordinal) {
  std::optional<Sanitizer> sanitizer;
  if (const std::string path = environment_variable(sanitizer_variable).value_or("");
      !path.empty()) {
    sanitizer.emplace(path);
  }
  const CUdevice device = open_driver_device(ordinal);
  Worker worker(channel, device, sanitizer);
  channel.send(describe_gpu(device));
  while (const auto request = channel.receive()) {
    const Message reply = worker.handle(*request);
    // A kernel's printf and assert come out through this process's own streams.
    std::fflush(nullptr);
    channel.send(reply.header, reply.payload);
  }
}

}  // namespace

void serve_as_gpu_worker(int ordinal) {
  const Channel channel(File(gpu_worker_descriptor, "the socket to ptxstep"));
  // A hung kernel must not outlive the command that launched it.
  std::thread([&] {
    channel.wait_for_hang_up();
    ::_exit(0);
  }).detach();
  try {
    serve_requests(channel, ordinal);
  } catch (const NoGpuError& error) {
    channel.send({{"error", error.what()}, {"no_gpu", true}});
  } catch (const AddressTakenError& error) {
    channel.send({{"error", error.what()}, {"address_taken", true}});
  } catch (const std::exception& error) {
    channel.send({{"error", error.what()}});
  }
  ::_exit(0);
}

}  // namespace ptxstep
