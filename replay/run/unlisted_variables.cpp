#include "replay/run/unlisted_variables.hpp"

#include <set>

#include "harness/launch/module_facts.hpp"
#include "snapshot/model/kernel_name.hpp"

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

Buffer UnlistedVariables::as_initialised(const ptx::VariableInfo& variable) {
  // No buffer of a spec or a program lies near here.
  constexpr DeviceAddress first_address{0x3800'0000'0000};
  constexpr std::uint64_t spacing = 4 * gib;
  const std::size_t place = places_.try_emplace(variable.name, places_.size()).first->second;
  return {.name = parse_kernel_name(variable.name).signature,
          .address = first_address + place * spacing,
          .kind = MemoryKind::DeviceVariable,
          .contents = Blob(variable.size).with_bytes(0, variable.initial),
          .symbol = variable.name};
}

void UnlistedVariables::add_to(Launch& recorded, const Launch& changed) {
  // In a shrunk or captured launch, an unlisted variable may have been written.
  const bool omits_written = recorded.cut || snapshot_.origin().command == "capture";
  std::set<std::string, std::less<>> listed;
  for (const Buffer& buffer : changed.buffers) {
    listed.insert(buffer.symbol);
  }
  const auto facts = ModuleFacts::of(changed.code);
  for (const std::string_view symbol : facts->variables_named_by(changed.kernel)) {
    if (listed.contains(symbol)) {
      continue;
    }
    if (!omits_written) {
      const Variables& variables = first_listed(recorded.code);
      if (const auto found = variables.find(symbol); found != variables.end()) {
        recorded.buffers.push_back(found->second);
        continue;
      }
    }
    // Give the variable a buffer, or stores to it would go unseen.
    const ptx::VariableInfo* variable = facts->find_variable(symbol);
    if (variable != nullptr && !variable->is_constant && variable->relocations.empty() &&
        is_program_variable(*variable)) {
      Buffer buffer = as_initialised(*variable);
      while (recorded.find_buffer(buffer.name) != nullptr) {
        buffer.name += '_';
      }
      recorded.buffers.push_back(std::move(buffer));
    }
  }
}

}  // namespace ptxstep
