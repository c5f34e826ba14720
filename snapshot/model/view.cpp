#include "snapshot/model/view.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "base/bytes.hpp"
#include "base/text.hpp"

namespace ptxstep {
namespace {

/// Small enough that sums and small multiples of sizes cannot overflow.
constexpr std::uint64_t largest_view_number = std::uint64_t{1} << 56;
/// ELLPACK slots start on a boundary of this many bytes unless the view gives a pitch.
constexpr std::uint64_t ell_slot_alignment = 128;

/// The spellings of each kind, in the order of ViewKind. The first is the usual one.
constexpr std::array<std::string_view, 7> view_kind_spellings{
    "vector,vec",
    "row-major,row,c",
    "column-major,col-major,column,col,fortran,f",
    "packed-upper,upper-packed,upper",
    "packed-lower,lower-packed,lower",
    "csr,crs",
    "ell,ellpack"};

constexpr std::array<std::string_view, 12> view_key_spellings{
    "n,count,length,len",
    "rows,m",
    "columns,cols",
    "inc,incx,incy,increment,stride,step",
    "ld,lda,ldb,ldc",
    "pitch",
    "offset",
    "width,slots",
    "base",
    "rowptr,rowptrs,rowpointers,rowoffsets,indptr,ia",
    "colind,colidx,colindices,columnindices,indices,ja",
    "index,indextype"};

std::string_view usual_spelling(std::string_view spellings) {
  return spellings.substr(0, spellings.find(','));
}

/// The row of `table` that spells `word`, in any letter case and with or without "_" or "-".
std::size_t find_view_word(std::string_view word, std::span<const std::string_view> table,
                           std::string_view what) {
  const auto letters = [](std::string_view text) {
    std::string lower = to_lower(text);
    std::erase_if(lower, [](char c) { return c == '_' || c == '-' || c == ' '; });
    return lower;
  };
  std::vector<std::string> usual;
  for (std::size_t row = 0; row < table.size(); ++row) {
    if (std::ranges::count(split(table[row], ','), letters(word), letters) != 0) {
      return row;
    }
    usual.emplace_back(usual_spelling(table[row]));
  }
  const std::string hint = did_you_mean(word, usual);
  throw InputError("unknown {} '{}'{}", what, excerpt(word),
                   hint.empty() ? fmt::format("; the {}s are {}", what, join(usual, ", ")) : hint);
}

ElementType parse_view_type(std::string_view name) {
  if (const auto type = parse_element_type(name)) {
    return *type;
  }
  throw InputError("unknown type '{}'{}", excerpt(trim(name)),
                   did_you_mean(trim(name), element_type_names()));
}

std::uint64_t parse_view_number(std::string_view key, std::string_view text) {
  const auto number = parse_unsigned(text);
  if (!number || *number > largest_view_number) {
    throw InputError("{} must be a whole number from 0 to 2^56, not '{}'", key, excerpt(text));
  }
  return *number;
}

/// The settings between a view's brackets. Taking one removes it, so any left over do not apply.
class ViewSettings {
 public:
  explicit ViewSettings(std::string_view text) {
    for (const std::string_view item : split(text, ',')) {
      if (!trim(item).empty()) {
        add_item(trim(item));
      }
    }
    if (!kind_ && has("ld")) {
      kind_ = ViewKind::ColumnMajor;
    } else if (!kind_ && (has("rows") || has("columns"))) {
      kind_ = ViewKind::RowMajor;
    }
  }

  ViewKind kind() const { return kind_.value_or(ViewKind::Vector); }
  bool has(std::string_view key) const { return values_.contains(key); }

  std::string take(std::string_view key) {
    const auto entry = values_.extract(key);
    if (!entry) {
      const bool is_side = key == "rows" || key == "columns";
      throw InputError("{} needs {}", described(),
                       is_side ? "its size, as ROWSxCOLUMNS" : fmt::format("{}=", key));
    }
    return entry.mapped();
  }

  std::uint64_t take_number(std::string_view key) { return parse_view_number(key, take(key)); }
  std::uint64_t take_number_or(std::string_view key, std::uint64_t otherwise) {
    return has(key) ? take_number(key) : otherwise;
  }

