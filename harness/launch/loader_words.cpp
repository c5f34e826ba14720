#include "harness/launch/loader_words.hpp"

#include "harness/launch/module_facts.hpp"

namespace ptxstep {

std::vector<std::uint64_t> loader_word_offsets(const Launch& launch, const std::string& symbol,
                                               std::uint64_t size) {
  const auto facts = ModuleFacts::of(launch.code);
  const auto info = std::ranges::find(facts->info().variables, symbol, &ptx::VariableInfo::name);
  if (info == facts->info().variables.end()) {
    return {};
  }
  std::vector<std::uint64_t> offsets;
  for (const ptx::Relocation& word : info->relocations) {
    // Only aligned pointers are rebased, so a pointer in a packed struct is left to the loader too.
    const bool is_moved = word.offset % sizeof(DeviceAddress) == 0 &&
                          std::ranges::count(launch.buffers, word.symbol, &Buffer::symbol) != 0;
    if (!is_moved && fits_within(word.offset, sizeof(DeviceAddress), size)) {
      offsets.push_back(word.offset);
    }
  }
  return offsets;
}

}  // namespace ptxstep
