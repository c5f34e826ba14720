#include "ptx/container/cubin.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <elf.h>

#include "base/text.hpp"
#include "ptx/container/elf.hpp"
#include "ptx/container/line_table.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::ptx {
namespace {

constexpr std::uint8_t kernel_symbol_flag = 0x10;
constexpr std::uint8_t relocatable_object_type = 13;

/// The records of a kernel's .nv.info section that say how to launch it.
enum class KernelAttribute : std::uint8_t {
  MaxThreads = 0x05,
  RequiredBlock = 0x10,
  Parameter = 0x17,
  RegisterCount = 0x2F,  ///< In the module's own section, after the index of a symbol.
  RequiredCluster = 0x3D,
  LargeParameter = 0x45,
  BlocksAreClusters = 0x5B,
};

void add_parameter(KernelInfo& kernel, ByteSpan record, bool is_large, std::size_t maximum) {
  const auto ordinal = load<std::uint16_t>(record, 4);
  const auto flags = load<std::uint32_t>(record, 8);
  if (ordinal >= maximum) {
    throw InputError("damaged cubin: '{}' has a gap in its parameters", printable(kernel.name));
  }
  kernel.parameters.resize(std::max<std::size_t>(kernel.parameters.size(), ordinal + 1U));
  kernel.parameters[ordinal].offset = load<std::uint16_t>(record, 6);
  kernel.parameters[ordinal].size = is_large ? flags & 0xFFFF : flags >> 18;
}

/// Calls `visit(attribute, record)` for each record of an .nv.info section.
template <typename Visit>
void for_each_attribute(ByteSpan section, std::string_view owner, const Visit& visit) {
  constexpr std::byte sized_format{4};
  for (std::size_t at = 0; at + 4 <= section.size();) {
    const std::size_t size = section[at] == sized_format ? load<std::uint16_t>(section, at + 2) : 0;
    if (!fits_within(at + 4, size, section.size())) {
      throw InputError("damaged cubin: an attribute of '{}' is cut short", printable(owner));
    }
    visit(static_cast<KernelAttribute>(section[at + 1]), section.subspan(at + 4, size));
    at += 4 + size;
  }
}

void read_attributes(KernelInfo& kernel, ByteSpan section) {
  constexpr std::size_t record_size = 12;
  for_each_attribute(section, kernel.name, [&](KernelAttribute attribute, ByteSpan record) {
    kernel.blocks_are_clusters |= attribute == KernelAttribute::BlocksAreClusters;
    if (record.size() != record_size) {
      return;
    }
    if (attribute == KernelAttribute::Parameter || attribute == KernelAttribute::LargeParameter) {
      add_parameter(kernel, record, attribute == KernelAttribute::LargeParameter,
                    section.size() / record_size);
    } else if (attribute == KernelAttribute::MaxThreads) {
      kernel.max_threads = load<Dim3>(record).volume();
    } else if (attribute == KernelAttribute::RequiredBlock) {
      kernel.required_block = load<Dim3>(record);
    } else if (attribute == KernelAttribute::RequiredCluster) {
      kernel.required_cluster = load<Dim3>(record);
    }
  });
}

/// An unaligned address has a relocation for each byte, of types 0x4C to 0x53, or 0x54 to 0x5B if
/// it is generic. Only the lowest byte's relocation is kept, for the whole word.
bool is_upper_byte(const ElfRelocation& relocation) {
  return relocation.type > 0x4C && relocation.type <= 0x5B && relocation.type != 0x54;
}

class CubinDescriber {
 public:
  explicit CubinDescriber(ByteSpan cubin)
      : file_(cubin), symbols_(file_.symbols()), copy_budget_(4 * cubin.size()) {
    for (const ElfSection& section : file_.sections()) {
      constexpr std::string_view prefix = ".nv.info.";
      if (section.name.starts_with(prefix)) {
        attributes_[section.name.substr(prefix.size())] = section.bytes;
      } else if (section.name == ".nv.info") {
        read_register_counts(section.bytes);
      }
    }
  }

  ModuleInfo describe() {
    for (const ElfSymbol& symbol : symbols_) {
      if (symbol.type == STT_FUNC) {
        add_function(symbol);
      } else if (symbol.type == STT_OBJECT || symbol.type == relocatable_object_type) {
        add_variable(symbol);
      }
    }
    for (const ElfSection& section : file_.sections()) {
      if (holds_variables(section.info)) {
        for (const ElfRelocation& relocation : ElfFile::relocations(section)) {
          add_relocation(section.info, relocation);
        }
      }
    }
    return std::move(info_);
  }

 private:
  /// Bank 3 holds the program's constants. The other banks are the compiler's.
  static constexpr std::string_view constant_section = ".nv.constant3";

  bool holds_variables(std::uint32_t section) const {
    const std::string_view name =
        section < file_.sections().size() ? file_.sections()[section].name : "";
    return name == ".nv.global" || name == ".nv.global.init" || name == constant_section;
  }

