#include "harness/gpu/block_guard.hpp"

#include "harness/launch/module_facts.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep {

bool needs_block_guard(const Launch& launch) {
  return launch.cut && !launch.cut->blocks.is_empty() && !launch.cut->may_run_all_blocks;
}

std::string ptx_for_kept_blocks(const Launch& launch) {
  std::string guard =
      " { .reg .b32 %_place; .reg .b64 %_wide,%_block; .reg .pred %_kept;"
      " mov.u64 %_block,0; setp.ne.u64 %_kept,%_block,0;";
  const Dim3& grid = launch.shape.grid;
  for (const auto& [axis, extent] : {std::pair('z', grid.z), {'y', grid.y}, {'x', grid.x}}) {
    guard += fmt::format(
        " mov.u32 %_place,%ctaid.{}; cvt.u64.u32 %_wide,%_place;"
        " mad.lo.u64 %_block,%_block,{},%_wide;",
        axis, extent);
  }
  for (const ByteRange& range : launch.cut->blocks.ranges()) {
    guard += fmt::format(" sub.u64 %_wide,%_block,{}; setp.lt.or.u64 %_kept,%_wide,{},%_kept;",
                         range.begin, range.size());
  }
  guard += " @!%_kept exit; }";

  const auto facts = ModuleFacts::of(launch.code);
  const ptx::Module& module = facts->module();
  std::string text = *module.text;
  const auto brace = module.kernel(launch.kernel).body_text.data() - module.text->data();
  return text.insert(static_cast<std::size_t>(brace) + 1, guard);
}

}  // namespace ptxstep
