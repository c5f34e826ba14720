#include "ptx/syntax/debug_info.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ptx/syntax/debug_sections.hpp"

namespace ptxstep::ptx {
namespace {

// DWARF 2's numbers, under its names.
enum class DwarfTag : std::uint16_t {
  ArrayType = 0x01,
  ClassType = 0x02,
  FormalParameter = 0x05,
  Member = 0x0d,
  PointerType = 0x0f,
  ReferenceType = 0x10,
  StructureType = 0x13,
  Typedef = 0x16,
  UnionType = 0x17,
  Inheritance = 0x1c,
  BaseType = 0x24,
  ConstType = 0x26,
  Subprogram = 0x2e,
  Variable = 0x34,
  VolatileType = 0x35,
  RestrictType = 0x37,
};

enum class DwarfAttribute : std::uint16_t {
  Location = 0x02,
  Name = 0x03,
  ByteSize = 0x0b,
  UpperBound = 0x2f,
  AbstractOrigin = 0x31,
  Count = 0x37,
  DataMemberLocation = 0x38,
  Encoding = 0x3e,
  Specification = 0x47,
  Type = 0x49,
  MipsLinkageName = 0x2007,
};

enum class DwarfForm : std::uint8_t {
  Addr = 0x01,
  Block2 = 0x03,
  Block4 = 0x04,
  Data2 = 0x05,
  Data4 = 0x06,
  Data8 = 0x07,
  String = 0x08,
  Block = 0x09,
  Block1 = 0x0A,
  Data1 = 0x0B,
  Flag = 0x0C,
  Sdata = 0x0D,
  Strp = 0x0E,
  Udata = 0x0F,
  RefAddr = 0x10,
  Ref1 = 0x11,
  Ref2 = 0x12,
  Ref4 = 0x13,
};

enum class DwarfOperation : std::uint8_t { Addr = 0x03, PlusUconst = 0x23, Regx = 0x90 };

struct Abbreviation {
  DwarfTag tag{};
  bool has_children = false;
  std::vector<std::pair<DwarfAttribute, DwarfForm>> attributes;
};

/// A debugging information entry, with the attributes that matter here.
struct DwarfEntry {
  DwarfTag tag{};
  DebugVariable place;  ///< Its name and its location.
  std::string linkage_name;
  std::map<DwarfAttribute, std::uint64_t> numbers;
  std::vector<std::uint64_t> children;
  std::uint64_t function = 0;  ///< The subprogram that it lies in.

  std::uint64_t number(DwarfAttribute attribute) const {
    const auto found = numbers.find(attribute);
    return found == numbers.end() ? 0 : found->second;
  }
};

/// Reads an expression that ends at `end`. Anything but a register or a fixed address adds nothing.
void read_location(SectionReader& reader, std::uint64_t end, DebugVariable& place) {
  while (reader.position < end) {
    const auto operation = static_cast<DwarfOperation>(reader.number(1));
    if (operation == DwarfOperation::Addr) {
      place.symbol = reader.name();
      reader.number(8);
    } else if (operation == DwarfOperation::PlusUconst) {
      place.offset += reader.leb128();
    } else if (operation == DwarfOperation::Regx) {
      // The register's number spells its name.
      std::string name;
      for (std::uint64_t code = reader.leb128(); code != 0; code >>= 8) {
        name.insert(name.begin(), static_cast<char>(code));
      }
      if (reader.position == end) {
        place.registers.push_back(name);
      }
    } else {
      place.symbol.clear();
      break;
    }
  }
  reader.position = end;
}

class DebugInfoReader {
 public:
  explicit DebugInfoReader(const Module& module)
      : info_(module, ".debug_info"),
        abbreviations_(module, ".debug_abbrev"),
        locations_(module, ".debug_loc") {}

  DebugInfo read() {
    while (!info_.is_at_end()) {
      read_unit();
    }
    for (const auto& [position, entry] : entries_) {
      if (entry.tag == DwarfTag::Variable || entry.tag == DwarfTag::FormalParameter) {
        const DwarfEntry& declared = declaration_of(entry);
        DebugVariable variable = entry.place;
        variable.name = declared.place.name;
        variable.type = type_at(declared.number(DwarfAttribute::Type), 0);
        result_.variables.emplace(symbol_of(entry.function), std::move(variable));
      }
    }
    return std::move(result_);
  }

