#include "ptx/container/elf.hpp"

#include <algorithm>

#include <elf.h>

namespace ptxstep::ptx {
namespace {

constexpr std::uint16_t cuda_machine = 190;

ByteSpan elf_range(ByteSpan bytes, std::uint64_t offset, std::uint64_t size,
                   std::string_view what) {
  if (!fits_within(offset, size, bytes.size())) {
    throw InputError("damaged cubin: {} ({} bytes at offset {}) lies outside its {} bytes", what,
                     size, offset, bytes.size());
  }
  return bytes.subspan(offset, size);
}

Elf64_Ehdr elf_header(ByteSpan bytes) {
  if (!is_cuda_elf(bytes)) {
    throw InputError("not a cubin: it does not start as a 64-bit CUDA ELF file does");
  }
  return load<Elf64_Ehdr>(elf_range(bytes, 0, sizeof(Elf64_Ehdr), "the header"));
}

/// Limits the total length of the names read. Names may overlap, so a small table could otherwise
/// expand to any amount of text.
class StringTable {
 public:
  explicit StringTable(ByteSpan bytes) : text_(text_of(bytes)), budget_(mib + 16 * bytes.size()) {}

  std::string_view at(std::uint64_t offset) {
    const std::size_t end = text_.find('\0', offset);
    if (end == std::string_view::npos) {
      throw InputError("damaged cubin: the name at {} lies outside its table", offset);
    }
    if (end - offset > budget_) {
      throw InputError("damaged cubin: its names are far longer than their table");
    }
    budget_ -= end - offset;
    return text_.substr(offset, end - offset);
  }

 private:
  std::string_view text_;
  std::uint64_t budget_;
};

/// Whether the section has bytes in the file. Relocatable cubins use vendor-specific section types
/// for uninitialised global, local and shared memory.
bool takes_room(const Elf64_Shdr& section) {
  const std::uint32_t type = section.sh_type;
  return type != SHT_NULL && type != SHT_NOBITS && type != SHT_LOPROC + 0x7 &&
         type != SHT_LOPROC + 0x9 && type != SHT_LOPROC + 0xA && type != SHT_LOPROC + 0x15;
}

}  // namespace

bool is_cuda_elf(ByteSpan bytes) {
  constexpr std::size_t machine = offsetof(Elf64_Ehdr, e_machine);
  return text_of(bytes).starts_with(ELFMAG "\2\1") && bytes.size() >= machine + 2 &&
         load<std::uint16_t>(bytes, machine) == cuda_machine;
}

int elf_architecture(ByteSpan bytes) {
  const Elf64_Ehdr header = elf_header(bytes);
  // The field moved up a byte in version 8 of the ABI.
  const int shift = header.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0;
  return static_cast<int>((header.e_flags >> shift) & 0xFF);
}

std::uint64_t elf_extent(const std::byte* start) {
  const auto header = load<Elf64_Ehdr>({start, sizeof(Elf64_Ehdr)});
  const auto section = [&](std::uint64_t index) {
    return load<Elf64_Shdr>(
        {start + header.e_shoff + index * sizeof(Elf64_Shdr), sizeof(Elf64_Shdr)});
  };
  const std::uint64_t count =
      header.e_shnum == 0 && header.e_shoff != 0 ? section(0).sh_size : header.e_shnum;
  std::uint64_t end = std::max(header.e_shoff + count * sizeof(Elf64_Shdr),
                               header.e_phoff + std::uint64_t{header.e_phnum} * header.e_phentsize);
  for (std::uint64_t i = 0; i < count; ++i) {
    const Elf64_Shdr entry = section(i);
    end = takes_room(entry) ? std::max(end, entry.sh_offset + entry.sh_size) : end;
  }
  return end;
}

ElfFile::ElfFile(ByteSpan bytes) {
  const Elf64_Ehdr header = elf_header(bytes);
  // Numbers too large for the header are kept in the first section's entry.
  const auto first =
      load<Elf64_Shdr>(elf_range(bytes, header.e_shoff, sizeof(Elf64_Shdr), "the section table"));
  const std::uint64_t count = header.e_shnum != 0 ? header.e_shnum : first.sh_size & UINT32_MAX;
  const std::uint64_t names = header.e_shstrndx != SHN_XINDEX ? header.e_shstrndx : first.sh_link;
  const ByteSpan table =
      elf_range(bytes, header.e_shoff, count * sizeof(Elf64_Shdr), "the section table");
  if (header.e_shentsize != sizeof(Elf64_Shdr) || names >= count) {
    throw InputError("damaged cubin: its header does not describe a section table");
  }
  const auto entry_at = [&](std::uint64_t i) {
    return load<Elf64_Shdr>(table, i * sizeof(Elf64_Shdr));
  };
  StringTable strings(
      elf_range(bytes, entry_at(names).sh_offset, entry_at(names).sh_size, "the section names"));
  std::uint64_t total = 0;
  for (std::uint64_t i = 0; i < count; ++i) {
    const Elf64_Shdr entry = entry_at(i);
    ElfSection section{
        strings.at(entry.sh_name), entry.sh_type, entry.sh_link, entry.sh_info, entry.sh_size, {}};
    if (takes_room(entry)) {
      section.bytes = elf_range(bytes, entry.sh_offset, entry.sh_size, "a section");
    }
    // A section may appear under two names, so some overlap is allowed.
    total += section.bytes.size();
    if (total > 4 * bytes.size()) {
      throw InputError("damaged cubin: its sections overlap");
    }
    sections_.push_back(section);
  }
}

std::vector<ElfSymbol> ElfFile::symbols() const {
  const auto table = std::ranges::find(sections_, std::uint32_t{SHT_SYMTAB}, &ElfSection::type);
  if (table == sections_.end() || table->link >= sections_.size()) {
    throw InputError("damaged cubin: it has no symbol table");
  }
  const auto wide_indices =
      std::ranges::find(sections_, std::uint32_t{SHT_SYMTAB_SHNDX}, &ElfSection::type);
  StringTable strings(sections_[table->link].bytes);
  std::vector<ElfSymbol> symbols;
  for (std::size_t i = 0; i < table->bytes.size() / sizeof(Elf64_Sym); ++i) {
    const auto entry = load<Elf64_Sym>(table->bytes, i * sizeof(Elf64_Sym));
    std::uint32_t section = entry.st_shndx;
    if (section == SHN_XINDEX && wide_indices != sections_.end()) {
      section = load<std::uint32_t>(elf_range(wide_indices->bytes, i * 4, 4, "a section index"));
    }
    symbols.push_back({strings.at(entry.st_name),
                       static_cast<std::uint8_t>(ELF64_ST_TYPE(entry.st_info)), entry.st_other,
                       section, entry.st_value, entry.st_size});
  }
  return symbols;
}

std::vector<ElfRelocation> ElfFile::relocations(const ElfSection& section) {
  std::vector<ElfRelocation> entries;
  if (section.type != SHT_REL && section.type != SHT_RELA) {
    return entries;
  }
  const bool in_place = section.type == SHT_REL;
  const std::size_t stride = in_place ? sizeof(Elf64_Rel) : sizeof(Elf64_Rela);
  for (std::size_t at = 0; at + stride <= section.bytes.size(); at += stride) {
    const auto entry = load<Elf64_Rel>(section.bytes, at);
    entries.push_back({entry.r_offset, ELF64_R_SYM(entry.r_info),
                       in_place ? 0 : load<Elf64_Rela>(section.bytes, at).r_addend, in_place,
                       static_cast<std::uint32_t>(ELF64_R_TYPE(entry.r_info))});
  }
  return entries;
}

}  // namespace ptxstep::ptx
