#include "replay/buffers/final_contents.hpp"

#include "harness/data/npy.hpp"
#include "replay/buffers/file_names.hpp"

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
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    const auto [place, is_new] = buffers_.try_emplace(launch.buffers[i].name);
    Entry& entry = place->second;
    entry.contents = outcome.contents_after(launch, i);
    entry.changed = entry.changed || outcome.changed.contains(i);
    if (is_new || entry.typed.origin == TypeOrigin::Guess) {
      entry.typed =
          as_one_type(views_of(launch, i, entry.contents, choices), entry.contents.size());
    }
  }
}

void FinalContents::save(const fs::path& folder) const {
  FileNames names;
  for (const auto& [name, entry] : buffers_) {
    write_npy(folder / (names.take(name) + ".npy"), entry.typed.view.type, entry.contents);
  }
}

void prepare_save_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw InputError("{}: cannot create the folder: {}", folder.string(), error.message());
  }
}

}  // namespace ptxstep
