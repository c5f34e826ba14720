#include "capture/frameworks/common/loaded_library.hpp"

#include <execinfo.h>
#include <link.h>

#include "base/text.hpp"

namespace ptxstep {
namespace {

template <typename T>
std::vector<T> read_table(const File& file, std::uint64_t offset, std::uint64_t bytes) {
  std::vector<T> table(std::min(bytes, file.size()) / sizeof(T));
  file.read_at(offset, std::as_writable_bytes(std::span(table)));
  return table;
}

}  // namespace

std::optional<LoadedLibrary> LoadedLibrary::find(std::string_view part) {
  struct Search {
    std::string_view part;
    const char* path = nullptr;
    std::uintptr_t base = 0;
    std::size_t size = 0;
  } search{part};
  ::dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
        Search& wanted = *static_cast<Search*>(data);
        if (!contains(object->dlpi_name, wanted.part)) {
          return 0;
        }
        wanted.path = object->dlpi_name;
        wanted.base = object->dlpi_addr;
        for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
          wanted.size = std::max(wanted.size, segment.p_vaddr + segment.p_memsz);
        }
        return 1;
      },
      &search);
  if (search.path == nullptr) {
    return std::nullopt;
  }
  return LoadedLibrary{search.path, {std::bit_cast<char*>(search.base), search.size}};
}

bool LoadedLibrary::is_on_stack() const {
  std::array<void*, 64> calls{};
  const int count = ::backtrace(calls.data(), calls.size());
  return std::any_of(calls.begin(), calls.begin() + count, [&](const void* call) {
    return call >= memory.data() && call < memory.data() + memory.size();
  });
}

std::vector<std::span<char>> LoadedLibrary::symbols(std::span<const std::string_view> names) const {
  const File file = File::open_for_reading(path);
  const auto header = read_table<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr)).at(0);
  const auto sections =
      read_table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  std::vector<std::span<char>> found(names.size());
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end()) {
    return found;
  }
  const Elf64_Shdr& strings = sections.at(table->sh_link);
  std::vector<char> text = read_table<char>(file, strings.sh_offset, strings.sh_size);
  text.at(text.size() - 1) = '\0';
  for (const Elf64_Sym& symbol : read_table<Elf64_Sym>(file, table->sh_offset, table->sh_size)) {
    const auto name = std::ranges::find(names, std::string_view(&text.at(symbol.st_name)));
    if (name != names.end() && symbol.st_shndx != SHN_UNDEF) {
      found[name - names.begin()] = {memory.data() + symbol.st_value, symbol.st_size};
    }
  }
  return found;
}

}  // namespace ptxstep
