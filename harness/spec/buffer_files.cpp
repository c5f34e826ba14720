#include "harness/spec/buffer_files.hpp"

#include <array>

#include "base/text.hpp"
#include "harness/data/matrix_market.hpp"
#include "harness/data/npy.hpp"
#include "harness/data/table.hpp"
#include "harness/data/text_file.hpp"
#include "harness/spec/buffers.hpp"

namespace ptxstep {
namespace {

enum class DataFormat { Npy, MatrixMarket, Table, Raw };

DataFormat data_format_of(const fs::path& path) {
  const std::string extension = to_lower(path.extension().string());
  if (is_among(extension, {".npy", ".npz"}) || has_npy_magic(path)) {
    return DataFormat::Npy;
  }
  if (extension == ".mtx" ||
      (!is_among(extension, {".bin", ".raw"}) && has_matrix_market_banner(path))) {
    return DataFormat::MatrixMarket;
  }
  return is_among(extension, {".csv", ".tsv", ".txt"}) ? DataFormat::Table : DataFormat::Raw;
}

std::optional<char> read_table_mark(const JsonNode* node, std::string_view marks,
                                    std::string_view described) {
  if (!node) {
    return std::nullopt;
  }
  if (node->as_string().size() != 1 || !contains(marks, node->text)) {
    node->fail_expecting(described);
  }
  return node->text[0];
}

TableOptions read_table_options(const JsonNode& definition, ElementType type) {
  TableOptions options{
      .delimiter =
          read_table_mark(definition.find("delimiter"), ",;\t| ", R"(",", ";", "\t", "|" or " ")"),
      .decimal = read_table_mark(definition.find("decimal"), ".,", R"("." or ",")")};
  if (const JsonNode* rows = definition.find("skip_rows")) {
    options.skip_rows = rows->as_unsigned(0, max_table_bytes);
  }
  if (const JsonNode* columns = definition.find("skip_columns")) {
    options.skip_columns = columns->as_unsigned(0, max_table_bytes);
  }
  if (const JsonNode* missing = definition.find("missing")) {
    if (!missing->is_scalar()) {
      missing->fail_expecting(R"(a value such as "nan", or "skip")");
    }
    options.missing = to_lower(missing->text);
    if (std::array<std::byte, 16> element{}; options.missing != skip_empty_rows) {
      read_json_element(*missing, type, element);
    }
  }
  return options;
}

/// The view decides how the matrix is stored. It may omit whatever the file itself states.
BufferContents read_matrix_file(const std::string& name, const fs::path& path,
                                std::optional<ElementType> type,
                                const std::optional<std::string>& view_text) {
  if (!type && view_text) {
    type = parse_view(trim(*view_text).substr(0, trim(*view_text).find('['))).type;
  }
  const SparseMatrix matrix =
      parse_matrix_market(read_text_file(path, max_matrix_market_bytes), path.string(), type);
  try {
    const View view = view_text ? parse_view_with_defaults(
                                      *view_text, {matrix.rows, matrix.columns, matrix.width(),
                                                   name + "_rowptr", name + "_colind"})
                                : plain_view(matrix.type);
    const StoredMatrix stored = store_matrix(matrix, view);
    BufferContents contents{.array = {matrix.type, {matrix.rows, matrix.columns}, stored.values},
                            .view = view_text ? to_string(view) : ""};
    for (const std::string& index_name : index_buffers(view)) {
      contents.index_buffers.emplace_back(index_name,
                                          stored.indices[contents.index_buffers.size()]);
    }
    return contents;
  } catch (const InputError& error) {
    throw InputError("{}: {}", path.string(), error.what());
  }
}

}  // namespace

const std::vector<std::string>& table_keys() {
  static const std::vector<std::string> keys{"delimiter", "decimal", "skip_rows", "skip_columns",
                                             "missing"};
  return keys;
}

BufferContents read_buffer_file(const std::string& name, const JsonNode& definition,
                                const fs::path& folder, std::optional<ElementType> type,
                                std::optional<std::uint64_t> count) {
  const JsonNode& file = definition.at("file");
  const fs::path path = read_json_path(file, folder);
  if (!fs::is_regular_file(path)) {
    file.fail(fmt::format("{} is not a regular file", printable(path.string())));
  }
  const auto in_the_file = [&](const auto& read) {
    try {
      return read();
    } catch (const InputError& error) {
      file.fail(error.what());
    }
  };
  const DataFormat format = in_the_file([&] { return data_format_of(path); });
  if (format != DataFormat::Table) {
    refuse_table_keys(definition);
  }
  if (format == DataFormat::Npy) {
    return {in_the_file([&] { return read_npy(path, type); })};
  }
  if (format == DataFormat::MatrixMarket) {
    const JsonNode* view = definition.find("view");
    const auto view_text = view ? std::optional(view->as_string()) : std::nullopt;
    return in_the_file([&] { return read_matrix_file(name, path, type, view_text); });
  }
  if (!type) {
    file.fail(fmt::format(
        "{}: only .npy and Matrix Market files know their element type; give the type too",
        path.string()));
  }
  TableOptions options = read_table_options(definition, *type);
  options.count = count;
  const Array array = in_the_file([&] {
    return format == DataFormat::Table
               ? parse_table(read_text_file(path, max_table_bytes), path.string(), *type, options)
               : read_raw_array(path, *type);
  });
  if (array.contents.size() == 0 && !count) {
    file.fail(fmt::format(R"({}: it is empty; if that is meant, give "count": 0)", path.string()));
  }
  return {array};
}

void refuse_table_keys(const JsonNode& definition) {
  for (const std::string& key : table_keys()) {
    if (const JsonNode* node = definition.find(key)) {
      node->fail("this applies only to a .csv, .tsv or .txt file that holds a table");
    }
  }
}

}  // namespace ptxstep
