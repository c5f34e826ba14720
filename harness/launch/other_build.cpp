#include "harness/launch/other_build.hpp"

#include "harness/launch/module_facts.hpp"
#include "ptx/container/fatbin.hpp"
#include "ptx/container/image.hpp"

namespace ptxstep {

std::optional<std::string> target_of_other_build(const Launch& launch) {
  const Bytes image = launch.code->has_ptx() ? launch.code->binary.read_all() : Bytes();
  if (ptx::image_kind(image) != ptx::ImageKind::Fatbin) {
    return std::nullopt;
  }
  using Target = std::pair<int, bool>;  // The architecture, and whether it ends in "a".
  Target loaded{};
  for (const ptx::FatbinEntry& entry : ptx::fatbin_entries(image)) {
    if (entry.kind == ptx::ImageKind::Cubin && ptx::can_load(entry, launch.recorded_architecture)) {
      loaded = std::max(loaded, Target(entry.architecture, entry.is_specific));
    }
  }
  const ptx::Module& module = ModuleFacts::of(launch.code)->module();
  const bool is_same = loaded == Target(module.architecture(), module.target.ends_with('a'));
  return loaded.first == 0 || is_same ? std::nullopt : std::optional(module.target);
}

}  // namespace ptxstep
