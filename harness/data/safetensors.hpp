#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "harness/data/array.hpp"

namespace ptxstep {

/// Whether the extension is ".safetensors", in any letter case.
bool is_safetensors(const fs::path& path);

/// The names of the file's tensors. Throws InputError if its header is damaged.
std::vector<std::string> safetensors_keys(const fs::path& path);

/// Reads one tensor; bool is u8. Throws InputError, listing the keys, if the file lacks `key`.
Array read_safetensor(const fs::path& path, const std::string& key);
/// Like read_safetensor, but reads only the header and returns zeros for the contents.
Array describe_safetensor(const fs::path& path, const std::string& key);

}  // namespace ptxstep
