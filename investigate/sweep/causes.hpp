#pragma once

// The parts of the verdict. The functions that compare results may assume that the checkers found
// nothing, and that no row varies from run to run.

#include <string>
#include <vector>

#include "investigate/sweep/verdict.hpp"

namespace ptxstep::sweep {

/// Finds causes in the stages after the PTX, from the rows that run the captured code.
std::vector<Diagnosis> causes_after_ptx(const Table& table);
/// Finds causes in the stages before the PTX, from the rows that rebuild the source.
std::vector<Diagnosis> causes_before_ptx(const Table& table);

/// Finds the cause of undefined behaviour by comparing the builds with and without findings.
Diagnosis cause_of_undefined_behaviour(const Table& table, bool results_differ);

/// Adds to a front-end diagnosis whether a compiler or the source is more likely at fault. `right`
/// holds the builds that agree with the unoptimised build, and `wrong` the others.
void name_suspect(const Table& table, const std::vector<const Row*>& wrong,
                  const std::vector<const Row*>& right, Diagnosis& diagnosis);

Diagnosis between(const Table& table, Stage stage, const Row& odd, const Row& plain,
                  std::string message);

/// Like `between`, but if something other than a compiler could still be the cause, the stage is
/// Unknown and the message says why.
Diagnosis blame(const Table& table, Stage stage, const Row& odd, const Row& plain,
                const std::string& evidence, const std::string& conclusion);

}  // namespace ptxstep::sweep
