#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"

namespace ptxstep {

/// An array that a buffer should equal.
struct Reference {
  std::string name;  ///< A buffer's name, in any form that `show` accepts.
  fs::path file;
  std::string key{};  ///< The tensor's name, if the file is in the safetensors format.
};

/// Parses NAME=FILE.npy, NAME=FILE.safetensors or NAME=FILE.safetensors:KEY. A safetensors file
/// alone gives a reference for each of its tensors. Throws InputError for any other form.
std::vector<Reference> parse_references(const std::string& text);

}  // namespace ptxstep
