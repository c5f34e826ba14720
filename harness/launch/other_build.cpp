#include "harness/launch/other_build.hpp"

#include "harness/launch/module_facts.hpp"
#include "ptx/container/fatbin.hpp"
#include "ptx/container/image.hpp"

namespace ptxstep {

std::optional<int> target_of_other_build(const Launch& launch) {
  const Bytes image = launch.code->has_ptx() ? launch.code->binary.read_all() : Bytes();
  if (ptx::image_kind(image) != ptx::ImageKind::Fatbin) {
    return std::nullopt;
  }
  int loaded = 0;
  for (const ptx::FatbinEntry& entry : ptx::fatbin_entries(image)) {
    if (entry.kind == ptx::ImageKind::Cubin && entry.architecture <= launch.recorded_architecture &&
        entry.architecture / 10 == launch.recorded_architecture / 10) {
      loaded = std::max(loaded, entry.architecture);
    }
  }
  const int target = ModuleFacts::of(launch.code)->module().architecture();
  return loaded != 0 && loaded != target ? std::optional(target) : std::nullopt;
}

}  // namespace ptxstep
