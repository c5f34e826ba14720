#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/frameworks/common/recent_values.hpp"
#include "capture/guest/launch_call.hpp"
#include "capture/guest/streams.hpp"
#include "capture/guest/supervisor_link.hpp"
#include "capture/protocol/allocation.hpp"

namespace ptxstep {

struct KernelIdentity {
  const std::string* name = nullptr;  ///< Lives as long as the process.
  bool matches = false;               ///< Whether `--kernel` chooses it.
};

/// A kernel as loaded in one context. It lives as long as the process.
struct LoadedFunction {
  CUfunction handle = nullptr;
  const GpuContext* context = nullptr;
  const std::string* name = nullptr;
  std::uint64_t id = 0;  ///< The id sent to the supervisor, or 0 if the code was never seen.
  std::vector<ParameterPlace> layout;
  std::vector<Allocation> variable_spans;
  /// Shares the image's flag if the module's variables are all constants, and is null otherwise.
  std::shared_ptr<const std::atomic<bool>> are_constants_hidden;
  bool uses_graph_calls = false;  ///< Such as cudaGraphLaunch, which work only inside a graph.
  std::optional<Dim3> cluster;    ///< A cluster size that was set as a function attribute.

  std::vector<Parameter> parameters() const;
  bool has_initial_variables() const { return are_constants_hidden && *are_constants_hidden; }
  bool needs_backup() const { return !variable_spans.empty() && !has_initial_variables(); }
};

/// All that is known of a kernel that the program launches.
struct LaunchedKernel {
  KernelIdentity identity;
  const LoadedFunction* function = nullptr;  ///< Null until `resolve` is called for the kernel.
  bool is_new = false;                       ///< It has been launched only a few times.
};

/// Tracks the program's loaded images and which kernels came from each. An image is sent to the
/// supervisor, which parses it, when one of its kernels is first needed. Safe from any thread.
class CodeRegistry {
 public:
  explicit CodeRegistry(SupervisorLink& link) : link_(link) {}

  /// `handle` is a CUmodule or a CUlibrary. `compiled` is the cubin that the driver made, if known.
  void add_image(const void* handle, const void* image, Bytes compiled);
  void add_file(const void* handle, const char* path, Bytes compiled);
  /// Notes that a function, kernel or module was got from `parent`.
  void add_child(const void* child, const void* parent);
  /// Registers the CUfunction of a launched CUkernel. Graph nodes name their kernels by CUfunction,
  /// even if the program never asked for one.
  void add_function_of(CUfunction launched);
  void remove(const void* handle);
  /// Machine code that the driver has loaded lazily, which it may have compiled from PTX.
  void add_loaded_cubin(ByteSpan cubin);

  /// A cubin that the driver's linker makes does not hold the PTX that went into it.
  void add_link_input(CUlinkState link, ByteSpan input);
  void complete_link(CUlinkState link, ByteSpan cubin);
  void remove_link(CUlinkState link);

  /// Drops what is cached about functions, as when a context is destroyed.
  void forget_functions();
  void note_cluster_attribute();
  /// Notes that the program has asked for the address of a variable in that module or library.
  void note_variable_lookup(const void* handle);

  /// `handle` is what was launched: a CUfunction or a CUkernel.
  KernelIdentity identify(CUfunction handle);
  KernelIdentity identify(const std::string& name);
  const LoadedFunction* resolve(CUfunction handle, const GpuContext& context);
  /// Counts a launch, and returns the kernel's identity and any resolved function in one lookup.
  LaunchedKernel launch(CUfunction handle, const GpuContext& context);
  /// Returns the function if it is chosen, has been launched often and needs no backup, and
  /// otherwise null. Takes no lock.
  const LoadedFunction* familiar(CUfunction handle) const {
    const LoadedFunction* function =
        familiar_[cache_slot_of(handle, familiar_.size())].load(std::memory_order_acquire);
    return function != nullptr && function->handle == handle ? function : nullptr;
  }

 private:
  struct Image {
    std::string name;
    ByteSpan bytes;
    Bytes copy;  ///< Holds `bytes`, unless they lie in a loaded program or library.
    Bytes compiled;
    std::vector<ByteSpan> inputs;  ///< The images that were linked into this one.
    std::shared_ptr<const std::vector<Bytes>> copies_of_inputs;
    std::uint64_t id = 0;
    std::once_flag is_sent;
    /// True until the program asks for a variable's address, which lets it write constants.
    std::shared_ptr<std::atomic<bool>> are_constants_hidden =
        std::make_shared<std::atomic<bool>>(true);
  };

  struct LoadedModule {
    std::uint64_t id = 0;
    std::vector<Allocation> variable_spans;
    bool has_only_constants = false;
    bool uses_graph_calls = false;
  };

  struct KnownKernel {
    KernelIdentity identity;
    /// The context that last used the kernel, and the kernel's function there.
    const GpuContext* context = nullptr;
    const LoadedFunction* function = nullptr;
    std::uint32_t launches = 0;
  };

  void add(const void* handle, std::shared_ptr<Image> image);
  /// The handle of the loaded image that `handle` came from, or null. The caller holds the lock.
  const void* image_handle_of(const void* handle) const;
  std::shared_ptr<Image> find_image(std::initializer_list<const void*> routes);
  void send_image(const Image& image);
  LoadedModule describe_module(CUmodule module, Image& image, const GpuContext& context);
  LoadedFunction describe_function(CUfunction handle, const GpuContext& context);
  // The caller holds the lock.
  void clear_familiar();
  void clear_functions();

  SupervisorLink& link_;
  std::atomic<std::uint64_t> next_id_ = 1;
  std::atomic<bool> has_cluster_attributes_ = false;

  std::array<std::atomic<const LoadedFunction*>, 1024> familiar_{};

  std::mutex mutex_;
  std::unordered_map<const void*, std::shared_ptr<Image>> images_;
  std::unordered_map<const void*, const void*> parents_;
  std::unordered_map<CUfunction, KnownKernel> kernels_;
  std::map<std::pair<CUfunction, const GpuContext*>, const LoadedFunction*> functions_;
  std::deque<LoadedFunction> all_functions_;
  std::map<CUmodule, LoadedModule> modules_;
  std::map<std::string, bool> names_;
  std::map<CUlinkState, std::vector<Bytes>> link_inputs_;
  std::map<Digest, std::shared_ptr<const std::vector<Bytes>>> linked_from_;
  /// For each image that holds PTX, the architectures of its cubins.
  std::set<std::set<int>> cubin_targets_;
  std::vector<Bytes> unsent_cubins_;
  std::uint64_t loaded_cubin_bytes_ = 0;
};

}  // namespace ptxstep
