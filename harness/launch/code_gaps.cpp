#include "harness/launch/code_gaps.hpp"

#include <mutex>
#include <set>

#include "harness/compile/compiler.hpp"
#include "ptx/analysis/indirect_calls.hpp"
#include "ptx/container/call_graph.hpp"
#include "ptx/container/image.hpp"
#include "ptx/syntax/parser.hpp"
#include "snapshot/model/code_cache.hpp"

namespace ptxstep {
namespace {

struct CodeGaps {
  bool is_opaque = false;  ///< It is a fatbin with no entry of a kind that we know.
  std::set<std::string> kernels_calling_stored_pointers;
};

CodeGaps gaps_in_ptx(std::string text) {
  CodeGaps gaps;
  if (!ptx::may_call_indirectly(text)) {
    return gaps;
  }
  const ptx::Module module = ptx::parse_module(std::move(text), "PTX");
  const ptx::StoredCallFinder finder(module);
  for (const ptx::Function& function : module.functions) {
    if (function.is_kernel && function.is_defined() && finder.calls_stored_pointer(function)) {
      gaps.kernels_calling_stored_pointers.emplace(function.name);
    }
  }
  return gaps;
}

CodeGaps gaps_in_binary(ByteSpan image) {
  CodeGaps gaps{.is_opaque = ptx::image_kind(image) == ptx::ImageKind::Fatbin &&
                             !ptx::image_holds(image, ptx::ImageKind::Cubin) &&
                             !ptx::image_holds(image, ptx::ImageKind::Ptx)};
  for (const Bytes& cubin : ptx::cubins_in(image, default_architecture)) {
    gaps.kernels_calling_stored_pointers.merge(ptx::kernels_calling_stored_pointers(cubin));
  }
  return gaps;
}

CodeGaps find_code_gaps(const Code& code) {
  for (const bool from_ptx : {true, false}) {
    try {
      if (from_ptx ? code.has_ptx() : code.has_binary()) {
        return from_ptx ? gaps_in_ptx(code.ptx_text()) : gaps_in_binary(code.binary.read_all());
      }
    } catch (const InputError&) {
      // This is not an error: PTX too new to parse still runs on a GPU, and so may a binary that
      // looks damaged.
      continue;
    }
  }
  return {};
}

}  // namespace

std::vector<std::string> gaps_in_code(const std::shared_ptr<const Code>& code,
                                      const std::string& kernel) {
  // A captured program may launch kernels after static objects have been destroyed.
  static auto& mutex = *new std::mutex;
  static auto& cache = *new CodeCache<CodeGaps>;
  const std::scoped_lock lock(mutex);
  const CodeGaps& gaps = cache.get(code, [&] { return find_code_gaps(*code); });
  if (gaps.is_opaque) {
    return {"any variables of its module, whose code is in a form that ptxstep cannot read"};
  }
  if (gaps.kernels_calling_stored_pointers.contains(kernel)) {
    return {"the targets of the function pointers that it reads from memory or its parameters"};
  }
  return {};
}

}  // namespace ptxstep