 private:
  std::map<std::uint64_t, Abbreviation> read_abbreviations(std::uint64_t position) {
    std::map<std::uint64_t, Abbreviation> all;
    abbreviations_.position = position;
    while (const std::uint64_t code = abbreviations_.leb128()) {
      Abbreviation& each = all[code];
      each.tag = static_cast<DwarfTag>(abbreviations_.leb128());
      each.has_children = abbreviations_.number(1) != 0;
      while (const std::uint64_t attribute = abbreviations_.leb128()) {
        each.attributes.emplace_back(static_cast<DwarfAttribute>(attribute),
                                     static_cast<DwarfForm>(abbreviations_.leb128()));
      }
      abbreviations_.leb128();
    }
    return all;
  }

  void read_unit() {
    unit_ = info_.position;
    const std::uint64_t end = unit_ + 4 + info_.number(4);
    info_.number(2);
    const auto abbreviations = read_abbreviations(info_.number(4));
    info_.number(1);
    std::vector<std::uint64_t> parents;
    while (info_.position < end) {
      const std::uint64_t position = info_.position;
      const std::uint64_t code = info_.leb128();
      if (code == 0) {
        parents.resize(parents.empty() ? 0 : parents.size() - 1);
        continue;
      }
      const auto abbreviation = abbreviations.find(code);
      if (abbreviation == abbreviations.end()) {
        throw InputError("an entry of debug information has no abbreviation");
      }
      DwarfEntry& entry = entries_[position];
      entry.tag = abbreviation->second.tag;
      for (const auto& [attribute, form] : abbreviation->second.attributes) {
        read_attribute(entry, attribute, form);
      }
      if (!parents.empty()) {
        DwarfEntry& parent = entries_[parents.back()];
        parent.children.push_back(position);
        entry.function = parent.tag == DwarfTag::Subprogram ? parents.back() : parent.function;
      }
      if (abbreviation->second.has_children) {
        parents.push_back(position);
      }
    }
  }

  /// For a block, this is its length.
  std::uint64_t read_number(DwarfForm form) {
    using enum DwarfForm;
    if (is_among(form, {Block, Sdata, Udata})) {
      return info_.leb128();
    }
    if (is_among(form, {Block1, Data1, Flag, Ref1})) {
      return info_.number(1);
    }
    if (is_among(form, {Block2, Data2, Ref2})) {
      return info_.number(2);
    }
    if (is_among(form, {Block4, Data4, Strp, Ref4})) {
      return info_.number(4);
    }
    if (is_among(form, {Addr, Data8, RefAddr})) {
      return info_.number(8);
    }
    throw InputError("debug information has an unknown form");
  }

  void read_attribute(DwarfEntry& entry, DwarfAttribute attribute, DwarfForm form) {
    using enum DwarfForm;
    if (form == String) {
      const std::string text = info_.text();
      entry.place.name = attribute == DwarfAttribute::Name ? text : entry.place.name;
      entry.linkage_name = attribute == DwarfAttribute::MipsLinkageName ? text : entry.linkage_name;
      return;
    }
    const std::uint64_t number = read_number(form);
    if (is_among(form, {Block, Block1, Block2, Block4})) {
      DebugVariable ignored;
      const bool is_place =
          is_among(attribute, {DwarfAttribute::Location, DwarfAttribute::DataMemberLocation});
      read_location(info_, info_.position + std::min(number, mib),
                    is_place ? entry.place : ignored);
    } else if (attribute == DwarfAttribute::Location) {
      read_location_list(number, entry.place);
    } else {
      entry.numbers[attribute] = number + (is_among(form, {Ref1, Ref2, Ref4}) ? unit_ : 0);
    }
  }

  void read_location_list(std::uint64_t position, DebugVariable& place) {
    locations_.position = position;
    while (!locations_.name().empty()) {
      locations_.number(16);
      const std::uint64_t length = locations_.number(2);
      read_location(locations_, locations_.position + length, place);
    }
  }

  /// The entry that gives the name and the type of an inlined or separately declared one.
  const DwarfEntry& declaration_of(const DwarfEntry& entry) const {
    const auto found = entries_.find(std::max(entry.number(DwarfAttribute::AbstractOrigin),
                                              entry.number(DwarfAttribute::Specification)));
    return found == entries_.end() ? entry : found->second;
  }