  /// Adds defaults for the settings that a matrix view of this kind needs and lacks.
  void fill_in(const ViewDefaults& defaults) {
    if (!has("n") && !has("rows") && !has("columns")) {
      set("rows", std::to_string(defaults.rows));
      set("columns", std::to_string(defaults.columns));
    }
    if (kind() == ViewKind::Csr) {
      values_.emplace("rowptr", defaults.row_pointers);
    }
    if (kind() == ViewKind::Ell) {
      values_.emplace("width", std::to_string(defaults.width));
    }
    if (kind() == ViewKind::Csr || kind() == ViewKind::Ell) {
      values_.emplace("colind", defaults.column_indices);
    }
  }

  void refuse_the_rest() const {
    if (!values_.empty()) {
      throw InputError("{}= does not apply to {}", values_.begin()->first, described());
    }
  }

 private:
  std::string described() const {
    const auto name = usual_spelling(view_kind_spellings.at(static_cast<std::size_t>(kind())));
    return fmt::format("{} {} view", kind() == ViewKind::Ell ? "an" : "a", name);
  }

  void set(std::string_view key, std::string_view value) {
    if (trim(value).empty()) {
      throw InputError("{} has no value", key);
    }
    if (!values_.emplace(key, trim(value)).second) {
      throw InputError("{} is given twice", key);
    }
  }

  void add_item(std::string_view item) {
    if (const std::size_t equals = item.find('='); equals != std::string_view::npos) {
      const std::size_t row =
          find_view_word(trim(item.substr(0, equals)), view_key_spellings, "key");
      set(usual_spelling(view_key_spellings.at(row)), item.substr(equals + 1));
    } else if (contains("0123456789-", item.substr(0, 1))) {
      add_size(item);
    } else if (kind_) {
      throw InputError("'{}' is a second layout", excerpt(item));
    } else {
      kind_ = static_cast<ViewKind>(find_view_word(item, view_kind_spellings, "layout"));
    }
  }

  void add_size(std::string_view item) {
    for (const std::string_view times : {"x", "X", "*", "\u00D7"}) {
      if (const std::size_t at = item.find(times); at != std::string_view::npos) {
        set("rows", item.substr(0, at));
        set("columns", item.substr(at + times.size()));
        return;
      }
    }
    if (has("n")) {
      throw InputError("it has two lengths; a matrix is written ROWSxCOLUMNS");
    }
    set("n", item);
  }

