// Prints the sums of a PTX file that the CPU fuses, for contraction_rate.py: each one's line, and
// which of its two sources is the product.

#include <cstdio>

#include "base/error.hpp"
#include "base/files.hpp"
#include "ptx/analysis/contraction.hpp"
#include "ptx/syntax/parser.hpp"

namespace ptxstep {
namespace {

void list_contractions(const fs::path& path) {
  const ptx::Module module = ptx::parse_module(read_file(path), path.string());
  for (const ptx::Function& function : module.functions) {
    if (!function.is_defined()) {
      continue;
    }
    const ptx::Body body = ptx::parse_body(module, function);
    for (const auto& [position, sum] : find_contractions(body, ordered_blocks(body)).sums) {
      fmt::print("{} {}\n", body.instructions[position].line, sum.operand);
    }
  }
}

}  // namespace
}  // namespace ptxstep

int main(int count, char** words) {
  if (count != 2) {
    std::fputs("usage: list_contractions FILE.ptx\n", stderr);
    return 2;
  }
  try {
    ptxstep::list_contractions(words[1]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "list_contractions: %s\n", error.what());
    return 2;
  }
  return 0;
}
