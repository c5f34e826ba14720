#include "harness/launch/kernel_lookup.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/compile/source_text.hpp"
#include "harness/launch/loose_kernel_names.hpp"
#include "harness/launch/module_facts.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

std::vector<KernelDeclaration> kernel_templates(const Code& code) {
  if (!code.source) {
    return {};
  }
  std::vector<KernelDeclaration> found = find_kernel_declarations(code.source->main.text);
  for (const SourceFile& header : code.source->headers) {
    std::ranges::move(find_kernel_declarations(header.text), std::back_inserter(found));
  }
  std::erase_if(found, [](const KernelDeclaration& each) { return each.template_head.empty(); });
  return found;
}

std::string as_indented_lines(const std::vector<std::string>& lines) {
  constexpr std::size_t max_lines = 20;
  return "\n  " + join_at_most(lines, "\n  ", max_lines);
}

std::vector<std::string> signatures_of(const std::vector<std::string>& symbols) {
  std::vector<std::string> signatures;
  signatures.reserve(symbols.size());
  for (const std::string& symbol : symbols) {
    signatures.push_back(parse_kernel_name(symbol).signature);
  }
  return signatures;
}

std::string why_not_found(const Compiled& compiled, const std::string& wanted,
                          const std::vector<std::string>& symbols) {
  const std::string base = parse_kernel_name(wanted).base;
  std::vector<std::string> bases;
  for (const KernelDeclaration& declaration : kernel_templates(*compiled.code)) {
    if (declaration.name == base) {
      const auto refusal = compiled.refusals.find(parse_kernel_name(wanted).qualified);
      return refusal != compiled.refusals.end()
                 ? fmt::format(" ({}).", refusal->second)
                 : fmt::format("; it is a template, so give its arguments, as in {}<...>.", wanted);
    }
    bases.push_back(declaration.name);
  }
  for (const std::string& symbol : symbols) {
    bases.push_back(parse_kernel_name(symbol).base);
  }
  const std::string hint = std::ranges::count(bases, base) == 0 ? did_you_mean(base, bases) : "";
  return hint.empty() ? "." : hint;
}

}  // namespace

std::string list_kernels(const std::shared_ptr<const Code>& code) {
  std::vector<std::string> lines = signatures_of(ModuleFacts::of(code)->kernel_symbols());
  std::ranges::sort(lines);
  for (const KernelDeclaration& declaration : kernel_templates(*code)) {
    lines.push_back(fmt::format("{} {}({})", declaration.template_head, declaration.name,
                                join(declaration.parameters, ", ")));
  }
  return lines.empty() ? "It has no kernels." : "Its kernels are:" + as_indented_lines(lines);
}

std::string find_kernel_symbol(const Compiled& compiled, const std::string& wanted,
                               std::string_view place) {
  if (const auto made = compiled.symbols.find(parse_kernel_name(wanted).qualified);
      made != compiled.symbols.end()) {
    return made->second;
  }
  const std::string& file = compiled.code->name;
  const auto facts = ModuleFacts::of(compiled.code);
  std::vector<std::string> matches =
      wanted.empty() ? facts->kernel_symbols() : facts->kernel_index().match(wanted);
  if (matches.empty()) {
    matches = match_kernels_loosely(wanted, facts->kernel_symbols());
  }
  if (matches.size() == 1) {
    return matches.front();
  }
  if (wanted.empty()) {
    throw InputError("{}: say which kernel of {} to launch. {}", place, file,
                     list_kernels(compiled.code));
  }
  if (matches.empty()) {
    throw InputError("{}: {} has no kernel '{}'{} {}", place, file, wanted,
                     why_not_found(compiled, wanted, facts->kernel_symbols()),
                     list_kernels(compiled.code));
  }
  throw InputError("{}: '{}' could be any of these kernels of {}; give one in full:{}", place,
                   wanted, file, as_indented_lines(signatures_of(matches)));
}

}  // namespace ptxstep
