#pragma once

// A program for the tests to capture: `scenarios KERNELS.ptx SCENARIO [WORD...]`. It checks its own
// results, and uses only the Driver API, so that it runs on a GPU and on the stand-in alike.

#include <array>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include <cuda.h>

namespace scenarios {

constexpr int status_after_fault = 3;
constexpr int status_after_wrong_result = 70;

/// Defining one of these adds a scenario.
struct Scenario {
  Scenario(const char* name, void (*run)()) noexcept;
};

/// Whether the word is on the command line.
bool is_asked(std::string_view word);
/// The command that starts another scenario with the same kernels.
std::vector<std::string> command_for(const std::string& scenario);
const std::string& kernels_path();

using Place = std::source_location;
void expect(bool condition, Place place = Place::current());
void expect_result(CUresult result, CUresult expected, Place place = Place::current());
void must(CUresult result, Place place = Place::current());

void sleep_for(int milliseconds);
/// Writes this process's number to a file of that name, for the test or another process to see.
void announce(const std::string& name);
void await(const std::string& name);

int start_process(const std::vector<std::string>& command);
void expect_success_of(int process);

}  // namespace scenarios
