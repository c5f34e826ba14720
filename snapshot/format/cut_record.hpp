#pragma once

#include "snapshot/model/json.hpp"

namespace ptxstep {

/// Adds the launch's cut, if it has one, to its record, which has its gaps already.
void add_cut_to_record(const Launch& launch, Json& record);

/// The reverse, for a launch that has its shape and gaps. Throws InputError or Json::exception.
void read_cut_from_record(const Json& record, Launch& launch);

}  // namespace ptxstep
