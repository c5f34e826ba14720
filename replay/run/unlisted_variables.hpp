#pragma once

#include <map>

#include "ptx/container/module_info.hpp"
#include "snapshot/format/snapshot.hpp"

namespace ptxstep {

/// A spec's launch leaves out the variables that its kernel cannot name and that nothing has
/// written. Changed code may name them, or declare others. The first launch of each module lists
/// those that any of its kernels names.
class UnlistedVariables {
 public:
  explicit UnlistedVariables(const Snapshot& snapshot) : snapshot_(snapshot) {}

  /// Adds to a recorded launch those that its changed form can name.
  void add_to(Launch& recorded, const Launch& changed);

 private:
  using Variables = std::map<std::string, Buffer, std::less<>>;  ///< By symbol.

  const Variables& first_listed(const std::shared_ptr<const Code>& code);
  Buffer as_initialised(const ptx::VariableInfo& variable);

  const Snapshot& snapshot_;
  std::size_t launches_read_ = 0;
  std::map<std::shared_ptr<const Code>, Variables> modules_;
  std::map<std::string, std::size_t> places_;  ///< Of those that no launch lists.
};

}  // namespace ptxstep
