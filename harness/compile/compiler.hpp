#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/compile/header_collector.hpp"
#include "harness/compile/nvrtc.hpp"
#include "snapshot/model/code.hpp"
#include "snapshot/model/device_info.hpp"

namespace ptxstep {

/// The architecture to compile for when no GPU decides it.
constexpr int default_architecture = 90;

/// Current toolkits build for nothing older.
constexpr int oldest_compiled_architecture = 75;

/// The architecture to compile for, so that the device can run the code. 0 means the default.
inline int architecture_to_compile_for(const DeviceInfo& device) {
  const bool is_imitated = device.kind == "cpu" && device.architecture != 0;
  return is_imitated ? std::max(device.architecture, oldest_compiled_architecture)
                     : device.architecture;
}

struct Compiled {
  std::shared_ptr<const Code> code;
  /// The symbol of each of the source's instantiations that the compiler could make.
  std::map<std::string, std::string> symbols;
  /// The compiler's error for each instantiation that failed.
  std::map<std::string, std::string> refusals;
  std::string warnings;
  bool was_cached = false;
};

/// Compiles to PTX and a cubin. `architecture` is used unless the options name one; 0 means the
/// default. With `collector`, headers that turn out to be missing are read from disk. `compiler`
/// overrides the machine's NVRTC. Throws InputError with the compiler's whole log.
Compiled compile_source(Source source, int architecture, const HeaderCollector* collector = nullptr,
                        const Nvrtc* compiler = nullptr);

/// A file of code, and how to build it.
struct CodeRequest {
  fs::path path;
  /// CUDA C++ to use in place of the file's contents.
  std::optional<std::string> text;
  Defines defines;
  std::vector<std::string> options;
  fs::path options_folder;  ///< What include folders are relative to.
  std::vector<std::string>
      kernels;  ///< The kernels to be launched, so that templates can be instantiated.
};

/// Anything but a .ptx, .cubin or .fatbin file is taken for CUDA C++.
bool is_cuda_source(const fs::path& path);

/// Reads a .cu, .ptx, .cubin or .fatbin file, and compiles it if it is CUDA C++.
Compiled load_code(const CodeRequest& request, int architecture);

/// Makes Code from a cubin, fatbin or PTX text. Its PTX is the unit that defines `kernel`, linked
/// with the units that the kernel needs; an empty `kernel` means all kernels. If `image` has no
/// PTX, it is taken from `link_inputs`, the images that were linked into `image`.
Code code_from_image(std::string name, ByteSpan image, int architecture, std::string_view kernel,
                     const std::vector<ByteSpan>& link_inputs = {});

}  // namespace ptxstep
