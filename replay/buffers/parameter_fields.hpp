#pragma once

#include <string>
#include <vector>

#include "snapshot/model/launch.hpp"

namespace ptxstep {

/// One scalar or pointer among a launch's parameters, ready to print.
struct ParameterField {
  std::size_t parameter = 0;
  std::string name;            ///< "alpha", "args.n", or else by place: "arg2", "arg0+8".
  std::uint32_t position = 0;  ///< In the parameter bytes.
  std::uint32_t size = 0;
  std::string
      type;  ///< An element type, "pointer", or "b32" and the like where only bits are known.
  std::string value;
  std::optional<BufferOffset> target;
  bool is_known = false;  ///< Declared, or loaded by the kernel. Otherwise it may be padding.
};

/// Splits the parameters into fields: as the spec declared them, else as the PTX loads them or the
/// signature types them, else into words.
std::vector<ParameterField> parameter_fields(const Launch& launch);

/// The name of the tensor that starts there, or else "x" or "x + 16 bytes" for the buffer.
std::string describe_target(const Launch& launch, const BufferOffset& target);

}  // namespace ptxstep
