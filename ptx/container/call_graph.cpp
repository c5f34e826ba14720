#include "ptx/container/call_graph.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "ptx/container/cubin.hpp"
#include "ptx/container/elf.hpp"

namespace ptxstep::ptx {
namespace {

/// The .nv.callgraph section has four lists of pairs. Each list starts with the pair (0, marker).
/// Functions are given by their symbol table indices, and prototypes by numbers.
struct CubinCallGraph {
  using Pairs = std::multimap<std::uint32_t, std::uint32_t>;
  Pairs calls;           ///< Caller and callee.
  Pairs prototypes;      ///< Each function whose address is taken, and its prototype.
  Pairs indirect_calls;  ///< Caller and prototype.
  Pairs references;  ///< A function, and a function whose address it takes or reads from a table.

  explicit CubinCallGraph(ByteSpan section) {
    const std::map<std::int32_t, Pairs*> lists{
        {-1, &calls}, {-2, &prototypes}, {-3, &indirect_calls}, {-4, &references}};
    Pairs* list = nullptr;
    for (std::size_t at = 0; at + 8 <= section.size(); at += 8) {
      if (const auto first = load<std::uint32_t>(section, at); first == 0) {
        const auto found = lists.find(load<std::int32_t>(section, at + 4));
        list = found == lists.end() ? nullptr : found->second;
      } else if (list != nullptr) {
        list->emplace(first, load<std::uint32_t>(section, at + 4));
      }
    }
  }

  static void add_paired(const Pairs& pairs, std::uint32_t first, std::set<std::uint32_t>& to) {
    for (auto [each, end] = pairs.equal_range(first); each != end; ++each) {
      to.insert(each->second);
    }
  }

  /// Whether the kernel can reach an indirect call that has no known target. `supplied` has the
  /// prototypes for which the loader provides a target.
  bool has_unsupplied_call(std::uint32_t kernel, std::set<std::uint32_t> supplied) const {
    std::set<std::uint32_t> called;
    std::set<std::uint32_t> referenced;
    std::set<std::uint32_t> reached;
    for (std::set pending{kernel}; !pending.empty();) {
      const std::uint32_t function = pending.extract(pending.begin()).value();
      if (reached.insert(function).second) {
        add_paired(calls, function, pending);
        add_paired(indirect_calls, function, called);
        add_paired(references, function, referenced);
      }
    }
    for (const std::uint32_t function : referenced) {
      add_paired(prototypes, function, supplied);
    }
    return !std::ranges::includes(supplied, called);
  }
};

/// Returns the functions in vtables, and in other tables that a kernel can reach by a pointer.
std::set<std::string> functions_behind_pointers(const ModuleInfo& info) {
  std::set<std::string_view> pointed_to;
  for (const VariableInfo& variable : info.variables) {
    for (const Relocation& word : variable.relocations) {
      pointed_to.insert(word.symbol);
    }
  }
  std::set<std::string> functions;
  for (const VariableInfo& variable : info.variables) {
    for (const Relocation& word : variable.relocations) {
      if (word.is_function &&
          (variable.name.starts_with("_ZTV") || pointed_to.contains(variable.name))) {
        functions.insert(word.symbol);
      }
    }
  }
  return functions;
}

}  // namespace

std::set<std::string> kernels_calling_stored_pointers(ByteSpan cubin) {
  const ElfFile file(cubin);
  const auto section = std::ranges::find(file.sections(), ".nv.callgraph", &ElfSection::name);
  const CubinCallGraph graph(section == file.sections().end() ? ByteSpan() : section->bytes);
  if (graph.indirect_calls.empty()) {
    return {};
  }
  const ModuleInfo info = describe_cubin(cubin);
  const std::vector<ElfSymbol> symbols = file.symbols();
  const std::set<std::string> reachable = functions_behind_pointers(info);
  std::map<std::string_view, std::uint32_t> places;
  std::set<std::uint32_t> supplied;
  for (std::uint32_t i = 0; i < symbols.size(); ++i) {
    places.emplace(symbols[i].name, i);
    if (reachable.contains(std::string(symbols[i].name))) {
      CubinCallGraph::add_paired(graph.prototypes, i, supplied);
    }
  }
  std::set<std::string> kernels;
  for (const KernelInfo& kernel : info.kernels) {
    if (graph.has_unsupplied_call(places.at(kernel.name), supplied)) {
      kernels.insert(kernel.name);
    }
  }
  return kernels;
}

}  // namespace ptxstep::ptx
