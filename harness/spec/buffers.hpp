#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "harness/spec/json_text.hpp"
#include "harness/spec/spec.hpp"

namespace ptxstep {

/// The buffers of a spec, as they are defined.
class BufferSpecs {
 public:
  /// Paths are relative to `folder`.
  explicit BufferSpecs(fs::path folder) : folder_(std::move(folder)) {}

  /// Makes or reads the contents that `definition` describes, and returns the buffer's index.
  std::size_t define(const std::string& name, const JsonNode& definition);
  /// The same for each member of an object.
  void define_all(const JsonNode& definitions);
  /// The index of the buffer whose name `reference` holds.
  std::size_t find(const JsonNode& reference) const;
  bool has(std::string_view name) const { return indices_.contains(name); }

  const std::vector<BufferSpec>& all() const { return buffers_; }

 private:
  void check_name_is_free(const std::string& name, const JsonNode& definition) const;

  fs::path folder_;
  std::vector<BufferSpec> buffers_;
  std::map<std::string, std::size_t, std::less<>> indices_;
  std::uint64_t total_size_ = 0;
};

/// The type names to suggest for a misspelt one: ptxstep's, and common ones from C and NumPy.
std::vector<std::string> usual_type_names();

/// Reads one element: a number, a string such as "nan" or "1+2i", or [real, imaginary].
void read_json_element(const JsonNode& node, ElementType type, MutableByteSpan out);

/// Whether `node` is a list of elements rather than one.
bool is_element_list(const JsonNode& node, ElementType type);

/// The existing file that `node` names.
fs::path read_json_path(const JsonNode& node, const fs::path& folder);

}  // namespace ptxstep
