#pragma once

#include <string>

#include "base/finding.hpp"
#include "replay/result/report.hpp"

namespace ptxstep {

/// "aten::mul in model.layers.3.mlp". Empty if no operator is known.
std::string name_operator(const OperatorSite& site);

/// The lines that open a report: the operator and its module, the user's line with its text, and
/// the forward line for the backward pass. Empty if no operator is known.
std::string describe_site(const OperatorSite& site);

/// "train.py:41", without the file's folders.
std::string name_host_line(const HostLine& place);

/// Such as "launch 3 (add)".
std::string launch_title(const LaunchReport& launch, const Report& report);

}  // namespace ptxstep