  void read_register_counts(ByteSpan section) {
    for_each_attribute(section, ".nv.info", [&](KernelAttribute attribute, ByteSpan record) {
      if (attribute == KernelAttribute::RegisterCount && record.size() == 8 &&
          load<std::uint32_t>(record) < symbols_.size()) {
        registers_[symbols_[load<std::uint32_t>(record)].name] = load<std::uint32_t>(record, 4);
      }
    });
  }

  void add_function(const ElfSymbol& symbol) {
    if (symbol.section == SHN_UNDEF) {
      info_.external_functions.emplace_back(symbol.name);
    } else if ((symbol.other & kernel_symbol_flag) != 0) {
      KernelInfo& kernel = info_.kernels.emplace_back();
      kernel.name = symbol.name;
      kernel.registers = registers_[symbol.name];
      read_attributes(kernel, std::exchange(attributes_[symbol.name], {}));
    }
  }

  void add_variable(const ElfSymbol& symbol) {
    if (!holds_variables(symbol.section) || symbol.size == 0) {
      return;
    }
    const ElfSection& section = file_.sections()[symbol.section];
    const std::uint64_t copied = section.bytes.empty() ? 0 : symbol.size;
    if (!fits_within(symbol.value, symbol.size, section.size) || copied > copy_budget_) {
      throw InputError("damaged cubin: '{}' does not fit its section", printable(symbol.name));
    }
    copy_budget_ -= copied;
    variable_at_[{symbol.section, symbol.value}] = info_.variables.size();
    info_.variables.push_back(
        {std::string(symbol.name),
         section.name == constant_section,
         symbol.size,
         copied == 0 ? Bytes() : to_bytes(section.bytes.subspan(symbol.value, copied)),
         {}});
  }

  void add_relocation(std::uint32_t section, const ElfRelocation& relocation) {
    const auto after = variable_at_.upper_bound({section, relocation.offset});
    if (after == variable_at_.begin() || std::prev(after)->first.first != section) {
      return;
    }
    const auto owner = std::prev(after);
    VariableInfo& variable = info_.variables[owner->second];
    const std::uint64_t offset = relocation.offset - owner->first.second;
    if (relocation.symbol >= symbols_.size()) {
      throw InputError("damaged cubin: a relocation names symbol {} of {}", relocation.symbol,
                       symbols_.size());
    }
    if (!fits_within(offset, 8, variable.initial.size()) || is_upper_byte(relocation)) {
      return;
    }
    const ElfSymbol& target = symbols_[relocation.symbol];
    const std::int64_t addend = relocation.addend_is_in_place
                                    ? load<std::int64_t>(variable.initial, offset)
                                    : relocation.addend;
    variable.relocations.push_back(
        {offset, std::string(target.name), addend, target.type == STT_FUNC});
  }

  ElfFile file_;
  std::vector<ElfSymbol> symbols_;
  std::uint64_t copy_budget_;  // Limits the bytes copied, since variables may overlap.
  std::map<std::string_view, ByteSpan> attributes_;
  std::map<std::string_view, std::uint32_t> registers_;
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::size_t> variable_at_;
  ModuleInfo info_;
};

}  // namespace

ModuleInfo describe_cubin(ByteSpan cubin) { return CubinDescriber(cubin).describe(); }

int cubin_architecture(ByteSpan cubin) { return elf_architecture(cubin); }

namespace {

/// PTX with no line information is still worth having.
std::string with_lines_if_sound(const std::string& text, const ElfFile& cubin) {
  try {
    std::string with_lines = with_source_lines(text, cubin);
    parse_module(with_lines, "embedded PTX");
    return with_lines;
  } catch (const InputError&) {
    return text;
  }
}

}  // namespace

std::vector<std::string> embedded_ptx(ByteSpan cubin) {
  const ElfFile file(cubin);
  std::vector<std::string> units;
  for (const ElfSection& section : file.sections()) {
    const bool is_for_whole_cubin = section.name == ".nv_debug_ptx_txt";
    if (!is_for_whole_cubin && !section.name.starts_with(".nv_debug_ptx_txt.")) {
      continue;
    }
    std::string text(text_of(section.bytes));
    std::ranges::replace(text, '\0', '\n');
    try {
      const Module module = parse_module(text, "embedded PTX");
      const auto is_in_text = [&](const KernelInfo& kernel) {
        const Function* function = module.find_function(kernel.name);
        return function != nullptr && function->is_defined();
      };
      if (!is_for_whole_cubin || std::ranges::all_of(describe_cubin(cubin).kernels, is_in_text)) {
        units.push_back(is_for_whole_cubin ? with_lines_if_sound(text, file) : text);
      }
    } catch (const InputError&) {
      // The machine code is still usable without the PTX.
      continue;
    }
  }
  return units;
}

}  // namespace ptxstep::ptx
