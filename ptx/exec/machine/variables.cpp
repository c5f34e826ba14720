#include "ptx/exec/machine/variables.hpp"

#include <algorithm>

namespace ptxstep::ptx {
namespace {

/// Whether the recorded pointer that `word` is part of points into the launch's memory.
bool leads_to_memory(GlobalMemory& memory, MappedRegion& holder, const AddressWord& word) {
  const std::uint64_t start = word.offset - word.first_byte;
  return fits_within(start, sizeof(std::uint64_t), holder.size()) &&
         memory.find(load<std::uint64_t>(holder.bytes(start, sizeof(std::uint64_t), false))) !=
             nullptr;
}

}  // namespace

VariableBinding::VariableBinding(LaunchState& launch) {
  const LoweredKernel& kernel = *launch.kernel;
  std::vector<MappedRegion*> regions;
  std::vector<bool> is_new;
  for (const LoweredVariable& variable : kernel.variables) {
    MappedRegion* region = launch.memory->find_symbol(variable.name);
    is_new.push_back(region == nullptr);
    if (region == nullptr && variable.is_extern) {
      throw UnsupportedError("{}: the variable '{}' is defined in another module", kernel.file_name,
                             variable.name);
    }
    if (region == nullptr) {
      region =
          &launch.memory->place(variable.name, Blob(variable.size).with_bytes(0, variable.initial));
    }
    region->set_constant(variable.is_constant);
    regions.push_back(region);
    for (std::size_t lane = 0; lane < warp_size; ++lane) {
      store(launch.registers, variable.address + lane * sizeof(std::uint64_t), region->address());
    }
  }

  for (std::size_t i = 0; i < regions.size(); ++i) {
    // Packed structs hold an address byte by byte, so check every word before patching any.
    std::vector<Patch> patches;
    for (const AddressWord& word : kernel.variables[i].addresses) {
      if (!fits_within(word.offset, word.size, regions[i]->size()) ||
          (word.variable && !is_new[i] &&
           (!is_new[*word.variable] || leads_to_memory(*launch.memory, *regions[i], word)))) {
        continue;
      }
      const std::uint64_t base = word.variable ? regions[*word.variable]->address() : 0;
      const std::uint64_t value = (base + word.addend) >> (8 * word.first_byte);
      patches.push_back({regions[i], word.offset,
                         to_bytes(regions[i]->bytes(word.offset, word.size, false)),
                         to_bytes(std::as_bytes(std::span(&value, 1)).first(word.size))});
    }
    for (const Patch& patch : patches) {
      std::ranges::copy(patch.ours,
                        regions[i]->bytes(patch.offset, patch.ours.size(), true).begin());
    }
    if (!is_new[i]) {
      patches_.insert(patches_.end(), patches.begin(), patches.end());
    }
  }
}

void VariableBinding::restore_function_addresses() {
  for (const Patch& patch : patches_) {
    const MutableByteSpan bytes = patch.region->bytes(patch.offset, patch.ours.size(), true);
    if (std::ranges::equal(bytes, patch.ours)) {
      std::ranges::copy(patch.recorded, bytes.begin());
    }
  }
}

}  // namespace ptxstep::ptx
