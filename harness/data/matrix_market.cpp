// NIST's exchange format: a banner, comments, a line of sizes, and then a line for each entry.

#include "harness/data/matrix_market.hpp"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/enum_names.hpp"
#include "base/text.hpp"
#include "harness/data/element.hpp"
#include "harness/data/table_rows.hpp"
#include "harness/data/text_file.hpp"

namespace ptxstep {
namespace {

enum class MatrixSymmetry { General, Symmetric, SkewSymmetric, Hermitian };
constexpr EnumNames<MatrixSymmetry, 4> matrix_symmetry_names{
    {"general", "symmetric", "skew-symmetric", "hermitian"}};

bool starts_with_matrix_banner(std::string_view text) {
  text = trim(text);
  return text.starts_with('%') &&
         to_lower(
             trim(text.substr(std::min(text.find_first_not_of('%'), text.size()))).substr(0, 12)) ==
             "matrixmarket";
}

std::vector<std::string_view> words_of_line(std::string_view line) {
  constexpr std::string_view blanks = " \t";
  std::vector<std::string_view> words;
  for (std::size_t at = line.find_first_not_of(blanks); at != std::string_view::npos;) {
    const std::size_t end = line.find_first_of(blanks, at);
    words.push_back(line.substr(at, end - at));
    at = line.find_first_not_of(blanks, end);
  }
  return words;
}

std::string negated_number(std::string_view text) {
  return text.starts_with('-') ? std::string(text.substr(1))
                               : fmt::format("-{}", text.substr(text.starts_with('+') ? 1 : 0));
}

/// An entry of the file, at the row and column given there or mirrored across the diagonal.
struct ListedEntry {
  std::uint32_t row = 0;
  std::uint32_t column = 0;
  std::uint32_t position = 0;  ///< The offset of its line in the text.
  bool is_mirrored = false;
};

class MatrixMarketParser {
 public:
  MatrixMarketParser(std::string_view text, std::string_view name)
      : text_(text), name_(name), rest_(text) {}

  SparseMatrix parse(std::optional<ElementType> type) {
    try {
      read_banner(type);
      read_sizes();
      list_entries();
      read_values();
    } catch (const InputError& error) {
      throw InputError("{}:{}: {}", name_, std::ranges::count(text_.substr(0, position_), '\n') + 1,
                       error.what());
    }
    return std::move(matrix_);
  }

 private:
  /// Returns the words of the next line of data, or none at the end of the text.
  std::vector<std::string_view> next_words() {
    while (!rest_.empty()) {
      const std::size_t start = text_.size() - rest_.size();
      if (auto words = words_of_line(take_line(rest_));
          !words.empty() && !words[0].starts_with('%')) {
        position_ = static_cast<std::uint32_t>(start);
        return words;
      }
    }
    return {};
  }

  void read_banner(std::optional<ElementType> type) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
    position_ = static_cast<std::uint32_t>(text_.size() - rest_.size());
    const std::string banner = to_lower(take_line(rest_));
    const auto words = words_of_line(banner);
    const auto symmetry = words.size() == 5 ? matrix_symmetry_names.parse(words[4]) : std::nullopt;
    if (!starts_with_matrix_banner(banner) || !symmetry || words[1] != "matrix" ||
        !is_among(words[2], {"coordinate", "array"}) ||
        !is_among(words[3],
                  {"real", "double", "integer", "unsigned-integer", "complex", "pattern"}) ||
        (words[2] == "array" && words[3] == "pattern")) {
      throw InputError(
          "expected Matrix Market's banner: %%MatrixMarket matrix, then coordinate or array, then "
          "real, integer, complex or pattern, then general, symmetric, skew-symmetric or "
          "hermitian");
    }
    symmetry_ = *symmetry;
    index_words_ = words[2] == "coordinate" ? 2 : 0;
    value_words_ = words[3] == "pattern" ? 0 : 1;
    ElementType own = words[3] == "integer" ? ElementType::I64 : ElementType::F64;
    if (words[3] == "unsigned-integer") {
      own = ElementType::U64;
    } else if (words[3] == "complex") {
      own = ElementType::C128;
      value_words_ = 2;
    }
    matrix_.type = type.value_or(own);
    matrix_.is_symmetric = symmetry_ != MatrixSymmetry::General;
    if (value_words_ == 2 && class_of(matrix_.type) != ElementClass::Complex) {
      throw InputError("this Matrix Market file holds complex numbers, not {}",
                       to_string(matrix_.type));
    }
  }

  static std::uint64_t read_number(std::string_view word, std::string_view what,
                                   std::uint64_t minimum, std::uint64_t maximum) {
    const auto number = parse_unsigned(word);
    if (!number || *number < minimum || *number > maximum) {
      throw InputError("the {} is '{}', and must be a whole number from {} to {}", what,
                       excerpt(word), minimum, maximum);
    }
    return *number;
  }

  void read_sizes() {
    const auto words = next_words();
    if (words.size() != (index_words_ == 0 ? 2 : 3)) {
      throw InputError("expected Matrix Market's line of sizes: rows, columns{}",
                       index_words_ == 0 ? "" : " and entries");
    }
    const std::uint64_t rows = matrix_.rows = read_number(words[0], "row count", 0, UINT32_MAX);
    matrix_.columns = read_number(words[1], "column count", 0, UINT32_MAX);
    if (matrix_.is_symmetric && rows != matrix_.columns) {
      throw InputError("a {} matrix is square, and this is {}x{}",
                       matrix_symmetry_names.name(symmetry_), rows, matrix_.columns);
    }
    if (index_words_ != 0) {
      promised_ = read_number(words[2], "entry count", 0, UINT64_MAX);
    } else if (matrix_.is_symmetric) {
      promised_ = rows * (rows + 1) / 2 - (symmetry_ == MatrixSymmetry::SkewSymmetric ? rows : 0);
    } else {
      promised_ = rows * matrix_.columns;
    }
  }