  std::optional<ViewKind> kind_;
  std::map<std::string_view, std::string> values_;
};

void read_vector_settings(View& view, ViewSettings& settings) {
  if (settings.has("n")) {
    view.length = settings.take_number("n");
  }
  if (settings.has("inc")) {
    const std::string text = settings.take("inc");
    const bool has_sign = text.starts_with('-') || text.starts_with('+');
    const auto step =
        static_cast<std::int64_t>(parse_view_number("inc", text.substr(has_sign ? 1 : 0)));
    if (step == 0) {
      throw InputError("inc cannot be 0");
    }
    view.increment = text.starts_with('-') ? -step : step;
  }
}

void read_sparse_settings(View& view, ViewSettings& settings) {
  view.column_indices = settings.take("colind");
  view.base = settings.take_number_or("base", 0);
  if (view.base > 1) {
    throw InputError("base must be 0 or 1, not {}", view.base);
  }
  if (settings.has("index")) {
    view.index_type = parse_view_type(settings.take("index"));
    if (!is_integer(*view.index_type)) {
      throw InputError("index must be an integer type, not {}", to_string(*view.index_type));
    }
  }
}

void read_matrix_settings(View& view, ViewSettings& settings) {
  const bool packed = view.is_packed();
  if (settings.has("n") && !settings.has("columns")) {
    // BLAS calls a matrix m by n; n alone makes it square.
    view.columns = settings.take_number("n");
    view.rows = settings.take_number_or("rows", view.columns);
  } else if (packed && !settings.has("rows")) {
    settings.take("n");
  } else {
    view.rows = settings.take_number("rows");
    view.columns = settings.take_number("columns");
  }
  const std::string_view pitch_key = settings.has("ld") ? "ld" : "pitch";
  if (packed && view.rows != view.columns) {
    throw InputError("a packed triangle is square");
  }
  if (view.kind == ViewKind::RowMajor) {
    view.pitch = settings.take_number_or(pitch_key, view.columns);
  } else if (view.kind == ViewKind::ColumnMajor) {
    view.pitch = settings.take_number_or(pitch_key, view.rows);
  } else if (view.kind == ViewKind::Csr) {
    view.row_pointers = settings.take("rowptr");
  } else if (view.kind == ViewKind::Ell) {
    view.width = settings.take_number("width");
    view.pitch = settings.take_number_or(
        pitch_key, align_up(view.rows, ell_slot_alignment / size_of(view.type)));
  }
  if (view.is_sparse()) {
    read_sparse_settings(view, settings);
  }
}

View parse_trimmed_view(std::string_view text, const ViewDefaults* defaults) {
  const std::size_t open = text.find('[');
  View view = plain_view(parse_view_type(text.substr(0, open)));
  if (open == std::string_view::npos) {
    return view;
  }
  if (!text.ends_with(']')) {
    throw InputError("it must end with ']'");
  }
  ViewSettings settings(text.substr(open + 1, text.size() - open - 2));
  view.kind = settings.kind();
  view.offset = settings.take_number_or("offset", 0);
  if (view.is_vector()) {
    read_vector_settings(view, settings);
  } else {
    if (defaults != nullptr) {
      settings.fill_in(*defaults);
    }
    read_matrix_settings(view, settings);
  }
  settings.refuse_the_rest();
  return view;
}

View parse_quoting_view(std::string_view text, const ViewDefaults* defaults) {
  try {
    return parse_trimmed_view(trim(text), defaults);
  } catch (const InputError& error) {
    throw InputError("view '{}': {}", excerpt(text), error.what());
  }
}

}  // namespace

View parse_view(std::string_view text) { return parse_quoting_view(text, nullptr); }

View parse_view_with_defaults(std::string_view text, const ViewDefaults& defaults) {
  return parse_quoting_view(text, &defaults);
}

std::string to_string(const View& view) {
  std::vector<std::string> items;
  const auto add = [&](bool wanted, std::string_view key, const auto& value) {
    if (wanted) {
      items.push_back(fmt::format("{}{}", key, value));
    }
  };
  const bool is_ell = view.kind == ViewKind::Ell;
  add(view.is_packed() || view.is_sparse(), "",
      usual_spelling(view_kind_spellings.at(static_cast<std::size_t>(view.kind))));
  add(view.length.has_value(), "", view.length.value_or(0));
  add(view.increment != 1, "inc=", view.increment);
  add(view.is_packed(), "n=", view.rows);
  add(!view.is_vector() && !view.is_packed(), "", fmt::format("{}x{}", view.rows, view.columns));
  add(view.kind == ViewKind::ColumnMajor, "ld=", view.pitch);
  add(is_ell, "width=", view.width);
  add(view.kind == ViewKind::Csr, "rowptr=", view.row_pointers);
  add(view.is_sparse(), "colind=", view.column_indices);
  add(is_ell || (view.kind == ViewKind::RowMajor && view.pitch != view.columns),
      "pitch=", view.pitch);
  add(view.base != 0, "base=", view.base);
  add(view.index_type.has_value(), "index=", to_string(view.index_type.value_or(view.type)));
  add(view.offset != 0, "offset=", view.offset);
  return items.empty() ? std::string(to_string(view.type))
                       : fmt::format("{}[{}]", to_string(view.type), join(items, ","));
}

View plain_view(ElementType type) { return {.type = type}; }

bool is_plain(const View& view) { return view == plain_view(view.type); }

std::vector<std::string> index_buffers(const View& view) {
  if (view.kind == ViewKind::Csr) {
    return {view.row_pointers, view.column_indices};
  }
  if (view.kind == ViewKind::Ell) {
    return {view.column_indices};
  }
  return {};
}

}  // namespace ptxstep
