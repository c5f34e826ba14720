// Lets a Python program with no GPU see what capture would record of it.

#include "base/text.hpp"
#include "capture/frameworks/common/python_stack.hpp"
#include "capture/frameworks/frameworks.hpp"
#include "snapshot/model/json.hpp"

#define PROBE extern "C" __attribute__((visibility("default")))

namespace {

using namespace ptxstep;

std::vector<std::shared_ptr<OperatorRecord>> ended_operators;
std::vector<std::string> probe_warnings;
Frameworks* probed_frameworks = nullptr;
std::string probe_answer;

/// The CPU has no caching allocator, so each result's storage stands for a block.
void keep_operator(const std::shared_ptr<OperatorRecord>& record) {
  for (const OperatorRecord::Entry& entry : record->entries()) {
    const auto is_new =
        std::ranges::count(record->entries(), entry.storage, &OperatorRecord::Entry::storage) == 1;
    if (entry.argument.role == TensorRole::Output && is_new) {
      process_pools().add_block({entry.storage.begin}, entry.storage.size());
    }
  }
  ended_operators.push_back(record);
}

}  // namespace

PROBE const char* call_site() {
  static CallSites sites;
  probe_answer = join(sites.here()->frames(), "\n");
  return probe_answer.c_str();
}

PROBE void watch_frameworks() {
  probed_frameworks = new Frameworks(
      TorchDevice::Cpu,
      {.on_ended = keep_operator,
       .on_gradients_named = [] {},
       .on_given_up = [](const std::string& text) { probe_warnings.push_back(text); }});
  probed_frameworks->look_for_new_ones();
}

/// Takes the place of a kernel's launch from Python.
PROBE void launch() { ended_operators.push_back(probed_frameworks->caller().op); }

/// Call it through `ctypes.PyDLL`, which keeps the GIL.
PROBE void watch_cupy() { probed_frameworks->watch_cupy(); }

/// Takes the place of a launch whose parameters have these sizes and lie one after another.
PROBE void launch_with(const std::byte* bytes, const std::uint32_t* sizes, std::size_t count) {
  std::vector<ParameterPlace> layout;
  std::uint32_t end = 0;
  for (const std::uint32_t size : std::span(sizes, count)) {
    layout.push_back({std::exchange(end, end + size), size});
  }
  Caller caller = probed_frameworks->caller();
  probed_frameworks->add_arguments(caller, {layout, {bytes, end}});
  ended_operators.push_back(caller.op);
}

PROBE std::uint64_t size_of_block_at(std::uint64_t address) {
  return process_pools().block_at({address}).value_or(PoolRange()).size;
}

PROBE const char* take_operators() {
  Json operators = Json::array();
  for (const auto& record : std::exchange(ended_operators, {})) {
    operators.push_back(record->describe(process_pools()));
  }
  probe_answer = dump_json({{"operators", operators}, {"warnings", probe_warnings}});
  return probe_answer.c_str();
}

PROBE const void* first_argument_of(const char* function) {
  PyObject* found = nullptr;
  find_first_arguments(function, {&found, 1});
  return found;
}
