#include "ptx/container/line_table.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ptxstep::ptx {
namespace {

/// Reads DWARF's encodings from part of a section.
class DwarfCursor {
 public:
  explicit DwarfCursor(ByteSpan bytes) : rest_(bytes) {}

  bool is_at_end() const { return rest_.empty(); }
  const std::byte* position() const { return rest_.data(); }

  ByteSpan take(std::uint64_t size) {
    if (size > rest_.size()) {
      throw InputError("a line table is truncated");
    }
    return std::exchange(rest_, rest_.subspan(size)).first(size);
  }

  template <typename T>
  T fixed() {
    return load<T>(take(sizeof(T)));
  }

  /// LEB128. A signed number comes back in two's complement.
  std::uint64_t number(bool is_signed = false) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
      const auto byte = fixed<std::uint8_t>();
      value |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) {
        return is_signed && (byte & 0x40U) != 0 ? value | ~std::uint64_t{0} << (shift + 7) : value;
      }
    }
    throw InputError("a line table has a number that is too long");
  }

  std::string_view string() {
    const std::string_view text = text_of(take(text_of(rest_).find('\0')));
    take(1);
    return text;
  }

 private:
  ByteSpan rest_;
};

/// Runs the line number program of one unit, of DWARF version 2 or 3.
class LineProgram {
 public:
  using Relocations = std::map<const std::byte*, ElfRelocation>;

  LineProgram(ByteSpan unit, const Relocations& relocations, LineTable& table)
      : code_(unit), relocations_(relocations), table_(table), first_file_(table.files.size()) {}

  void run() {
    if (const auto version = code_.fixed<std::uint16_t>(); version != 2 && version != 3) {
      throw InputError("a line table is of DWARF version {}", version);
    }
    read_header(DwarfCursor(code_.take(code_.fixed<std::uint32_t>())));
    while (!code_.is_at_end()) {
      step(code_.fixed<std::uint8_t>());
    }
  }

 private:
  enum Opcode : std::uint8_t {
    Extended = 0,
    Copy = 1,
    AdvancePc = 2,
    AdvanceLine = 3,
    SetFile = 4,
    ConstAddPc = 8,
    FixedAdvancePc = 9,
  };
  enum ExtendedOpcode : std::uint8_t { EndSequence = 1, SetAddress = 2 };

  void read_header(DwarfCursor header) {
    instruction_size_ = header.fixed<std::uint8_t>();
    header.take(1);
    line_base_ = header.fixed<std::int8_t>();  // NOLINT(bugprone-signed-char-misuse): a number.
    line_range_ = std::max<unsigned>(header.fixed<std::uint8_t>(), 1);
    opcode_base_ = std::max<unsigned>(header.fixed<std::uint8_t>(), 1);
    operand_counts_ = header.take(opcode_base_ - 1);
    std::vector<std::string_view> folders{""};
    for (std::string_view folder; !(folder = header.string()).empty();) {
      folders.push_back(folder);
    }
    for (std::string_view name; !(name = header.string()).empty();) {
      const std::uint64_t folder = header.number();
      header.number();
      header.number();
      const bool is_whole = folder == 0 || folder >= folders.size() || name.starts_with('/');
      table_.files.push_back(is_whole ? std::string(name)
                                      : fmt::format("{}/{}", folders[folder], name));
    }
  }

  void step(unsigned opcode) {
    if (opcode >= opcode_base_) {
      address_.second += instruction_size_ * ((opcode - opcode_base_) / line_range_);
      line_ += static_cast<std::uint32_t>(line_base_) + (opcode - opcode_base_) % line_range_;
      add_row();
    } else if (opcode == Extended) {
      step_extended(DwarfCursor(code_.take(code_.number())));
    } else if (opcode == Copy) {
      add_row();
    } else if (opcode == AdvancePc) {
      address_.second += instruction_size_ * code_.number();
    } else if (opcode == AdvanceLine) {
      line_ += static_cast<std::uint32_t>(code_.number(true));
    } else if (opcode == SetFile) {
      file_ = code_.number();
    } else if (opcode == ConstAddPc) {
      address_.second += instruction_size_ * ((255 - opcode_base_) / line_range_);
    } else if (opcode == FixedAdvancePc) {
      address_.second += code_.fixed<std::uint16_t>();
    } else {
      for (int left = std::to_integer<int>(operand_counts_[opcode - 1]); left > 0; --left) {
        code_.number();
      }
    }
  }

