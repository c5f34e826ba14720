#pragma once

#include <map>

#include "ptx/container/module_info.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// Supplies the variables that changed code uses but a recorded launch does not list. A spec's
/// launch omits the unwritten variables that its kernel does not name, and new code may declare
/// more. The first launch of each module lists the variables that any of its kernels names.
class UnlistedVariables {
 public:
  explicit UnlistedVariables(const Snapshot& snapshot) : snapshot_(snapshot) {}

  /// Adds to `recorded` the unlisted variables that the kernel of `changed` can name.
  void add_to(Launch& recorded, const Launch& changed);

 private:
  using Variables = std::map<std::string, Buffer, std::less<>>;  ///< By symbol.

  const Variables& first_listed(const std::shared_ptr<const Code>& code);
  Buffer as_initialised(const ptx::VariableInfo& variable);

  const Snapshot& snapshot_;
  std::size_t launches_read_ = 0;
  std::map<std::shared_ptr<const Code>, Variables> modules_;
  std::map<std::string, std::size_t> places_;  ///< Address slots of unlisted variables.
};

}  // namespace ptxstep