  std::string symbol_of(std::uint64_t function) const {
    if (function == 0) {
      return {};
    }
    const DwarfEntry& entry = entries_.at(function);
    const DwarfEntry& named = entry.linkage_name.empty() ? declaration_of(entry) : entry;
    return named.linkage_name.empty() ? named.place.name : named.linkage_name;
  }

  /// An array of several dimensions becomes an array of arrays.
  DebugType array_type(const DwarfEntry& entry, DebugTypeId element) {
    DebugType array{DebugType::Kind::Array, 0, element};
    for (auto child = entry.children.rbegin(); child != entry.children.rend(); ++child) {
      if (child != entry.children.rbegin()) {
        result_.types.push_back(array);
        array.element = result_.types.size() - 1;
      }
      const DwarfEntry& range = entries_.at(*child);
      const std::uint64_t count = range.numbers.contains(DwarfAttribute::UpperBound)
                                      ? range.number(DwarfAttribute::UpperBound) + 1
                                      : range.number(DwarfAttribute::Count);
      array.size = count * result_.types[array.element].size;
    }
    return array;
  }

  DebugType struct_type(const DwarfEntry& entry, int depth) {
    DebugType type{
        entry.tag == DwarfTag::UnionType ? DebugType::Kind::Union : DebugType::Kind::Struct,
        entry.number(DwarfAttribute::ByteSize)};
    for (const std::uint64_t child : entry.children) {
      if (const DwarfEntry& member = entries_.at(child);
          member.tag == DwarfTag::Member || member.tag == DwarfTag::Inheritance) {
        type.members.push_back(
            {member.tag == DwarfTag::Member ? member.place.name : "",
             member.place.offset + member.number(DwarfAttribute::DataMemberLocation),
             type_at(member.number(DwarfAttribute::Type), depth + 1)});
      }
    }
    return type;
  }

  static DebugType base_type(const DwarfEntry& entry) {
    constexpr std::uint64_t first_signed = 5;
    constexpr std::uint64_t first_unsigned = 7;
    const std::uint64_t encoding = entry.number(DwarfAttribute::Encoding);
    DebugType type{.size = entry.number(DwarfAttribute::ByteSize)};
    if (encoding >= first_signed && encoding <= first_unsigned + 1) {
      type.kind = encoding < first_unsigned ? DebugType::Kind::Signed : DebugType::Kind::Unsigned;
    }
    return type;
  }

  DebugTypeId type_at(std::uint64_t position, int depth) {
    using enum DwarfTag;
    constexpr int max_depth = 200;
    const auto found = entries_.find(position);
    if (found == entries_.end() || depth > max_depth) {
      return 0;
    }
    const DwarfEntry& entry = found->second;
    const auto inner = [&] { return type_at(entry.number(DwarfAttribute::Type), depth + 1); };
    if (is_among(entry.tag, {Typedef, ConstType, VolatileType, RestrictType})) {
      return inner();
    }
    // The number is given out first, because a struct may hold a pointer to its own type.
    const auto [known, is_new] = ids_.try_emplace(position, result_.types.size());
    if (is_new) {
      DebugType type{.size = entry.number(DwarfAttribute::ByteSize)};
      result_.types.push_back(type);
      if (entry.tag == BaseType) {
        type = base_type(entry);
      } else if (is_among(entry.tag, {PointerType, ReferenceType})) {
        type = {DebugType::Kind::Pointer, 8, inner()};
      } else if (entry.tag == ArrayType) {
        type = array_type(entry, inner());
      } else if (is_among(entry.tag, {StructureType, ClassType, UnionType})) {
        type = struct_type(entry, depth);
      }
      result_.types[known->second] = std::move(type);
    }
    return known->second;
  }

  SectionReader info_;
  SectionReader abbreviations_;
  SectionReader locations_;
  std::uint64_t unit_ = 0;
  std::map<std::uint64_t, DwarfEntry> entries_;
  std::map<std::uint64_t, DebugTypeId> ids_;
  DebugInfo result_;
};

}  // namespace

DebugInfo read_debug_info(const Module& module) {
  try {
    return DebugInfoReader(module).read();
  } catch (const InputError&) {
    return {};
  }
}

}  // namespace ptxstep::ptx
