#include "harness/launch/code_gaps.hpp"

#include "base/text.hpp"

namespace ptxstep {

std::vector<std::string> gaps_in_code(const std::shared_ptr<const Code>& code,
                                      const std::string& /*kernel*/) {
  if (contains(code->ptx_text(), ".callprototype")) {
    return {"its module calls through function pointers, which hold only in the recorded process"};
  }
  return {};
}

}  // namespace ptxstep
