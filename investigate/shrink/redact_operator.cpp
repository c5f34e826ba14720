#include "investigate/shrink/redact_operator.hpp"

#include "snapshot/model/kernel_name.hpp"

namespace ptxstep::shrink {

Launch with_operator_redacted(Launch launch) {
  if (!launch.op) {
    return launch;
  }
  auto redacted = std::make_shared<Operator>(*launch.op);
  const bool is_pytorchs = redacted->site.name.starts_with("aten::");
  // The kernel's name stays in any case.
  redacted->site = {is_pytorchs ? redacted->site.name : display_name(launch.kernel)};
  redacted->jit_arguments.clear();
  for (std::size_t i = 0; i < redacted->tensors.size(); ++i) {
    Tensor& tensor = redacted->tensors[i];
    if (!is_pytorchs) {
      tensor.argument = fmt::format("tensor{}", i);
    }
    tensor.name = tensor.argument;
  }
  launch.op = std::move(redacted);
  return launch;
}

}  // namespace ptxstep::shrink
