#include "capture/frameworks/pytorch/library.hpp"

#include <array>
#include <cstring>

#include <dlfcn.h>

#include "base/text.hpp"
#include "capture/frameworks/pytorch/reader.hpp"

namespace ptxstep {
namespace {

/// at::RecordFunctionCallback, which is passed by value.
struct RecordFunctionCallback {
  const void* on_start = nullptr;
  const void* on_end = nullptr;
  double probability = 1;
  std::array<bool, 16> flags{};
};
static_assert(sizeof(RecordFunctionCallback) == PyTorchLayout().callback_size);

/// TraceEntry::Action.
enum class TraceAction : int {
  Allocate,
  Free,
  FreeCompleted,
  AllocateSegment,
  FreeSegment,
  MapSegment,
  UnmapSegment,
};

/// The library stays loaded, since the guest's hooks are in it. Null if it is not loaded.
void* torch_symbol(const fs::path& library, const char* name) {
  void* handle = ::dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  return handle == nullptr ? nullptr : ::dlsym(handle, name);
}

template <typename Function>
void find_torch_function(const fs::path& library, const char* name, Function*& function) {
  function = reinterpret_cast<Function*>(torch_symbol(library, name));
  if (function == nullptr) {
    throw UnsupportedError("{} has no {}", library.string(), name);
  }
}

/// Reads `torch.__version__` from the package. A debug build has other layouts, and so says so.
std::string version_beside(const fs::path& library) {
  const fs::path file = library.parent_path().parent_path() / "version.py";
  std::error_code error;
  const std::string text = fs::is_regular_file(file, error) ? read_file(file) : "";
  for (const std::string_view line : split(text, '\n')) {
    const std::vector<std::string_view> parts = split(line, '\'');
    if (line.starts_with("__version__") && parts.size() == 3) {
      return fmt::format("{}{}", contains(text, "debug = True") ? "debug build " : "", parts[1]);
    }
  }
  return "without its Python package";
}

void follow_trace(PoolMap& pools, TraceAction action, DeviceAddress address, std::uint64_t size) {
  if (action == TraceAction::Allocate) {
    pools.add_block(address, size);
  } else if (action == TraceAction::Free) {
    pools.remove_block(address);
  } else if (action == TraceAction::AllocateSegment || action == TraceAction::MapSegment) {
    pools.add_segment(address, size);
  } else if (action == TraceAction::FreeSegment || action == TraceAction::UnmapSegment) {
    pools.remove_segments(address, size);
  }
}

}  // namespace

PyTorchLibrary::PyTorchLibrary(fs::path path) : path_(std::move(path)) {
  const std::string version = version_beside(path_);
  const std::optional<PyTorchLayout> layout = pytorch_layout_of(version);
  if (!layout) {
    throw UnsupportedError("ptxstep knows the releases of PyTorch {}, and this is PyTorch {}",
                           known_pytorch_releases(), version);
  }
  layout_ = *layout;
  find_torch_function(path_, "_ZN2at24get_record_function_tls_Ev", callback_state_);
  find_torch_function(path_, "_ZN2at15sequence_number4peekEv", next_node_);
  find_torch_function(path_, "_ZN3c104impl21dispatch_mode_enabledEv", has_dispatch_mode_);
  find_torch_function(path_, "_ZN2at23SavedTensorDefaultHooks13get_tls_stateEv",
                      saved_tensor_hooks_);
  allocator_variable_ = torch_symbol(path_.parent_path() / "libc10_cuda.so",
                                     "_ZN3c104cuda20CUDACachingAllocator9allocatorE");
}

bool PyTorchLibrary::may_call_python() const {
  // The hooks' state starts with a std::deque, which is empty if its two iterators agree.
  constexpr std::size_t deque_begin = 16;
  constexpr std::size_t deque_end = 48;
  const char* hooks = saved_tensor_hooks_();
  return has_dispatch_mode_() || member_of(hooks, deque_begin) != member_of(hooks, deque_end);
}

void PyTorchLibrary::add_callback(Scope scope, bool needs_tensors,
                                  ObserverContext (*on_start)(const char*),
                                  void (*on_end)(const char*, void*)) const {
  std::uint64_t (*add)(RecordFunctionCallback) = nullptr;
  find_torch_function(path_, "_ZN2at17addGlobalCallbackENS_22RecordFunctionCallbackE", add);
  RecordFunctionCallback callback{reinterpret_cast<const void*>(on_start),
                                  reinterpret_cast<const void*>(on_end)};
  const auto flag = [&](std::size_t offset) -> bool& {
    return callback.flags.at(offset - offsetof(RecordFunctionCallback, flags));
  };
  flag(layout_.callback_scopes + static_cast<std::size_t>(scope)) = true;
  flag(layout_.callback_needs_inputs) = needs_tensors;
  flag(layout_.callback_needs_outputs) = needs_tensors;
  add(callback);
}

bool PyTorchLibrary::watch_allocator(PoolMap& pools) const {
  const char* allocator = allocator_variable_ ? member_of(allocator_variable_, 0) : nullptr;
  if (allocator == nullptr) {
    return true;
  }
  const auto method = [&](std::size_t slot) {
    return member_of<void*>(member_of(allocator, 0), slot * sizeof(void*));
  };
  if (!reinterpret_cast<bool (*)(const char*)>(method(layout_.allocator_is_ready))(allocator)) {
    return false;
  }
  // The other allocators throw if they are asked for a trace, and the driver sees their blocks.
  if (reinterpret_cast<std::string (*)(const char*)>(method(layout_.allocator_name))(allocator) !=
      "native") {
    return true;
  }
  using Tracker = std::function<void(const char& entry)>;
  reinterpret_cast<void (*)(const char*, Tracker)>(method(layout_.allocator_attach))(
      allocator,
      [&pools, address = layout_.trace_address, size = layout_.trace_size](const char& entry) {
        pools.guarded([&] {
          follow_trace(pools, member_of<TraceAction>(&entry, 0),
                       {member_of<std::uint64_t>(&entry, address)},
                       member_of<std::uint64_t>(&entry, size));
        });
      });
  return true;
}

}  // namespace ptxstep
