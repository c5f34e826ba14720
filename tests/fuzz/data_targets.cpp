#include <regex>

#include "base/text.hpp"
#include "harness/data/matrix_market.hpp"
#include "harness/data/npy.hpp"
#include "harness/data/table.hpp"
#include "harness/data/text_file.hpp"
#include "harness/spec/spec.hpp"
#include "replay/views/compare.hpp"
#include "replay/views/print.hpp"
#include "tests/fuzz/input.hpp"
#include "tests/fuzz/targets.hpp"

namespace ptxstep::fuzz {
namespace {

/// A few characters may rightly ask for hundreds of GiB, which take long to make.
bool may_ask_for_much_data(std::string_view text) {
  static const std::regex large_number(R"([0-9][0-9_']{4}|[0-9.][eE]\+?[0-9]|0[xX]|[0-9]{3}x)");
  return contains(to_lower(text), "rand") &&
         std::regex_search(text.begin(), text.end(), large_number);
}

/// A folder with the files that the seeds name.
fs::path make_folder_for_specs() {
  write_file(scratch_path("k.cu"), "");
  write_file(scratch_path("t.csv"), "1,2\n3,4\n");
  replace_file(scratch_path("x.npy"), 0600,
               [](const File& file) { write_npy(file, ElementType::F32, Blob(64)); });
  return scratch_path("");
}

void require_sound_spec(const Spec& spec) {
  for (const LaunchSpec& launch : spec.launches) {
    for (const ArgumentSpec& argument : launch.arguments) {
      for (const PointerSpec& pointer : argument.pointers) {
        require(fits_within(pointer.position, 8, argument.bytes.size()) &&
                    pointer.buffer < spec.buffers.size(),
                "a pointer lies in its argument, and names a buffer");
      }
      for (const Field& field : argument.fields) {
        require(fits_within(field.offset, size_of(field.type), argument.bytes.size()),
                "a field lies in its argument");
      }
    }
  }
}

void require_shape_fits(const Array& array) {
  std::uint64_t size = size_of(array.type);
  for (const std::uint64_t extent : array.shape) {
    size *= extent;
  }
  require(size == array.contents.size(), "an array holds what its shape says");
}

}  // namespace

void try_spec(std::string_view input) {
  static const fs::path folder = make_folder_for_specs();
  if (!may_ask_for_much_data(input)) {
    require_sound_spec(parse_spec(std::string(input), folder / "k.json"));
  }
}

void try_flags(std::string_view input) {
  const auto parts = parts_of(input, 2);
  if (!may_ask_for_much_data(input)) {
    require_sound_spec(spec_from_flags({.source = "k.cu",
                                        .grid = std::string(parts[1]),
                                        .block = "1",
                                        .arguments = {std::string(parts[0])}}));
  }
}

void try_npy(std::string_view input) {
  const fs::path path = scratch_path("a.npy");
  write_file(path, input);
  accepts([&] { require_shape_fits(read_npy(path, ElementType::BF16)); });
  const Array array = read_npy(path);
  require_shape_fits(array);
  require(array.contents.size() <= 2 * input.size(), "no data is made up");
}

void try_table(std::string_view input) {
  const auto parts = parts_of(input, 2);
  const ElementType type = parse_element_type(parts[1]).value_or(ElementType::F32);
  const std::string text = decode_text(std::string(parts[0]), "t.csv");
  accepts([&] { parse_table(text, "t.csv", type, {' ', ',', 1, 1, "0", 4}); });
  accepts([&] {
    const SparseMatrix matrix = parse_matrix_market(text, "t.mtx", type);
    require(matrix.values.size() == matrix.places.size() * size_of(type), "each entry has a value");
    for (const auto& [row, column] : matrix.places) {
      require(row < matrix.rows && column < matrix.columns, "each entry lies in its matrix");
    }
  });
  require_shape_fits(parse_table(text, "t.csv", type));
}

void try_view(std::string_view input) {
  const auto parts = parts_of(input, 5);
  const View view = parse_view(parts[0]);
  require(parse_view(to_string(view)) == view, "a view reads back from its text");

  const auto blob = [&](std::size_t part) { return Blob::from_bytes(bytes_of(parts[part])); };
  const auto lookup = [&](std::string_view name) {
    return Buffer{.name = std::string(name), .contents = blob(name.starts_with('r') ? 3 : 4)};
  };
  const BoundView a(view, "a", blob(1), lookup);
  require(compare(a, a, {}).count == 0, "a view equals itself");
  for (const PrintFormat format :
       {PrintFormat::Text, PrintFormat::Matlab, PrintFormat::Csv, PrintFormat::JsonObject}) {
    ShortOutput out;
    accepts([&] { print_view(out, a, format); });
  }
  const BoundView b(view, "b", blob(2), lookup);
  const Comparison exact = compare(a, b, {});
  require(
      compare(a, b, {.ulp = 2, .rtol = 0.1}).count <= exact.count && exact.count <= exact.elements,
      "a tolerance adds no differences");
  require(parts[1] == parts[2] || exact.count + exact.differing_bytes_outside != 0,
          "buffers that differ are not called equal");
}

}  // namespace ptxstep::fuzz
