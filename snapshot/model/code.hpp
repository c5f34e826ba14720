#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/blob.hpp"

namespace ptxstep {

/// The folder where the compiler is told that a Source's files lie. It is not real, so the code is
/// the same on every machine, and a user's "memory.h" cannot shadow the toolkit's own.
constexpr std::string_view virtual_source_folder = "/ptxstep-source/";

struct SourceFile {
  std::string name;  ///< As messages and line information give it. It is never opened.
  std::string text;
  /// Maps the spelling of each #include to the header's name. The toolkit's headers are left out.
  std::map<std::string, std::string> includes;

  friend bool operator==(const SourceFile&, const SourceFile&) = default;
};

using Defines = std::map<std::string, std::string>;

/// All that NVRTC needs, apart from the toolkit's headers, to compile CUDA C++ again.
struct Source {
  SourceFile main;
  std::vector<SourceFile> headers;
  Defines defines;
  std::vector<std::string> options;
  std::vector<std::string> instantiations;  ///< Template kernels, such as "ns::scale<float, 4>".

  friend bool operator==(const Source&, const Source&) = default;
};

/// A module of kernels, in every form that is known.
struct Code {
  std::string name;  ///< The file that it came from, for messages.
  Blob binary;       ///< A cubin or fatbin. Empty only for PTX that no GPU has compiled yet.
  Blob ptx;          ///< Empty if there is none: then it runs on a GPU only.
  std::optional<Source> source;
  /// The files that the line information names, such as a Triton kernel's. They are only shown.
  std::vector<SourceFile> listings;
  std::string compiler;  ///< Such as "NVRTC 13.0", where known.

  bool has_binary() const { return binary.size() != 0; }
  bool has_ptx() const { return ptx.size() != 0; }
  std::string ptx_text() const { return std::string(text_of(ptx.read_all())); }

  friend bool operator==(const Code&, const Code&) = default;
};

/// Interns equal Code as one object, which devices then load once and snapshots store once.
class CodePool {
 public:
  std::shared_ptr<const Code> share(const std::shared_ptr<const Code>& code) {
    const auto same =
        std::ranges::find_if(codes_, [&](const auto& known) { return *known == *code; });
    return same != codes_.end() ? *same : codes_.emplace_back(code);
  }

 private:
  std::vector<std::shared_ptr<const Code>> codes_;
};

}  // namespace ptxstep
