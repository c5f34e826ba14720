#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "capture/record/compilations.hpp"
#include "capture/record/guest.hpp"
#include "harness/gpu/driver.hpp"
#include "ptx/module_info.hpp"

namespace ptxstep {

/// All that the driver and the loaded code say about a kernel.
struct KernelCode {
  std::shared_ptr<const Code> code;
  std::vector<Parameter> parameters;
  std::vector<Allocation> variables;
  /// The few stretches that hold them. A library's module has hundreds, side by side.
  std::vector<Allocation> variable_spans;
  bool uses_heap = false;
};

/// The code that a program has given to the driver, and which kernels came from which.
class CodeRegistry {
 public:
  explicit CodeRegistry(const fs::path& control_folder) : compilations_(control_folder) {}

  /// `handle` is a CUmodule or a CUlibrary. `compiled` is what the driver made of it, if known.
  void add_image(const void* handle, const void* image, Bytes compiled);
  void add_file(const void* handle, const char* path, Bytes compiled);
  /// Notes that a function, kernel or module was got from `parent`.
  void add_child(const void* child, const void* parent) { parents_[child] = parent; }
  /// A graph names its nodes' kernels by their functions, which the program need never have asked
  /// for.
  void add_function_of(CUfunction launched);
  void remove(const void* handle);
  /// Machine code that the driver has loaded lazily, which it may have compiled from PTX.
  void add_loaded_cubin(ByteSpan cubin);

  /// A cubin that the driver's linker makes does not hold the PTX that went into it.
  void add_link_input(CUlinkState link, ByteSpan input) {
    link_inputs_[link].push_back(to_bytes(input));
  }
  void complete_link(CUlinkState link, ByteSpan cubin) {
    linked_from_[digest_of(cubin)] = link_inputs_[link];
  }
  void remove_link(CUlinkState link) { link_inputs_.erase(link); }

  /// `handle` is what was launched: a CUfunction or a CUkernel.
  static std::string name_of(CUfunction handle);
  /// Throws UnsupportedError if the kernel's code was never seen.
  KernelCode resolve(CUfunction handle, const std::string& name, int architecture);

 private:
  struct Image {
    std::string name;
    ByteSpan bytes;
    Bytes copy;  ///< Holds `bytes`, unless they lie in a loaded program or library.
    Bytes compiled;
    std::optional<ptx::ModuleInfo> info;
    std::map<std::pair<int, std::string>, std::shared_ptr<const Code>> codes;
  };

  void add(const void* handle, Image image);
  /// The handle of the loaded image that `handle` came from, or null.
  const void* image_handle_of(const void* handle) const;
  std::shared_ptr<const Code> code_of(Image& image, const std::string& kernel, int architecture);

  Compilations compilations_;
  std::unordered_map<const void*, Image> images_;
  std::unordered_map<const void*, const void*> parents_;
  /// For each image that holds PTX, the architectures of its cubins.
  std::set<std::set<int>> cubin_targets_;
  std::map<CUlinkState, std::vector<Bytes>> link_inputs_;
  std::map<Digest, std::vector<Bytes>> linked_from_;
  std::vector<Bytes> loaded_cubins_;
  std::uint64_t loaded_cubin_bytes_ = 0;
};

}  // namespace ptxstep
