#include "replay/launch/code_changer.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/compile/options.hpp"
#include "harness/compile/source_text.hpp"
#include "harness/launch/kernel_lookup.hpp"
#include "harness/launch/signature.hpp"
#include "replay/launch/recorded_arguments.hpp"
#include "replay/launch/recorded_variables.hpp"
#include "snapshot/model/cluster_grid.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

bool mentions(const Code& code, const std::string& word) {
  const auto holds_word = [&](const SourceFile& file) { return contains(file.text, word); };
  return code.source &&
         (holds_word(code.source->main) || std::ranges::any_of(code.source->headers, holds_word));
}

bool declares(const Code& code, const std::string& kernel) {
  const auto declares_it = [&](const SourceFile& file) {
    return std::ranges::count(find_kernel_declarations(file.text), kernel,
                              &KernelDeclaration::name) != 0;
  };
  return code.source &&
         (declares_it(code.source->main) || std::ranges::any_of(code.source->headers, declares_it));
}

}  // namespace

/// Unless it is told otherwise, the CPU imitates the recording's GPU.
int CodeChanger::architecture_for(const Launch& launch) const {
  return architecture_ != 0 ? architecture_
                            : architecture_to_compile_for(
                                  {.kind = "cpu", .architecture = launch.recorded_architecture});
}

Compiled CodeChanger::load_file(const Launch& launch,
                                const std::vector<std::string>& kernels) const {
  CodeRequest request{.path = *change_.file, .options_folder = ".", .kernels = kernels};
  // A replacement source is built with the recorded options, followed by the user's.
  if (launch.code->source && is_cuda_source(request.path)) {
    check_options_touch_no_files(launch.code->source->options);
    request.options = launch.code->source->options;
    request.defines = launch.code->source->defines;
  }
  request.options.insert(request.options.end(), change_.options.begin(), change_.options.end());
  return load_code(request, architecture_for(launch));
}

const Compiled& CodeChanger::rebuilt(const Launch& launch) {
  // Without recorded source there are no recorded options, so one build serves every module.
  Compiled& compiled = builds_[launch.code->source ? launch.code : nullptr];
  if (compiled.code) {
    return compiled;
  }
  if (change_.file) {
    compiled = load_file(launch, {});
  } else {
    Source source = *launch.code->source;
    check_options_touch_no_files(source.options);
    sort_options(change_.options, ".").apply_to(source);
    compiled =
        compile_source(std::move(source), architecture_for(launch), nullptr, change_.compiler);
  }
  compiled.code = codes_.share(compiled.code);
  return compiled;
}

std::optional<CodeChanger::NewKernel> CodeChanger::build(const Launch& launch) {
  if (!change_.file && !launch.code->source) {
    return std::nullopt;
  }
  const KernelName name = parse_kernel_name(launch.kernel);
  Compiled compiled = rebuilt(launch);
  if (change_.file && name.qualified != name.scoped && mentions(*compiled.code, name.base)) {
    compiled = load_file(launch, {name.qualified});
    compiled.code = codes_.share(compiled.code);
  }

  const std::shared_ptr<const Code> code = compiled.code;
  if (const auto made = compiled.symbols.find(name.qualified); made != compiled.symbols.end()) {
    return NewKernel{code, made->second};
  }
  const auto facts = ModuleFacts::of(code);
  for (const std::string& wanted : {launch.kernel, name.signature, name.qualified}) {
    if (const auto matches = facts->kernel_index().match(wanted); matches.size() == 1) {
      return NewKernel{code, matches.front()};
    }
  }
  // If the file defines the kernel, running the recorded code would look like a test of the file.
  const bool is_defined =
      facts->kernel_index().match(name.qualified).size() > 1 ||
      (compiled.refusals.contains(name.qualified) && declares(*code, name.base));
  if (!change_.file || is_defined) {
    throw InputError("built that way, {} has no kernel {}. {}", code->name, name.signature,
                     list_kernels(code));
  }
  return std::nullopt;
}

void CodeChanger::prepare(const Snapshot& snapshot, std::size_t first, std::size_t end) {
  if (!change_.file || !is_triton_source(*change_.file)) {
    return;
  }
  triton_.emplace(*change_.file, change_.options, architecture_, change_.grid.has_value());
  for (std::size_t number = first; number < end; ++number) {
    triton_->add(snapshot.at(number).launch);
  }
  triton_->compile();
}

std::optional<Launch> CodeChanger::apply(const Launch& launch) {
  if (change_.is_empty()) {
    return std::nullopt;
  }
  if (triton_) {
    return triton_->apply(launch, change_.grid);
  }
  std::optional<Launch> changed = change_.keeps_code() ? launch : with_new_code(launch);
  if (changed && change_.grid) {
    const GridAndBlock given = changed->shape.as_given();
    changed->shape.given.reset();
    changed->shape.grid = *change_.grid;
    changed->shape.block = given.block;
    changed->shape = shape_in_blocks(*changed);
  }
  return changed;
}

std::optional<Launch> CodeChanger::with_new_code(const Launch& launch) {
  auto found = kernels_.find({launch.code, launch.kernel});
  const bool is_new = found == kernels_.end();
  if (is_new) {
    found = kernels_.emplace(std::pair(launch.code, launch.kernel), build(launch)).first;
  }
  if (!found->second) {
    return std::nullopt;
  }
  Launch changed = launch;
  changed.code = found->second->code;
  changed.kernel = found->second->symbol;
  carry_variables_over(changed, launch.code);
  const auto facts = ModuleFacts::of(changed.code);
  const ptx::KernelInfo& kernel = facts->kernel(changed.kernel);
  check_shape(changed.shape, kernel, changed.code->name);
  changed = with_layout_of(std::move(changed), kernel);
  if (is_new) {
    found->second->warnings = check_recorded_arguments(launch, changed.code, changed.kernel);
  }
  return changed;
}

std::vector<std::string> CodeChanger::doubts_about(const Launch& launch) const {
  const auto found = kernels_.find({launch.code, launch.kernel});
  return found == kernels_.end() ? std::vector<std::string>{} : found->second.value().warnings;
}

std::vector<std::string> CodeChanger::notes() const {
  std::vector<std::string> all = triton_ ? triton_->notes() : std::vector<std::string>{};
  for (const auto& [recorded, kernel] : kernels_) {
    if (kernel) {
      std::ranges::copy(kernel->warnings, std::back_inserter(all));
    }
  }
  return all;
}

void CodeChanger::refuse(const Launch& launch) {
  if (!change_.file) {
    throw InputError(
        "-D and --option rebuild the code from its source, and the snapshot has none for {}; give "
        "the source with --with",
        display_name(launch.kernel));
  }
  if (triton_) {
    throw InputError("{}: it defines none of the Triton kernels that are replayed, such as {}",
                     change_.file->string(), display_name(launch.kernel));
  }
  throw InputError("{}: it defines none of the kernels that are replayed, such as {}. {}",
                   change_.file->string(), parse_kernel_name(launch.kernel).signature,
                   list_kernels(load_file(launch, {}).code));
}

}  // namespace ptxstep
