#pragma once

// The parameters that `--redact` may replace, and their stand-ins.

#include "replay/buffers/parameter_fields.hpp"
#include "snapshot/model/cut.hpp"

namespace ptxstep {

/// Its type, if it is a floating-point one.
std::optional<ElementType> float_type_of(const ParameterField& field);

/// The integers that may be payload. Those that could be sizes are not, since a fix is likely to
/// test one that the bug ignores.
std::vector<ParameterField> payload_integers(const Launch& launch);

/// A copy of the launch in which every byte of those fields is `byte`.
Launch with_replaced_parameters(Launch launch, std::span<const ParameterField> fields,
                                std::byte byte);

/// The replaced fields that may decide what changed code does: all but the floats that the recorded
/// code loads too, which count as its data does.
std::vector<ParameterField> parameters_to_probe(const Launch& recorded);

}  // namespace ptxstep
