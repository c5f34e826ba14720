#include "replay/launch/recorded_variables.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "base/text.hpp"
#include "harness/launch/module_facts.hpp"
#include "snapshot/model/variable_name.hpp"

namespace ptxstep {
namespace {

/// A variable's name without its namespace or function, which may have been renamed.
std::string name_without_scope(const std::string& symbol) {
  const std::string name = name_in_source(symbol);
  const std::size_t scope = name.rfind("::", name.ends_with('>') ? name.find('<') : name.size());
  return scope == std::string::npos ? name : name.substr(scope + 2);
}

/// Matches recorded variables to the new code's: by symbol, by source name, then by unscoped name.
class VariableMatcher {
 public:
  VariableMatcher(Launch& launch, const std::shared_ptr<const Code>& old_code)
      : launch_(launch), old_code_(old_code), facts_(ModuleFacts::of(launch.code)) {
    for (Buffer& buffer : launch.buffers) {
      if (buffer.is_variable()) {
        recorded_.push_back(&buffer);
      }
    }
  }

  void run() {
    if (recorded_.empty()) {
      return;
    }
    declared_ = program_variables(facts_->info());
    match_by([](const std::string& symbol) { return symbol; });
    match_by(name_in_source);
    match_by(name_without_scope);
    refuse_renaming();
  }

 private:
  bool is_untouched(const Buffer& buffer) const {
    return initial_value(old_code_, buffer.symbol) == buffer.contents;
  }

  void match_by(std::string (*name_of)(const std::string&)) {
    std::map<std::string, std::pair<std::vector<Buffer*>, std::vector<ptx::VariableInfo>>> named;
    for (Buffer* buffer : std::exchange(recorded_, {})) {
      named[name_of(buffer->symbol)].first.push_back(buffer);
    }
    for (ptx::VariableInfo& variable : std::exchange(declared_, {})) {
      named[name_of(variable.name)].second.push_back(std::move(variable));
    }
    for (auto& [name, namesakes] : named) {
      auto& [buffers, variables] = namesakes;
      if (buffers.size() == 1 && variables.size() == 1) {
        bind(*buffers.front(), variables.front());
      } else {
        std::ranges::copy(buffers, std::back_inserter(recorded_));
        std::ranges::move(variables, std::back_inserter(declared_));
      }
    }
  }

  void bind(Buffer& buffer, const ptx::VariableInfo& variable) const {
    if (variable.size != buffer.size()) {
      throw InputError("{}: the variable {} has {}, but it was recorded with {}",
                       launch_.code->name, name_in_source(buffer.symbol),
                       counted(variable.size, "byte"), buffer.size());
    }
    // A variable that the program never set takes the new initial value: that may be the fix.
    if (variable.relocations.empty() && is_untouched(buffer)) {
      buffer.contents = Blob(variable.size).with_bytes(0, variable.initial);
    } else {
      check_type(buffer, variable);
    }
    buffer.symbol = variable.name;
    buffer.kind = variable.is_constant ? MemoryKind::ConstantVariable : MemoryKind::DeviceVariable;
  }

  /// PTX declares a scalar with its type, and anything else as bytes.
  static std::optional<ElementType> declared_type(const std::shared_ptr<const Code>& code,
                                                  const std::string& symbol) {
    try {
      const auto facts = ModuleFacts::of(code);
      const ptx::Variable* variable = facts->module().find_variable(symbol);
      return variable != nullptr ? ptx::element_type_of(variable->type) : std::nullopt;
    } catch (const UnsupportedError&) {
      return std::nullopt;
    }
  }

  void check_type(const Buffer& buffer, const ptx::VariableInfo& variable) const {
    const auto was = declared_type(old_code_, buffer.symbol);
    const auto is = declared_type(launch_.code, variable.name);
    if (was && is && is_integer(*was) != is_integer(*is)) {
      throw InputError("{}: the variable {} holds {}, but it was recorded with {}",
                       launch_.code->name, name_in_source(buffer.symbol), to_string(*is),
                       to_string(*was));
    }
  }

  /// Throws InputError if a variable seems to have been renamed: a variable that the program set is
  /// gone, and the kernel uses a new variable that has no recorded value.
  void refuse_renaming() const {
    const auto lost =
        std::ranges::find_if(recorded_, [&](const Buffer* each) { return !is_untouched(*each); });
    if (lost == recorded_.end()) {
      return;
    }
    const ptx::KernelUse* use = facts_->use_of(launch_.kernel);
    const auto is_used = [&](const ptx::VariableInfo& variable) {
      return use == nullptr || use->follows_other_pointers ||
             use->variables.contains(variable.name);
    };
    const auto unset = std::ranges::find_if(declared_, [&](const ptx::VariableInfo& variable) {
      return is_used(variable) && !initial_value(old_code_, variable.name);
    });
    if (unset != declared_.end()) {
      throw InputError(
          "{}: it lacks the variable {}, which the program had set, and its {} has no recorded "
          "value; a variable must keep its name to keep its contents",
          launch_.code->name, name_in_source((*lost)->symbol), name_in_source(unset->name));
    }
  }

  Launch& launch_;
  const std::shared_ptr<const Code>& old_code_;
  std::shared_ptr<ModuleFacts> facts_;
  // The variables that are not matched yet.
  std::vector<Buffer*> recorded_;
  std::vector<ptx::VariableInfo> declared_;
};

}  // namespace

std::optional<Blob> initial_value(const std::shared_ptr<const Code>& code,
                                  const std::string& symbol) {
  const auto facts = ModuleFacts::of(code);
  const ptx::VariableInfo* found = facts->find_variable(symbol);
  if (found == nullptr || !found->relocations.empty()) {
    return std::nullopt;
  }
  return Blob(found->size).with_bytes(0, found->initial);
}

void carry_variables_over(Launch& launch, const std::shared_ptr<const Code>& old_code) {
  VariableMatcher(launch, old_code).run();
}

}  // namespace ptxstep
