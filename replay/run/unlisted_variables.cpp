#include "replay/run/unlisted_variables.hpp"

#include <set>

#include "harness/launch/module_facts.hpp"

namespace ptxstep {

const UnlistedVariables::Variables& UnlistedVariables::first_listed(
    const std::shared_ptr<const Code>& code) {
  while (!modules_.contains(code)) {
    const Launch launch = snapshot_.at(launches_read_++).launch;
    const auto [module, is_new] = modules_.try_emplace(launch.code);
    for (const Buffer& buffer : launch.buffers) {
      if (is_new && buffer.is_variable()) {
        module->second.emplace(buffer.symbol, buffer);
      }
    }
  }
  return modules_.at(code);
}

void UnlistedVariables::add_to(Launch& recorded, const Launch& changed) {
  // What these leave out may have been written.
  if (recorded.cut || snapshot_.origin().command == "capture") {
    return;
  }
  std::set<std::string> listed;
  for (const Buffer& buffer : recorded.buffers) {
    listed.insert(buffer.symbol);
  }
  const auto facts = ModuleFacts::of(changed.code);
  for (const std::string_view symbol : facts->variables_named_by(changed.kernel)) {
    if (!listed.contains(std::string(symbol))) {
      const Variables& variables = first_listed(recorded.code);
      if (const auto found = variables.find(symbol); found != variables.end()) {
        recorded.buffers.push_back(found->second);
      }
    }
  }
}

}  // namespace ptxstep
