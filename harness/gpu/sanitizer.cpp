#include "harness/gpu/sanitizer.hpp"

#include <thread>

#include "base/text.hpp"
#include "check/machine/assets/patch_format.hpp"
#include "harness/machine/patched_kernel.hpp"

namespace ptxstep {
namespace {

struct PatchPoint {
  int instruction = 0;  ///< A Sanitizer_InstructionId.
  const char* patch = nullptr;
  const char* patch_for_accesses = nullptr;  ///< Null if PatchSet::Accesses leaves it out.
};

constexpr int shared_access = 4;
constexpr int local_access = 5;
/// Libraries before CUDA 13 lack some of the later points.
constexpr int first_optional_point = 30;

constexpr auto patch_points = std::to_array<PatchPoint>({
    {1, "on_block_enter"},
    {2, "on_block_exit"},
    {3, "on_global", "screen_global"},
    {shared_access, "on_shared", "screen_shared"},
    {local_access, "on_local", "on_local"},
    {6, "on_barrier"},
    {7, "on_warp_sync"},
    {13, "on_mbarrier"},
    {14, "on_copy", "on_copy"},
    {15, "on_copy_commit"},
    {16, "on_copy_wait"},
    {17, "on_remote", "on_remote"},
    {19, "on_matrix", "on_matrix"},
    {21, "on_cluster_arrival"},
    {22, "on_cluster_wait"},
    {30, "on_bulk_load", "on_bulk_load"},
    {34, "on_copy_signal"},
    {35, "on_bulk_store", "on_bulk_store"},
    {37, "on_bulk_reduction", "on_bulk_reduction"},
});

constexpr std::size_t site_bytes = patch::max_sites * sizeof(patch::Site);

std::uint32_t attribute_of(CUfunction function, CUfunction_attribute attribute) {
  int value = 0;
  driver().cuFuncGetAttribute(&value, attribute, function);
  return static_cast<std::uint32_t>(value);
}

/// An H100 stops any misaligned access to shared memory, and any beyond the block's share, which it
/// rounds up to 128 bytes. Other GPUs have not been measured. Underruns are found in the logs.
bool gpu_checks_shared_exactly(int architecture, std::uint64_t shared_bytes) {
  return architecture == 90 && shared_bytes % 128 == 0;
}

}  // namespace

template <typename... Arguments>
void Sanitizer::call(const char* function, Arguments... arguments) const {
  if (const int result = attempt(function, arguments...); result != 0) {
    const char* text = "an unknown error";
    attempt("sanitizerGetResultString", result, &text);
    throw SystemError("{} failed: {}", function, text);
  }
}

Sanitizer::Sanitizer(const std::string& path) : library_(path) {
  void* subscriber = nullptr;
  call(
      "sanitizerSubscribe", &subscriber, +[](void*, int, std::uint32_t, const void*) {},
      static_cast<void*>(nullptr));
}

std::optional<std::uint64_t> Sanitizer::start_of(CUmodule module,
                                                 const std::string& function) const {
  std::uint64_t start = 0;
  std::uint64_t size = 0;
  return attempt("sanitizerGetFunctionPcAndSize", module, function.c_str(), &start, &size) == 0
             ? std::optional(start)
             : std::nullopt;
}

Json Sanitizer::patch(CUmodule module, const Message& request) {
  if (patches_.empty()) {
    patches_ = request.payload;
    call("sanitizerAddPatches", static_cast<const void*>(patches_.data()), CUcontext());
  }
  const std::vector<std::string> names = request.header.at("functions");
  CUfunction kernel = nullptr;
  driver().cuModuleGetFunction(&kernel, module, names.front().c_str());
  std::size_t stack_limit = 0;
  driver().cuCtxGetLimit(&stack_limit, CU_LIMIT_STACK_SIZE);
  const std::uint32_t static_bytes = attribute_of(kernel, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  const bool only_screens = request.header.at("set") == patch::PatchSet::Accesses;
  const bool skips_shared =
      only_screens && gpu_checks_shared_exactly(
                          request.header.at("architecture"),
                          shared_bytes_of_block(static_bytes, request.header.at("shared_bytes")));
  Json reply{
      {"static_shared_bytes", static_bytes},
      {"stack_bytes", stack_limit + attribute_of(kernel, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)}};
  for (const auto& [instruction, in_full, for_accesses] : patch_points) {
    const char* name = only_screens ? for_accesses : in_full;
    // Spills are many, and only a fault can be blamed on local memory.
    if (name == nullptr || (instruction == local_access && !request.header.at("has_faulted")) ||
        (instruction == shared_access && skips_shared)) {
      continue;
    }
    if (instruction >= first_optional_point) {
      if (attempt("sanitizerPatchInstructions", instruction, module, name) != 0) {
        reply["lacks_copies"] = true;
      }
    } else {
      call("sanitizerPatchInstructions", instruction, module, name);
    }
  }
  call("sanitizerPatchModule", module);
  const std::uint64_t first = start_of(module, names.front()).value_or(0);
  for (const std::string& name : names) {
    const std::optional<std::uint64_t> start = start_of(module, name);
    reply["starts"].push_back(start ? Json(static_cast<std::int64_t>(*start - first)) : Json());
  }
  return reply;
}

void Sanitizer::set_arena(const Message& request) {
  static const DriverFunction<decltype(cuMemAlloc)> allocate(driver().library, "cuMemAlloc_v2");
  static const DriverFunction<decltype(cuMemFree)> release(driver().library, "cuMemFree_v2");
  const std::uint64_t size = request.header.at("size");
  if (!arena_ || arena_size_ < size) {
    arena_.reset();
    CUdeviceptr address = 0;
    allocate(&address, size);
    arena_.emplace(address, release);
    arena_size_ = size;
  }
  if (!request.header.at("is_kept")) {
    driver().cuMemsetD8(arena_->get(), 0, size);
  }
  driver().cuMemcpyHtoD(arena_->get(), request.payload.data(), request.payload.size());
  const auto state = load<patch::State>(request.payload);
  stops_bad_accesses_ = (state.modes & patch::StopBadAccesses) != 0;
  if (note_bytes_ != site_bytes + state.mark_count) {
    note_bytes_ = site_bytes + state.mark_count;
    notes_.emplace(allocate_pinned(note_bytes_));
  }
}

Bytes Sanitizer::read_arena(std::uint64_t offset, std::uint64_t size) const {
  Bytes bytes(size);
  driver().cuMemcpyDtoH(bytes.data(), arena_.value().get() + offset, size);
  return bytes;
}

void Sanitizer::prepare(CUmodule module, CUfunction function, const std::string& kernel) {
  std::memset(notes_.value().get(), 0, note_bytes_);
  const std::array<std::uint64_t, 2> code_and_sites{start_of(module, kernel).value_or(0),
                                                    std::bit_cast<std::uint64_t>(notes_->get())};
  driver().cuMemcpyHtoD(arena_.value().get(), code_and_sites.data(), sizeof code_and_sites);
  call("sanitizerSetCallbackData", function, std::bit_cast<const void*>(arena_->get()));
}

bool Sanitizer::wait() const {
  constexpr int patience_milliseconds = 500;
  for (int waited = 0;
       stops_bad_accesses_ && driver().cuStreamQuery.attempt(nullptr) == CUDA_ERROR_NOT_READY;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    if (!is_all_zero({static_cast<const std::byte*>(notes_->get()), site_bytes}) &&
        ++waited == patience_milliseconds) {
      return false;
    }
  }
  return true;
}

Bytes Sanitizer::notes() const {
  return to_bytes({static_cast<const std::byte*>(notes_.value().get()), note_bytes_});
}

}  // namespace ptxstep
