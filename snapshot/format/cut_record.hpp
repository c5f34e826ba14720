#pragma once

#include "snapshot/model/json.hpp"

namespace ptxstep {

/// Adds the launch's cut, if it has one, to its record. The record's "gaps" must already be set.
void add_cut_to_record(const Launch& launch, Json& record);

/// Reads the cut into a launch whose shape and gaps are set. Throws InputError or Json::exception.
void read_cut_from_record(const Json& record, Launch& launch);

}  // namespace ptxstep
