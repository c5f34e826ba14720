// Runs the launches that launches.cpp describes, each from its recorded inputs, and compares what
// they do with the recording. README.md says how to build and use it.

#include <cstdlib>

#include <sys/resource.h>

#include "support/buffers.hpp"

namespace {

constexpr const char* usage =
    "usage: reproduce [--launch N] [--relocate | --in-place] [--timeout SECONDS]\n"
    "  --launch N         run only that launch\n"
    "  --relocate         give each buffer an allocation of its own, and move pointers to it\n"
    "  --in-place         keep the recorded addresses, even under compute-sanitizer or ncu\n"
    "  --timeout SECONDS  when a launch counts as hung (default: never, unless it hung before)\n"
    "Exit status: 0 the same as the recording, 1 a difference or a fault, 2 could not check.";

struct Options {
  std::vector<const Launch*> launches = recording.launches;
  bool relocate = false;
  double timeout = -1;
};

enum class Verdict { Same, Wrong, NotChecked, Faulted };

double number_in(const char* word) {
  char* end = nullptr;
  const double number = word != nullptr ? std::strtod(word, &end) : -1;
  if (!(number >= 0) || end == word || *end != '\0') {
    throw std::runtime_error(std::string("expected a number\n") + usage);
  }
  return number;
}

const Launch* launch_numbered(double number) {
  for (const Launch* launch : recording.launches) {
    if (static_cast<double>(launch->number) == number) {
      return launch;
    }
  }
  throw std::runtime_error("launches.cpp has no launch of that number");
}

/// compute-sanitizer sees only whole mappings at the recorded addresses, and so misses small
/// overruns. ncu is given ordinary allocations too, as in the programs that it is made for.
bool is_under_sanitizer_or_profiler() {
  return std::getenv("NV_SANITIZER_INJECTION_PORT_BASE") != nullptr ||
         std::getenv("NV_SANITIZER_INJECTION_PORT_RANGE_BEGIN") != nullptr ||
         std::getenv("NV_COMPUTE_PROFILER_PERFWORKS_DIR") != nullptr;
}

Options read_options(char** words) {
  Options options;
  options.relocate = is_under_sanitizer_or_profiler();
  while (*++words != nullptr) {
    const std::string word = *words;
    if (word == "--relocate" || word == "--in-place") {
      options.relocate = word == "--relocate";
    } else if (word == "--timeout") {
      options.timeout = number_in(*++words);
    } else if (word == "--launch") {
      options.launches = {launch_numbered(number_in(*++words))};
    } else if (word == "--help" || word == "-h") {
      std::puts(usage);
      std::exit(0);
    } else {
      throw std::runtime_error("there is no option " + word + "\n" + usage);
    }
  }
  return options;
}

CUdevice open_gpu() {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CHECKED(cuInit, 0);
  CHECKED(cuDeviceGet, &device, 0);
  CHECKED(cuDevicePrimaryCtxRetain, &context, device);
  CHECKED(cuCtxSetCurrent, context);
  return device;
}

/// A new process gets another layout. With no limit on its stack, its mappings start far lower.
[[noreturn]] void start_again_elsewhere(char** words) {
  constexpr int max_attempts = 6;
  constexpr rlim_t usual_stack = 8 << 20;
  const char* const so_far = std::getenv("REPRODUCE_ATTEMPT");
  const int attempt = so_far != nullptr ? std::atoi(so_far) : 1;
  if (rlimit stack{}; attempt < max_attempts && getrlimit(RLIMIT_STACK, &stack) == 0) {
    stack.rlim_cur = attempt % 2 == 1 ? stack.rlim_max : usual_stack;
    setrlimit(RLIMIT_STACK, &stack);
    setenv("REPRODUCE_ATTEMPT", std::to_string(attempt + 1).c_str(), 1);
    execv(own_path().c_str(), words);
  }
  throw std::runtime_error("the driver will not give the recorded addresses; try --relocate");
}

bool recorded_fault_is(const Launch& launch, const char* kind) {
  return launch.fault != nullptr && std::strcmp(launch.fault, kind) == 0;
}

CUresult wait_for(const Launch& launch, double timeout) {
  const double seconds = timeout >= 0 ? timeout : launch.timeout;
  for (double waited = 0; seconds > 0 && DRIVER(cuStreamQuery)(nullptr) == CUDA_ERROR_NOT_READY;
       waited += 0.01) {
    if (waited >= seconds) {
      return CUDA_ERROR_LAUNCH_TIMEOUT;
    }
    usleep(10'000);
  }
  return DRIVER(cuStreamSynchronize)(nullptr);
}

Bytes parameters_of(const Launch& launch) {
  Bytes bytes;
  for (const unsigned offset : launch.parameter_offsets) {
    bytes.resize(std::max<std::size_t>(bytes.size(), offset));
  }
  for (const Argument& argument : launch.arguments) {
    bytes.resize(std::max<std::size_t>(bytes.size(), argument.offset + 8));
    std::memcpy(&bytes[argument.offset], &argument.bits, std::min(argument.size, 8U));
  }
  return bytes;
}

Verdict say(const Launch& launch, Verdict verdict, const std::string& text) {
  const bool is_in_doubt = launch.lacks != nullptr && launch.fault == nullptr &&
                           (verdict == Verdict::Wrong || verdict == Verdict::Faulted);
  std::printf("launch %s (%s): %s\n", std::to_string(launch.number).c_str(), launch.name,
              text.c_str());
  for (const char* finding : launch.findings) {
    std::printf("  recorded: %s\n", finding);
  }
  if (launch.kept != nullptr) {
    std::printf("  the recording was shrunk to %s\n", launch.kept);
  }
  if (is_in_doubt) {
    std::printf("  this may be only because the recording lacks %s\n", launch.lacks);
  }
  return is_in_doubt && verdict == Verdict::Wrong ? Verdict::NotChecked : verdict;
}

Verdict judge_fault(const Launch& launch, CUresult result) {
  const char* const kind = fault_kind(result);
  if (kind == nullptr) {
    check(result, ("launch " + std::to_string(launch.number)).c_str());
  }
  return say(launch, Verdict::Faulted,
             std::string(kind) + " (" + error_name(result) + ")" +
                 (recorded_fault_is(launch, kind) ? ", as recorded" : ""));
}

Verdict judge_memory(const Launch& launch, const Buffers& buffers, const Mappings& mappings) {
  if (const std::uint64_t stray = mappings.first_stray_store(); stray != 0) {
    return say(launch, Verdict::Wrong, "out-of-bounds: it stored " + buffers.describe_stray(stray));
  }
  if (launch.fault != nullptr) {
    return say(launch, Verdict::Wrong,
               std::string("it ran to its end, but the recording ended in ") + launch.fault +
                   "; compute-sanitizer sees faults that the GPU lets pass");
  }
  if (launch.has_no_outputs) {
    return say(launch, Verdict::NotChecked, "not checked: the recording stopped while it ran");
  }
  std::string differences;
  for (const std::string& line : buffers.differences()) {
    differences += "\n  " + line;
  }
  if (!differences.empty()) {
    return say(launch, Verdict::Wrong, "differs from the recording" + differences);
  }
  if (launch.makes_nan) {
    return say(launch, Verdict::Wrong, "nan, as recorded");
  }
  if (launch.needs_a_checker) {
    return say(launch, Verdict::NotChecked,
               "not checked: its outputs are as recorded, but only a checker such as "
               "compute-sanitizer can see the recorded finding");
  }
  return say(launch, Verdict::Same, "the same outputs as the recording");
}

Verdict run(const Launch& launch, CUdevice device, const Options& options) {
  const Mappings mappings(device, options.relocate ? std::vector<Range>() : allocations_of(launch));
  Module& module = Module::of(*launch.code);
  const Buffers buffers(launch, module, options.relocate);
  buffers.fill();
  Bytes parameters = parameters_of(launch);
  buffers.move_pointers(parameters);

  CUresult result = module.start(launch, parameters);
  if (result == CUDA_SUCCESS) {
    result = wait_for(launch, options.timeout);
  }
  if (result == CUDA_SUCCESS) {
    // This also prints what the kernel printed.
    result = DRIVER(cuCtxSynchronize)();
  }
  if (result != CUDA_SUCCESS) {
    return judge_fault(launch, result);
  }
  const Verdict verdict = judge_memory(launch, buffers, mappings);
  buffers.release();
  mappings.release();
  return verdict;
}

int run_all(CUdevice device, const Options& options) {
  char name[256] = "";
  CHECKED(cuDeviceGetName, name, sizeof name, device);
  std::printf("recorded on %s; running on %s\n", recording.device, name);
  if (options.relocate) {
    std::puts(
        "note: each buffer has an allocation of its own, and aligned pointers into it were moved; "
        "if the kernel uses other pointers, add --in-place");
  }
  bool any_wrong = false;
  bool any_unchecked = false;
  for (const char* caveat : recording.caveats) {
    std::printf("not checked: %s\n", caveat);
    any_unchecked = true;
  }
  for (const Launch* launch : options.launches) {
    const Verdict verdict = run(*launch, device, options);
    if (verdict == Verdict::Faulted) {
      if (launch != options.launches.back()) {
        std::puts("nothing can run after a fault; --launch N runs a later launch");
      }
      return any_wrong || launch->fault != nullptr || launch->lacks == nullptr ? 1 : 2;
    }
    any_wrong = any_wrong || verdict == Verdict::Wrong;
    any_unchecked = any_unchecked || verdict == Verdict::NotChecked;
  }
  return any_wrong ? 1 : any_unchecked ? 2 : 0;
}

}  // namespace

int main(int /*count*/, char** words) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  try {
    const Options options = read_options(words);
    const CUdevice device = open_gpu();
    if (!options.relocate && !reserve_addresses(options.launches)) {
      start_again_elsewhere(words);
    }
    const int status = run_all(device, options);
    if (DRIVER(cuStreamQuery)(nullptr) == CUDA_ERROR_NOT_READY) {
      // An orderly exit would wait for the hung kernel.
      std::_Exit(status);
    }
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "reproduce: %s\n", error.what());
    return 2;
  }
}
