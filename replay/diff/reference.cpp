#include "replay/diff/reference.hpp"

#include "base/text.hpp"
#include "harness/data/safetensors.hpp"

namespace ptxstep {
namespace {

std::vector<Reference> references_in(const fs::path& file) {
  std::vector<Reference> references;
  for (const std::string& key : safetensors_keys(file)) {
    references.push_back({key, file, key});
  }
  if (references.empty()) {
    throw InputError("{}: it holds no tensors", file.string());
  }
  return references;
}

}  // namespace

std::vector<Reference> parse_references(const std::string& text) {
  const std::size_t equals = text.find('=');
  if (std::error_code error;
      is_safetensors(text) && (equals == std::string::npos || fs::exists(text, error))) {
    return references_in(text);
  }
  const std::string name(trim(std::string_view(text).substr(0, equals)));
  const std::string file = equals == std::string::npos
                               ? ""
                               : text.substr(equals + (text.compare(equals, 2, "=@") == 0 ? 2 : 1));
  if (name.empty() || file.empty()) {
    throw InputError("{}: a reference is given as NAME=FILE.npy, where NAME is a buffer's", text);
  }
  if (is_safetensors(file)) {
    const std::vector<std::string> keys = safetensors_keys(file);
    return {{name, file, keys.size() == 1 ? keys.front() : name}};
  }
  const std::size_t colon = file.rfind(':');
  if (colon != std::string::npos && is_safetensors(file.substr(0, colon))) {
    return {{name, file.substr(0, colon), file.substr(colon + 1)}};
  }
  return {{name, file}};
}

}  // namespace ptxstep
