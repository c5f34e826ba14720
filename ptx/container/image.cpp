#include "ptx/container/image.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <optional>
#include <tuple>

#include "base/text.hpp"
#include "ptx/container/cubin.hpp"
#include "ptx/container/elf.hpp"
#include "ptx/container/fatbin.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep::ptx {
namespace {

/// What the CUDA runtime passes in place of a fatbin.
struct FatbinWrapper {
  std::uint32_t magic;
  std::uint32_t version;
  const void* fatbin;
  const void* const* unlinked;  ///< In a linked wrapper only. A null pointer ends the list.
};

constexpr std::string_view wrapper_magic = "\xB1\x43\x62\x46";
constexpr std::uint32_t linked_wrapper_version = 2;

std::optional<FatbinWrapper> wrapper_at(const void* pointer) {
  // The magic number has no NUL byte, so strncmp never reads past the end of a short image.
  if (pointer == nullptr || std::strncmp(static_cast<const char*>(pointer), wrapper_magic.data(),
                                         wrapper_magic.size()) != 0) {
    return std::nullopt;
  }
  return load<FatbinWrapper>({static_cast<const std::byte*>(pointer), sizeof(FatbinWrapper)});
}

ByteSpan fatbin_at(const void* pointer) {
  const auto* start = static_cast<const std::byte*>(pointer);
  return start != nullptr && is_fatbin({start, 4}) ? ByteSpan(start, fatbin_extent(start))
                                                   : ByteSpan();
}

/// The entries of one kind that share the best target for `architecture`.
std::vector<FatbinEntry> best_entries(ByteSpan fatbin, ImageKind kind, int architecture) {
  const auto rank = [&](const FatbinEntry& entry) {
    const bool not_above = entry.architecture <= architecture;
    return std::tuple(kind == ImageKind::Cubin && can_load(entry, architecture), not_above,
                      not_above ? entry.architecture : -entry.architecture,
                      entry.is_specific == (entry.architecture == architecture));
  };
  std::vector<FatbinEntry> entries = fatbin_entries(fatbin);
  std::erase_if(entries, [&](const FatbinEntry& entry) { return entry.kind != kind; });
  if (entries.empty()) {
    return entries;
  }
  const auto best = rank(std::ranges::max(entries, {}, rank));
  std::erase_if(entries, [&](const FatbinEntry& entry) { return rank(entry) != best; });
  constexpr std::uint64_t largest_total = 4 * gib;
  std::uint64_t total = 0;
  for (const FatbinEntry& entry : entries) {
    total += std::min(entry.group_size, gib);
  }
  if (total > largest_total) {
    throw InputError("the fatbin expands to more than {}", format_size(largest_total));
  }
  return entries;
}

template <typename T>
void move_to_end(std::vector<T>& to, std::vector<T>& from) {
  std::ranges::move(from, std::back_inserter(to));
}

ModuleInfo describe_ptx_text(ByteSpan text, int architecture) {
  return describe(parse_module(std::string(text_of(text)), "PTX"), architecture);
}

ModuleInfo describe_fatbin(ByteSpan fatbin, int architecture) {
  std::vector<FatbinEntry> entries = best_entries(fatbin, ImageKind::Cubin, architecture);
  if (entries.empty() || !can_load(entries.front(), architecture)) {
    if (auto texts = best_entries(fatbin, ImageKind::Ptx, architecture); !texts.empty()) {
      entries = std::move(texts);
    }
  }
  if (entries.empty() && fatbin_entries(fatbin).empty()) {
    throw InputError("the fatbin holds neither a cubin nor PTX");
  }
  ModuleInfo all;
  for (const FatbinEntry& entry : entries) {
    const Bytes bytes = extract(fatbin, entry);
    ModuleInfo one = entry.kind == ImageKind::Ptx ? describe_ptx_text(bytes, architecture)
                                                  : describe_cubin(bytes);
    move_to_end(all.kernels, one.kernels);
    move_to_end(all.variables, one.variables);
    move_to_end(all.external_functions, one.external_functions);
  }
  return all;
}

}  // namespace

ImageKind image_kind(ByteSpan image) {
  if (is_fatbin(image)) {
    return ImageKind::Fatbin;
  }
  if (is_cuda_elf(image)) {
    return ImageKind::Cubin;
  }
  return read_header(text_of(image)) ? ImageKind::Ptx : ImageKind::Unknown;
}

ByteSpan image_at(const void* pointer) {
  if (pointer == nullptr) {
    return {};
  }
  // No magic number has a NUL byte, so reading up to the first NUL is safe and includes the magic.
  const auto* start = static_cast<const std::byte*>(pointer);
  const std::string_view text = static_cast<const char*>(pointer);
  if (const auto wrapper = wrapper_at(pointer)) {
    return fatbin_at(wrapper->fatbin);
  }
  if (is_fatbin(bytes_of(text))) {
    return {start, fatbin_extent(start)};
  }
  if (text.starts_with("\177ELF")) {
    return is_cuda_elf({start, 64}) ? ByteSpan(start, elf_extent(start)) : ByteSpan();
  }
  return read_header(text) ? bytes_of(text) : ByteSpan();
}

std::vector<ByteSpan> unlinked_images_at(const void* pointer) {
  const auto wrapper = wrapper_at(pointer);
  if (!wrapper || wrapper->version != linked_wrapper_version || wrapper->unlinked == nullptr) {
    return {};
  }
  std::vector<ByteSpan> images;
  for (const void* const* each = wrapper->unlinked; *each != nullptr; ++each) {
    if (const ByteSpan fatbin = fatbin_at(*each); !fatbin.empty()) {
      images.push_back(fatbin);
    }
  }
  return images;
}

bool image_holds(ByteSpan image, ImageKind kind) {
  if (!is_fatbin(image)) {
    return image_kind(image) == kind;
  }
  return std::ranges::count(fatbin_entries(image), kind, &FatbinEntry::kind) != 0;
}

std::vector<Bytes> cubins_in(ByteSpan image, int architecture) {
  std::vector<Bytes> cubins;
  if (is_cuda_elf(image)) {
    cubins.push_back(to_bytes(image));
  } else if (is_fatbin(image)) {
    for (const FatbinEntry& entry : best_entries(image, ImageKind::Cubin, architecture)) {
      cubins.push_back(extract(image, entry));
    }
  }
  return cubins;
}

std::vector<std::string> ptx_in(ByteSpan image, int architecture) {
  std::vector<std::string> modules;
  const ImageKind kind = image_kind(image);
  if (kind == ImageKind::Ptx) {
    const std::string_view text = text_of(image);
    modules.emplace_back(text.substr(0, text.find_last_not_of('\0') + 1));
  } else if (kind == ImageKind::Fatbin) {
    for (const FatbinEntry& entry : best_entries(image, ImageKind::Ptx, architecture)) {
      modules.emplace_back(text_of(extract(image, entry)));
    }
  }
  if (modules.empty()) {
    for (const Bytes& cubin : cubins_in(image, architecture)) {
      std::ranges::move(embedded_ptx(cubin), std::back_inserter(modules));
    }
  }
  return modules;
}

ModuleInfo describe_image(ByteSpan image, int architecture) {
  switch (image_kind(image)) {
    case ImageKind::Ptx:
      return describe_ptx_text(image, architecture);
    case ImageKind::Cubin:
      return describe_cubin(image);
    case ImageKind::Fatbin:
      return describe_fatbin(image, architecture);
    default:
      throw InputError("the code is not PTX, a cubin or a fatbin");
  }
}

}  // namespace ptxstep::ptx
