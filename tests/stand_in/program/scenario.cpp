#include "scenario.hpp"

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <map>

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace scenarios {
namespace {

std::vector<std::string> command_line;

std::map<std::string, void (*)()>& all_scenarios() {
  static std::map<std::string, void (*)()> all;
  return all;
}

}  // namespace

Scenario::Scenario(const char* name, void (*run)()) noexcept { all_scenarios()[name] = run; }

bool is_asked(std::string_view word) {
  return std::find(command_line.begin() + 3, command_line.end(), word) != command_line.end();
}

std::vector<std::string> command_for(const std::string& scenario) {
  return {command_line[0], kernels_path(), scenario};
}

const std::string& kernels_path() { return command_line[1]; }

void expect(bool condition, Place place) {
  if (!condition) {
    std::fprintf(stderr, "%s:%u: wrong\n", place.file_name(), place.line());
    ::_exit(status_after_wrong_result);
  }
}

void expect_result(CUresult result, CUresult expected, Place place) {
  if (result != expected) {
    std::fprintf(stderr, "the driver gave %d, not %d\n", result, expected);
    expect(false, place);
  }
}

void must(CUresult result, Place place) { expect_result(result, CUDA_SUCCESS, place); }

void sleep_for(int milliseconds) {
  timespec left{milliseconds / 1000, milliseconds % 1000 * 1'000'000L};
  while (::nanosleep(&left, &left) != 0) {
  }
}

void announce(const std::string& name) {
  const std::string partial = name + ".partial";
  std::FILE* file = std::fopen(partial.c_str(), "w");
  expect(file != nullptr && std::fprintf(file, "%d", ::getpid()) > 0 && std::fclose(file) == 0 &&
         std::rename(partial.c_str(), name.c_str()) == 0);
}

void await(const std::string& name) {
  for (int waited = 0; ::access(name.c_str(), F_OK) != 0; waited += 5) {
    expect(waited < 60'000);
    sleep_for(5);
  }
}

int start_process(const std::vector<std::string>& command) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(),
                         [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  pid_t process = 0;
  expect(::posix_spawn(&process, words[0], nullptr, nullptr, words.data(), environ) == 0);
  return process;
}

void expect_success_of(int process) {
  int status = 0;
  expect(::waitpid(process, &status, 0) == process && status == 0);
}

}  // namespace scenarios

int main(int count, char** words) {
  using namespace scenarios;
  command_line.assign(words, words + count);
  expect(count >= 3 && all_scenarios().contains(words[2]));
  all_scenarios()[words[2]]();
}
