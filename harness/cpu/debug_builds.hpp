#pragma once

#include <map>
#include <set>

#include "check/cpu/check.hpp"
#include "snapshot/model/outcome.hpp"

namespace ptxstep {

ptx::SourceLines source_lines_of(const std::shared_ptr<const Code>& code);

/// Checks launches again in a -G build of their source. Only that says where arrays end inside a
/// struct or a stack frame, and which integers are signed.
class DebugBuilds {
 public:
  /// How a launch has been checked as it is.
  struct FirstCheck {
    const ptx::Program& program;
    const ptx::LaunchInput& input;
    const std::vector<ptx::CheckedRegion>& regions;
    const ptx::RunOptions& options;
    const ptx::CheckResult& result;
  };

  /// Adds the findings that need debug information, or says why they could not be looked for.
  void check(const Launch& launch, const FirstCheck& first, Outcome& outcome);

 private:
  const ptx::Program& program_for(const Launch& launch,
                                  const std::set<std::string>& shared_variables);

  std::map<std::pair<std::shared_ptr<const Code>, std::set<std::string>>,
           std::shared_ptr<const Code>>
      builds_;
  std::map<std::tuple<std::shared_ptr<const Code>, std::string, int>, ptx::Program> programs_;
};

}  // namespace ptxstep
