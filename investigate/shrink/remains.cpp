#include "investigate/shrink/remains.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "harness/launch/module_facts.hpp"
#include "replay/cut/data.hpp"

namespace ptxstep::shrink {
namespace {

RangeSet changed_addresses(const RecordedLaunch& recorded) {
  const Launch& launch = recorded.launch;
  RangeSet changed;
  if (recorded.outcome) {
    for (const auto& [place, after] : recorded.outcome->changed) {
      const Buffer& buffer = launch.buffers[place];
      changed = changed | differing_elements(buffer, buffer.contents, after, addresses_of(buffer),
                                             size_of(element_type_in(launch, place)));
    }
  }
  return changed;
}

void add_paths_of(const std::shared_ptr<const Code>& code, std::set<std::string>& paths) {
  paths.insert(code->name);
  if (code->source) {
    paths.insert(code->source->main.name);
    for (const SourceFile& header : code->source->headers) {
      paths.insert(header.name);
    }
  }
  for (const SourceFile& listing : code->listings) {
    paths.insert(listing.name);
  }
  // A binary's paths are not listed. The report warns that it may hold some.
  if (!code->has_ptx()) {
    return;
  }
  try {
    const auto facts = ModuleFacts::of(code);
    for (const auto& [number, path] : facts->module().source_files) {
      paths.insert(without(path, virtual_source_folder));
    }
  } catch (const UnsupportedError&) {
    // The PTX is too new to parse, so its paths cannot be listed.
    return;
  }
}

}  // namespace

Remains list_remains(const Snapshot& snapshot) {
  Remains remains{.origin = snapshot.origin()};
  std::set<std::string> paths;
  for (std::size_t number = 0; number < snapshot.size(); ++number) {
    const RecordedLaunch recorded = snapshot.at(number);
    remains.launches.push_back(
        {recorded, program_data(recorded.launch), changed_addresses(recorded)});
    if (const std::shared_ptr<const Operator>& step = recorded.launch.op) {
      paths.insert(step->site.host.value_or(HostLine{}).file);
      paths.insert(step->site.forward.value_or(HostLine{}).file);
    }
    if (std::ranges::count(remains.codes, recorded.launch.code) == 0) {
      remains.codes.push_back(recorded.launch.code);
      add_paths_of(recorded.launch.code, paths);
    }
  }
  paths.erase("");
  remains.paths.assign(paths.begin(), paths.end());
  return remains;
}

}  // namespace ptxstep::shrink
