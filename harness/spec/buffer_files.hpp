#pragma once

#include <string>
#include <vector>

#include "harness/data/array.hpp"
#include "harness/spec/json_text.hpp"

namespace ptxstep {

/// What a buffer's definition makes.
struct BufferContents {
  Array array;
  std::string view;  ///< Set if the contents were laid out to suit it.
  /// The row pointers and column indices of a sparse matrix, which are buffers of their own.
  std::vector<std::pair<std::string, Array>> index_buffers;
};

/// The keys of a definition that say how to read a table.
const std::vector<std::string>& table_keys();
/// Throws if the definition has any of table_keys(). Call it when the contents are not a table.
void refuse_table_keys(const JsonNode& definition);

/// Reads the "file" of a buffer's definition. `type` and `count` are the definition's, if stated.
BufferContents read_buffer_file(const std::string& name, const JsonNode& definition,
                                const fs::path& folder, std::optional<ElementType> type,
                                std::optional<std::uint64_t> count);

}  // namespace ptxstep
