#pragma once

// The parts of the verdict. Those that compare results may assume that the checkers found nothing
// and that no row varies.

#include <string>
#include <vector>

#include "investigate/sweep/verdict.hpp"

namespace ptxstep::sweep {

/// From the rows that stand for the captured PTX: what lies after it.
std::vector<Diagnosis> causes_after_ptx(const Table& table);
/// From the rows that rebuild the source: what lies before it.
std::vector<Diagnosis> causes_before_ptx(const Table& table);

/// From the builds in which the checkers found something, and those in which they did not.
Diagnosis cause_of_misdeeds(const Table& table, bool results_differ);

/// Makes a diagnosis of the front end say whether a compiler or the source is more likely at fault.
/// `right` are the builds that do what the unoptimised one does, and `wrong` the others.
void name_suspect(const Table& table, const std::vector<const Row*>& wrong,
                  const std::vector<const Row*>& right, Diagnosis& diagnosis);

Diagnosis between(const Table& table, Stage stage, const Row& odd, const Row& plain,
                  std::string message);

/// As `between`, unless something other than a compiler could still be the cause: then the stage is
/// unknown, and the message says what stands in the way.
Diagnosis blame(const Table& table, Stage stage, const Row& odd, const Row& plain,
                const std::string& evidence, const std::string& conclusion);

}  // namespace ptxstep::sweep
