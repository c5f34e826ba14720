#include "replay/buffers/final_contents.hpp"

#include <algorithm>
#include <cctype>
#include <set>

#include "harness/data/npy.hpp"

namespace ptxstep {
namespace {

/// A snapshot's names are a stranger's, and must not lead out of the folder.
std::string safe_file_name(std::string name) {
  constexpr std::size_t longest = 200;
  name.resize(std::min(name.size(), longest));
  std::ranges::replace_if(
      name,
      [](unsigned char c) { return c == '/' || c == '\\' || c == ':' || std::iscntrl(c) != 0; },
      '_');
  return name.starts_with('.') ? "_" + name : name;
}

}  // namespace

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
      const std::vector<TypedView> views = views_of(launch, i, entry.contents, choices);
      const bool is_one_type =
          views.size() == 1 && entry.contents.size() % size_of(views[0].view.type) == 0;
      entry.typed =
          is_one_type ? views[0] : TypedView{plain_view(ElementType::U8), TypeOrigin::Guess};
    }
  }
}

void FinalContents::save(const fs::path& folder) const {
  std::set<std::string> taken;
  for (const auto& [name, entry] : buffers_) {
    std::string file = safe_file_name(name);
    while (!taken.insert(file).second) {
      file += '_';
    }
    write_npy(folder / (file + ".npy"), entry.typed.view.type, entry.contents);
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