  /// The array format lists each column downwards, starting at the diagonal if there is a symmetry.
  std::uint32_t first_listed_row(std::uint32_t column) const {
    return matrix_.is_symmetric ? column + (symmetry_ == MatrixSymmetry::SkewSymmetric ? 1 : 0) : 0;
  }

  void list_entries() {
    ListedEntry entry{.row = first_listed_row(0)};
    std::uint64_t count = 0;
    for (auto words = next_words(); !words.empty(); words = next_words()) {
      if (++count > promised_) {
        throw InputError("this entry is beyond the {} that the line of sizes gives", promised_);
      }
      if (words.size() != index_words_ + value_words_) {
        throw InputError("an entry of this Matrix Market file has {}, and this line has {}",
                         counted(index_words_ + value_words_, "number"), words.size());
      }
      if (index_words_ != 0) {
        entry.row = static_cast<std::uint32_t>(read_number(words[0], "row", 1, matrix_.rows) - 1);
        entry.column =
            static_cast<std::uint32_t>(read_number(words[1], "column", 1, matrix_.columns) - 1);
      }
      entry.position = position_;
      listed_.push_back(entry);
      if (matrix_.is_symmetric && entry.row != entry.column) {
        listed_.push_back({entry.column, entry.row, position_, true});
      }
      if (++entry.row == matrix_.rows) {
        entry.row = first_listed_row(++entry.column);
      }
    }
    if (count != promised_) {
      throw InputError("the file ends after {} of the {} that its line of sizes gives", count,
                       counted(promised_, "entry", "entries"));
    }
    std::ranges::sort(listed_, {}, [](const ListedEntry& each) {
      return std::tuple(each.row, each.column, each.position);
    });
  }

  /// Returns the text of the entry's real part if `part` is 0, or else of its imaginary part.
  std::string part_of(const ListedEntry& entry, std::size_t part) {
    position_ = entry.position;
    if (part >= value_words_) {
      return part == 0 && value_words_ == 0 ? sign_part(entry, part, "1") : "0";
    }
    std::string_view from_line = text_.substr(entry.position);
    return sign_part(entry, part, words_of_line(take_line(from_line))[index_words_ + part]);
  }

  std::string sign_part(const ListedEntry& entry, std::size_t part, std::string_view text) const {
    const bool is_negated = symmetry_ == MatrixSymmetry::SkewSymmetric ||
                            (symmetry_ == MatrixSymmetry::Hermitian && part == 1);
    return entry.is_mirrored && is_negated ? negated_number(text) : std::string(text);
  }

  /// Adds repeated entries in 64 bits, so that the sum is rounded to the element type only once.
  std::string sum_of(std::span<const ListedEntry> repeats, std::size_t part) {
    const bool is_whole = is_integer(matrix_.type);
    std::int64_t whole = 0;
    double real = 0;
    for (const ListedEntry& entry : repeats) {
      std::array<std::byte, 8> term{};
      parse_element(is_whole ? ElementType::I64 : ElementType::F64, part_of(entry, part), term);
      if (entry.is_mirrored != repeats.front().is_mirrored) {
        throw InputError(
            "a {} matrix lists one triangle, but this entry's mirror image is listed too",
            matrix_symmetry_names.name(symmetry_));
      }
      if (!is_whole) {
        real += load<double>(term);
      } else if (__builtin_add_overflow(whole, load<std::int64_t>(term), &whole)) {
        throw InputError("the entries at this place add up to more than 64 bits hold");
      }
    }
    return is_whole ? std::to_string(whole) : fmt::format("{}", real);
  }

  void read_values() {
    const ElementType part_type = component_type(matrix_.type);
    const std::size_t parts = size_of(matrix_.type) / size_of(part_type);
    for (auto first = listed_.begin(); first != listed_.end();) {
      const auto end = std::find_if(first, listed_.end(), [&](const ListedEntry& each) {
        return each.row != first->row || each.column != first->column;
      });
      matrix_.places.push_back({first->row, first->column});
      for (std::size_t part = 0; part < parts; ++part) {
        matrix_.values.resize(matrix_.values.size() + size_of(part_type));
        parse_element(part_type,
                      end - first == 1 ? part_of(*first, part) : sum_of({first, end}, part),
                      MutableByteSpan(matrix_.values).last(size_of(part_type)));
      }
      first = end;
    }
  }

  std::string_view text_;
  std::string_view name_;
  std::string_view rest_;
  std::uint32_t position_ = 0;  ///< The offset of the current line, for messages.
  MatrixSymmetry symmetry_ = MatrixSymmetry::General;
  std::size_t index_words_ = 0;
  std::size_t value_words_ = 0;
  std::uint64_t promised_ = 0;
  std::vector<ListedEntry> listed_;
  SparseMatrix matrix_;
};

}  // namespace

bool has_matrix_market_banner(const fs::path& path) {
  std::string start(256, '\0');
  start.resize(File::open_for_reading(path).read(std::as_writable_bytes(std::span(start))));
  return starts_with_matrix_banner(to_utf8(start).value_or(""));
}

SparseMatrix parse_matrix_market(std::string_view text, std::string_view name,
                                 std::optional<ElementType> type) {
  return MatrixMarketParser(text, name).parse(type);
}

}  // namespace ptxstep
