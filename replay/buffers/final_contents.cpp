#include "replay/buffers/final_contents.hpp"

#include "harness/data/npy.hpp"
#include "replay/buffers/file_names.hpp"
#include "replay/buffers/output_folder.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {

TypedView as_one_type(const std::vector<TypedView>& views, std::uint64_t size) {
  const bool is_one_type = views.size() == 1 && size % size_of(views[0].view.type) == 0;
  return is_one_type ? views[0] : TypedView{plain_view(ElementType::U8), TypeOrigin::Guess};
}

void FinalContents::update(const Launch& launch, const Outcome& outcome,
                           const ViewChoices& choices) {
  if (outcome.fault) {
    return;
  }
  LaunchViews views(launch, choices);
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    if (is_margin(launch.buffers[i]) || launch.buffers[i].kind == MemoryKind::Heap) {
      continue;
    }
    const auto [place, is_new] = buffers_.try_emplace(launch.buffers[i].name);
    Entry& entry = place->second;
    entry.contents = outcome.contents_after(launch, i);
    entry.changed = entry.changed || outcome.changed.contains(i);
    if (is_new || entry.typed.origin == TypeOrigin::Guess) {
      entry.typed = as_one_type(views.of(i, entry.contents), entry.contents.size());
    }
  }
}

void FinalContents::save(const fs::path& folder, bool overwrite) const {
  OutputFolder output(folder, overwrite);
  FileNames files;
  for (const auto& [name, entry] : buffers_) {
    write_npy(output.create(files.take(name) + ".npy"), entry.typed.view.type, entry.contents);
  }
  output.finish();
}

void check_save_folder(const fs::path& folder, const std::set<std::string>& names, bool overwrite) {
  const OutputFolder output(folder, overwrite);
  FileNames files;
  for (const std::string& name : names) {
    output.check_way_is_clear(files.take(name) + ".npy");
  }
}

}  // namespace ptxstep
