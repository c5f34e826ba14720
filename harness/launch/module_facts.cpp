#include "harness/launch/module_facts.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/compile/source_text.hpp"
#include "harness/launch/library_tags.hpp"
#include "harness/launch/reachable_symbols.hpp"
#include "ptx/analysis/kernel_digest.hpp"
#include "ptx/container/image.hpp"
#include "ptx/syntax/parser.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {

std::shared_ptr<ModuleFacts> ModuleFacts::of(const std::shared_ptr<const Code>& code) {
  static thread_local std::unordered_map<const Code*, std::shared_ptr<ModuleFacts>> known;
  static thread_local std::size_t size_to_prune_at = 0;
  if (const auto found = known.find(code.get()); found != known.end()) {
    return found->second;
  }
  if (known.size() >= size_to_prune_at) {
    std::erase_if(known, [](const auto& entry) { return entry.second->code_.use_count() == 1; });
    size_to_prune_at = 2 * known.size();
  }
  return known.emplace(code.get(), std::make_shared<ModuleFacts>(code)).first->second;
}

ModuleFacts::ModuleFacts(std::shared_ptr<const Code> code) : code_(std::move(code)) {
  describe_code();
  for (const ptx::KernelInfo& kernel : info_.kernels) {
    kernels_.emplace(kernel.name, &kernel);
  }
  for (const ptx::VariableInfo& variable : info_.variables) {
    variables_.emplace(variable.name, &variable);
  }
}

void ModuleFacts::describe_code() {
  if (code_->has_ptx()) {
    try {
      module_ = ptx::parse_module(code_->ptx_text(), ptx_file_name(*code_));
      info_ = ptx::describe(*module_);
      return;
    } catch (const InputError& error) {
      // The binary can still run on a GPU.
      if (!code_->has_binary()) {
        throw;
      }
      module_.reset();
      ptx_problem_ = error.what();
    }
  }
  try {
    info_ = ptx::describe_image(code_->binary.read_all(), default_architecture);
  } catch (const InputError& error) {
    throw InputError("{}: {}", code_->name, error.what());
  }
}

const ptx::KernelInfo* ModuleFacts::find_kernel(std::string_view symbol) const {
  const auto found = kernels_.find(symbol);
  return found == kernels_.end() ? nullptr : found->second;
}

const ptx::KernelInfo& ModuleFacts::kernel(const std::string& symbol) const {
  const ptx::KernelInfo* found = find_kernel(symbol);
  if (!found) {
    throw InputError("{}: '{}' is not one of its __global__ functions", code_->name,
                     display_name(symbol));
  }
  return *found;
}

std::vector<std::string> ModuleFacts::kernel_symbols() const {
  std::vector<std::string> symbols;
  std::ranges::transform(info_.kernels, std::back_inserter(symbols), &ptx::KernelInfo::name);
  return symbols;
}

const KernelIndex& ModuleFacts::kernel_index() {
  if (!kernel_index_) {
    kernel_index_.emplace(kernel_symbols());
  }
  return *kernel_index_;
}

const ptx::VariableInfo* ModuleFacts::find_variable(std::string_view symbol) const {
  const auto found = variables_.find(symbol);
  return found == variables_.end() ? nullptr : found->second;
}

const std::vector<std::string_view>& ModuleFacts::variables_named_by(const std::string& kernel) {
  const auto [entry, is_new] = named_variables_.try_emplace(kernel);
  if (is_new && module_ && find_kernel(kernel)) {
    std::ranges::copy_if(reachable_symbols(*module_, {kernel}), std::back_inserter(entry->second),
                         [&](std::string_view symbol) { return variables_.contains(symbol); });
  } else if (is_new) {
    for (const auto& [symbol, variable] : variables_) {
      entry->second.push_back(symbol);
    }
  }
  return entry->second;
}

const ptx::Module& ModuleFacts::module() const {
  if (!ptx_problem_.empty()) {
    throw UnsupportedError("the CPU cannot read this code's PTX: {}", ptx_problem_);
  }
  if (!module_) {
    throw UnsupportedError("{} holds machine code and no PTX, so it runs on a GPU only",
                           code_->name);
  }
  return *module_;
}

Digest ModuleFacts::digest_of_kernel(const std::string& kernel) {
  if (!digests_.contains(kernel)) {
    digests_[kernel] = module_ && find_kernel(kernel) ? ptx::kernel_digest(*module_, kernel)
                                                      : digest_of(code_->ptx.read_all());
  }
  return digests_[kernel];
}

const ptx::KernelUse* ModuleFacts::use_of(const std::string& kernel) {
  if (!module_ || !find_kernel(kernel)) {
    return nullptr;
  }
  if (!uses_.contains(kernel)) {
    uses_[kernel] = ptx::analyze_use(*module_, kernel);
  }
  return &uses_[kernel];
}

std::optional<std::vector<std::string>> ModuleFacts::declared_parameters(const std::string& kernel,
                                                                         std::size_t count) {
  if (!code_->source) {
    return std::nullopt;
  }
  if (!declarations_) {
    declarations_.emplace();
    const auto add = [&](const SourceFile& file) {
      for (KernelDeclaration& declaration : find_kernel_declarations(file.text)) {
        declarations_->emplace(declaration.name, std::move(declaration.parameters));
      }
    };
    add(code_->source->main);
    std::ranges::for_each(code_->source->headers, add);
  }
  std::optional<std::vector<std::string>> found;
  for (auto [each, end] = declarations_->equal_range(parse_kernel_name(kernel).base); each != end;
       ++each) {
    if (each->second.size() == count) {
      // Overloads cannot be told apart by their text, and a wrong name is worse than none.
      if (found && *found != each->second) {
        return std::nullopt;
      }
      found = each->second;
    }
  }
  return found;
}

std::vector<std::string> ModuleFacts::parameter_declarations(const std::string& kernel,
                                                             std::size_t count) {
  auto declarations =
      declared_parameters(kernel, count).value_or(parse_kernel_name(kernel).parameter_types);
  return declarations.size() == count ? declarations : std::vector<std::string>(count);
}

std::vector<std::string> ModuleFacts::parameter_names(const std::string& kernel,
                                                      std::size_t count) {
  auto names = declared_parameters(kernel, count).value_or(std::vector<std::string>(count));
  std::ranges::transform(names, names.begin(), declared_name);
  return names;
}

bool is_program_variable(const ptx::VariableInfo& variable) {
  const std::string& name = variable.name;
  const bool is_the_compilers = name.starts_with("$") || name.starts_with("_$") ||
                                name.starts_with("__unnamed_") || name.starts_with("__cudart_") ||
                                name.starts_with("__const");
  return variable.size != 0 && !is_the_compilers && !is_library_tag(variable) &&
         !is_library_table(variable);
}

std::vector<ptx::VariableInfo> program_variables(const ptx::ModuleInfo& info) {
  std::vector<ptx::VariableInfo> variables;
  std::ranges::copy_if(info.variables, std::back_inserter(variables), is_program_variable);
  return variables;
}

std::string ptx_file_name(const Code& code) {
  return to_lower(code.name).ends_with(".ptx") ? code.name : code.name + " (PTX)";
}

}  // namespace ptxstep