  void step_extended(DwarfCursor operands) {
    const auto opcode = operands.fixed<std::uint8_t>();
    if (opcode == EndSequence) {
      file_ = 1;
      line_ = 1;
    } else if (opcode == SetAddress) {
      const auto found = relocations_.find(operands.position());
      const ElfRelocation relocation =
          found == relocations_.end() ? ElfRelocation() : found->second;
      address_ = {relocation.symbol,
                  operands.fixed<std::uint64_t>() + static_cast<std::uint64_t>(relocation.addend)};
    }
  }

  /// Inlined code has several rows at one address, and the innermost comes last.
  void add_row() { table_.rows[address_] = {first_file_ + file_ - 1, line_}; }

  DwarfCursor code_;
  const Relocations& relocations_;
  LineTable& table_;
  std::size_t first_file_;

  std::uint64_t instruction_size_ = 1;
  int line_base_ = 0;
  unsigned line_range_ = 1;
  unsigned opcode_base_ = 1;
  ByteSpan operand_counts_;

  LineTable::CodeAddress address_;
  std::uint64_t file_ = 1;
  std::uint32_t line_ = 1;
};

/// For each line of the PTX that left machine code, its place in the source.
std::map<std::uint32_t, LineTable::Place> source_places(const LineTable& source,
                                                        const LineTable& ptx) {
  std::map<std::uint32_t, LineTable::Place> places;
  for (const auto& [address, in_ptx] : ptx.rows) {
    const LineTable::Place* place = source.find(address);
    if (place != nullptr && place->file < source.files.size()) {
      places.try_emplace(in_ptx.line, *place);
    }
  }
  return places;
}

}  // namespace

const LineTable::Place* LineTable::find(const CodeAddress& address) const {
  const auto after = rows.upper_bound(address);
  const bool is_covered = after != rows.begin() && std::prev(after)->first.first == address.first;
  return is_covered ? &std::prev(after)->second : nullptr;
}

LineTable read_line_table(const ElfFile& cubin, std::string_view section) {
  const std::vector<ElfSection>& sections = cubin.sections();
  const auto found = std::ranges::find(sections, section, &ElfSection::name);
  LineTable table;
  if (found == sections.end()) {
    return table;
  }
  LineProgram::Relocations relocations;
  for (const ElfSection& other : sections) {
    for (const ElfRelocation& each : std::cmp_equal(other.info, found - sections.begin())
                                         ? ElfFile::relocations(other)
                                         : std::vector<ElfRelocation>()) {
      if (each.offset < found->bytes.size()) {
        relocations[&found->bytes[each.offset]] = each;
      }
    }
  }
  for (DwarfCursor units(found->bytes); !units.is_at_end();) {
    LineProgram(units.take(units.fixed<std::uint32_t>()), relocations, table).run();
  }
  return table;
}

std::string with_source_lines(std::string_view embedded_ptx, const ElfFile& cubin) {
  const LineTable source = read_line_table(cubin, ".debug_line");
  const auto places = source_places(source, read_line_table(cubin, ".nv_debug_line_sass"));
  if (places.empty()) {
    return std::string(embedded_ptx);
  }
  const std::vector<std::string_view> lines = split(embedded_ptx, '\n');
  std::string text;
  std::ptrdiff_t depth = 0;
  bool is_between_statements = false;
  for (auto line = lines.begin(); line != lines.end(); ++line) {
    const bool starts_run = line->empty() && std::next(line) != lines.end() && !line[1].empty();
    if (starts_run && depth > 0 && is_between_statements) {
      const auto end_of_run = std::find(std::next(line), lines.end(), "");
      const auto known = places.upper_bound(static_cast<std::uint32_t>(line - lines.begin() + 1));
      const bool is_known = known != places.end() && known->first <= end_of_run - lines.begin();
      const LineTable::Place place = is_known ? known->second : LineTable::Place();
      text += fmt::format(".loc {} {} 0", place.file + 1, place.line);
    } else if (const std::string_view code = trim(*line); !code.empty()) {
      depth += std::ranges::count(code, '{') - std::ranges::count(code, '}');
      is_between_statements = contains(";:{}", code.substr(code.size() - 1));
    }
    text += fmt::format("{}\n", *line);
  }
  for (std::size_t i = 0; i < source.files.size(); ++i) {
    const bool is_plain = source.files[i].find_first_of("\"\\\n") == std::string::npos;
    text += fmt::format(".file {} \"{}\"\n", i + 1, is_plain ? source.files[i] : "");
  }
  return text;
}

}  // namespace ptxstep::ptx
