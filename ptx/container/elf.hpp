#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"

namespace ptxstep::ptx {

struct ElfSection {
  std::string_view name;
  std::uint32_t type = 0;
  std::uint32_t link = 0;
  std::uint32_t info = 0;
  std::uint64_t size = 0;
  ByteSpan bytes;  ///< Empty for a section that takes no room in the file.
};

struct ElfSymbol {
  std::string_view name;
  std::uint8_t type = 0;
  std::uint8_t other = 0;
  std::uint32_t section = 0;  ///< Zero if undefined.
  std::uint64_t value = 0;
  std::uint64_t size = 0;
};

struct ElfRelocation {
  std::uint64_t offset = 0;
  std::uint64_t symbol = 0;  ///< An index into the symbol table, not range-checked.
  std::int64_t addend = 0;
  bool addend_is_in_place = false;
  std::uint32_t type = 0;
};

/// A view of a 64-bit CUDA ELF file. Any offset or size that is out of range throws InputError.
class ElfFile {
 public:
  explicit ElfFile(ByteSpan bytes);

  const std::vector<ElfSection>& sections() const { return sections_; }
  std::vector<ElfSymbol> symbols() const;
  /// Returns the entries of a relocation section, or none for any other kind of section.
  static std::vector<ElfRelocation> relocations(const ElfSection& section);

 private:
  std::vector<ElfSection> sections_;
};

bool is_cuda_elf(ByteSpan bytes);
/// Returns the SM version, such as 90.
int elf_architecture(ByteSpan bytes);
/// Returns the length of an ELF file in this process's memory, computed from its header tables.
std::uint64_t elf_extent(const std::byte* start);

}  // namespace ptxstep::ptx
