#pragma once

#include <set>
#include <string_view>

#include "ptx/syntax/module.hpp"

namespace ptxstep::ptx {

/// Finds the kernels that call through a function pointer made before the launch and passed in a
/// parameter or in memory. Such a pointer is invalid once the module is loaded again. Pointers in
/// initialisers such as vtables, and addresses that the kernel itself takes, are always valid.
class StoredCallFinder {
 public:
  /// The module must outlive the finder.
  explicit StoredCallFinder(const Module& module);

  /// Returns false when unsure, as when stored and valid pointers may share memory.
  bool calls_stored_pointer(const Function& kernel) const;

 private:
  const Module& module_;
  std::set<std::string_view> tables_;  ///< Function tables that only the loader fills in.
};

}  // namespace ptxstep::ptx
