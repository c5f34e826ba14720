#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/compile/header_collector.hpp"
#include "harness/compile/nvrtc.hpp"
#include "snapshot/model/code.hpp"

namespace ptxstep {

/// What CUDA C++ is compiled for when no GPU says otherwise.
constexpr int default_architecture = 90;

struct Compiled {
  std::shared_ptr<const Code> code;
  /// The symbol of each of the source's instantiations that the compiler could make.
  std::map<std::string, std::string> symbols;
  /// What the compiler said of each one that it could not.
  std::map<std::string, std::string> refusals;
  std::string warnings;
  bool was_cached = false;
};

/// Compiles to PTX and a cubin. `architecture` is used unless the options name one; 0 means the
/// default. With `collector`, headers that turn out to be missing are read from disk.
/// `compiler` is used in place of the machine's own NVRTC. Throws InputError with its whole log.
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
      kernels;  ///< Those that will be asked for: templates need instantiating.
};

/// Anything but a .ptx, .cubin or .fatbin file is taken for CUDA C++.
bool is_cuda_source(const fs::path& path);

/// Reads a .cu, .ptx, .cubin or .fatbin file, and compiles it if it is CUDA C++.
Compiled load_code(const CodeRequest& request, int architecture);

/// Code for a cubin, fatbin or PTX text, with the PTX inside it that defines `kernel`, joined with
/// that of the other units which it needs. An empty `kernel` stands for all of them.
/// `link_inputs` are the images that were linked into it, which give the PTX if it has none.
Code code_from_image(std::string name, ByteSpan image, int architecture, std::string_view kernel,
                     const std::vector<ByteSpan>& link_inputs = {});

}  // namespace ptxstep
