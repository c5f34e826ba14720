#pragma once

#include "check/checker_headers.inc"
#include "check/core/checker_set.hpp"

namespace ptxstep::ptx {

/// The build includes every FOLDER/NAME_checker.hpp above. Checkers get each event in this order.
using Checkers = CheckerSet<  //
    DataFlowChecker,          //
    FaultChecker,             //
    BarrierChecker,           //
    PollingChecker,           //
    ProductChecker,           //
    RegisterChecker,          //
    LockChecker,              //
    RaceChecker>;

}  // namespace ptxstep::ptx
