#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "ptx/analysis/parameter_use.hpp"
#include "ptx/container/module_info.hpp"
#include "ptx/syntax/module.hpp"
#include "snapshot/model/code.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {

/// What can be learnt about code without running it.
class ModuleFacts {
 public:
  /// The result is kept for as long as the code is in use, since launches share modules.
  static std::shared_ptr<ModuleFacts> of(const std::shared_ptr<const Code>& code);

  /// Throws InputError if neither the PTX nor the binary can be read.
  explicit ModuleFacts(std::shared_ptr<const Code> code);
  ModuleFacts(const ModuleFacts&) = delete;
  ModuleFacts& operator=(const ModuleFacts&) = delete;

  const ptx::ModuleInfo& info() const { return info_; }
  const ptx::KernelInfo* find_kernel(std::string_view symbol) const;
  /// Throws InputError if there is no such kernel.
  const ptx::KernelInfo& kernel(const std::string& symbol) const;
  std::vector<std::string> kernel_symbols() const;
  const KernelIndex& kernel_index();
  const ptx::VariableInfo* find_variable(std::string_view symbol) const;
  /// Returns the symbols of the variables that the kernel can refer to: without PTX, all of them.
  const std::vector<std::string_view>& variables_named_by(const std::string& kernel);

  /// Throws UnsupportedError, saying why, if there is no PTX that can be read.
  const ptx::Module& module() const;
  /// Returns a digest that is equal for two builds whose PTX for this kernel does the same thing.
  Digest digest_of_kernel(const std::string& kernel);
  /// Null without PTX.
  const ptx::KernelUse* use_of(const std::string& kernel);

  /// The kernel's parameters as its source declares them, such as "const float* x", or else their
  /// types from its mangled name. Empty strings where neither is known.
  std::vector<std::string> parameter_declarations(const std::string& kernel, std::size_t count);
  /// Empty strings where the source does not give them.
  std::vector<std::string> parameter_names(const std::string& kernel, std::size_t count);

 private:
  std::optional<std::vector<std::string>> declared_parameters(const std::string& kernel,
                                                              std::size_t count);
  void describe_code();

  std::shared_ptr<const Code> code_;
  std::optional<ptx::Module> module_;
  std::string ptx_problem_;
  ptx::ModuleInfo info_;
  std::map<std::string_view, const ptx::KernelInfo*> kernels_;
  std::map<std::string_view, const ptx::VariableInfo*> variables_;
  std::map<std::string, std::vector<std::string_view>> named_variables_;
  std::optional<KernelIndex> kernel_index_;
  /// The parameters of each kernel that the source declares, by its bare name.
  std::optional<std::multimap<std::string, std::vector<std::string>>> declarations_;
  std::map<std::string, ptx::KernelUse> uses_;
  std::map<std::string, Digest> digests_;
};

/// The variables that a program can set or change, and vtables, which its objects point to. String
/// literals and libraries' empty tags are left out.
std::vector<ptx::VariableInfo> program_variables(const ptx::ModuleInfo& info);
bool is_program_variable(const ptx::VariableInfo& variable);

/// The name that messages give the code's PTX.
std::string ptx_file_name(const Code& code);

}  // namespace ptxstep
