// The extension ptxstep._core. Descriptions pass as JSON, in the forms that reports and snapshots
// have, and the package gives them their types. python/ptxstep/_core.pyi declares what is here.

#include <cfenv>
#include <mutex>

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "cli/commands/reports.hpp"
#include "cli/common/command.hpp"
#include "cli/common/shared_options.hpp"
#include "python/core/array_launch.hpp"
#include "python/core/snapshot_arrays.hpp"
#include "report/html/report_page.hpp"
#include "report/render/render.hpp"

namespace nb = nanobind;

namespace ptxstep::python {
namespace {

using Words = std::vector<std::string>;
using HostBytes = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Held during each call of the core. Other Python threads run meanwhile, but not in the core,
/// whose caches have no locks. PyTorch may have set subnormals to flush, which would change bits.
class CoreCall {
 public:
  CoreCall() {
    std::fegetenv(&callers_environment_);
    std::fesetenv(FE_DFL_ENV);
  }
  CoreCall(const CoreCall&) = delete;
  CoreCall& operator=(const CoreCall&) = delete;
  ~CoreCall() { std::fesetenv(&callers_environment_); }

 private:
  static inline std::mutex core_mutex;
  nb::gil_scoped_release release_;
  std::lock_guard<std::mutex> lock_{core_mutex};
  std::fenv_t callers_environment_{};
};

Report report_of_command(const std::string& name, const Words& words) {
  using Work = Report (*)(const Arguments&);
  static const std::map<std::string, std::pair<CliCommand (*)(), Work>> commands{
      {"run", {run_command_line, report_of_run}},
      {"replay", {replay_command_line, report_of_replay}},
      {"diff", {diff_command_line, report_of_diff}},
      {"step", {step_command_line, report_of_step}},
      {"sweep", {sweep_command_line, report_of_sweep}}};
  const auto& [describe, work] = commands.at(name);
  Options options = describe().options;
  options.push_back({keep_contents_option, "", ""});
  Words all_words = words;
  all_words.insert(all_words.begin(), fmt::format("--{}", keep_contents_option));
  return work(Arguments(options, all_words));
}

FinishedLaunch launch_on_arrays(Kernel& kernel, const std::string& request,
                                const std::vector<HostBytes>& arrays) {
  std::vector<MutableByteSpan> memories;
  memories.reserve(arrays.size());
  for (const HostBytes& array : arrays) {
    // The request says which of them may be written.
    memories.push_back(
        std::as_writable_bytes(std::span(const_cast<std::uint8_t*>(array.data()), array.size())));
  }
  const CoreCall call;
  return kernel.launch(Json::parse(request), memories);
}

std::optional<std::pair<nb::bytearray, std::string>> read_recorded_array(
    const RecordedLaunch& recorded, const std::string& name, bool before) {
  std::optional<RecordedArray> array;
  {
    const CoreCall call;
    array = read_array(recorded, name, before);
  }
  if (!array) {
    return std::nullopt;
  }
  nb::bytearray bytes;
  bytes.resize(array->bytes.size());
  array->bytes.read(0, {static_cast<std::byte*>(bytes.data()), bytes.size()});
  return std::pair(std::move(bytes), dump_json(array->layout));
}

/// NumPy cannot export the types that it lacks, so they come as their bits and DLPack's code.
nb::ndarray<nb::array_api> with_dlpack_type(const nb::ndarray<nb::ro, nb::device::cpu>& bits,
                                            nb::handle owner, std::uint8_t code) {
  const std::vector<std::size_t> shape(bits.shape_ptr(), bits.shape_ptr() + bits.ndim());
  return {const_cast<void*>(bits.data()),
          bits.ndim(),
          shape.data(),
          owner,
          bits.stride_ptr(),
          nb::dlpack::dtype{code, bits.dtype().bits, 1},
          nb::device::cpu::value};
}

void bind_errors(nb::module_& module) {
  const nb::exception<Error> error(module, "Error");
  const nb::exception<InputError> input(module, "InputError",
                                        nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<UnsupportedError> unsupported(module, "UnsupportedError", error);
}

void bind_reports(nb::module_& module) {
  const nb::call_guard<CoreCall> in_core;
  nb::class_<Report>(module, "Report")
      .def("text", render_text, in_core)
      .def("json", render_json, in_core)
      .def(
          "html",
          [](const Report& report, const std::string& command) {
            return html::render_page(report_page(report), {command, command});
          },
          in_core)
      .def_rw("next_command", &Report::next_command);
  module.def("report_of_command", report_of_command, in_core);
}

void bind_snapshots(nb::module_& module) {
  const nb::call_guard<CoreCall> in_core;
  nb::class_<RecordedLaunch>(module, "RecordedLaunch")
      .def(
          "describe", [](const RecordedLaunch& each) { return dump_json(describe_launch(each)); },
          in_core)
      .def("read", read_recorded_array);
  nb::class_<Snapshot>(module, "Snapshot")
      .def(nb::init<std::string>(), in_core)
      .def("size", &Snapshot::size)
      .def("at", &Snapshot::at, in_core)
      .def("device", [](const Snapshot& snapshot) { return to_string(snapshot.origin().device); })
      .def("notes", [](const Snapshot& snapshot) {
        Words notes = snapshot.notes();
        if (!snapshot.is_finished()) {
          notes.push_back(snapshot.unfinished_message());
        }
        return notes;
      });
}

void bind_launches(nb::module_& module) {
  const nb::call_guard<CoreCall> in_core;
  nb::class_<FinishedLaunch>(module, "FinishedLaunch")
      .def("report", [](const FinishedLaunch& finished) { return finished.report; })
      .def("has_faulted",
           [](const FinishedLaunch& finished) { return finished.outcome.fault.has_value(); })
      .def("changed_buffers",
           [](const FinishedLaunch& finished) {
             std::vector<std::string> names;
             names.reserve(finished.outcome.changed.size());
             for (const auto& [index, contents] : finished.outcome.changed) {
               names.push_back(finished.launch.buffers.at(index).name);
             }
             return names;
           })
      .def(
          "save",
          [](FinishedLaunch& finished, const std::string& folder, bool overwrite) {
            finished.save(folder, overwrite);
          },
          in_core);
  nb::class_<Kernel>(module, "Kernel")
      .def_static(
          "from_file",
          [](const std::string& request, const Words& words) {
            return Kernel::from_file(Json::parse(request), words);
          },
          in_core)
      .def_static("from_triton",
                  [](const std::string& request, const nb::bytes& cubin, const Words& words) {
                    const ByteSpan image(static_cast<const std::byte*>(cubin.data()), cubin.size());
                    const CoreCall call;
                    return Kernel::from_triton(Json::parse(request), image, words);
                  })
      .def(
          "parameters", [](const Kernel& kernel) { return dump_json(kernel.parameters()); },
          in_core)
      .def("launch", launch_on_arrays);
  module.def("describe_gpu_model",
             [](const Words& words) { return dump_json(describe_gpu_model(words)); });
}

}  // namespace
}  // namespace ptxstep::python

NB_MODULE(_core, module) {
  using namespace ptxstep::python;
  module.attr("version") = PTXSTEP_VERSION;
  // A cache or a traceback may hold objects until the interpreter exits, which is no leak.
  nb::set_leak_warnings(false);
  bind_errors(module);
  bind_reports(module);
  bind_snapshots(module);
  bind_launches(module);
  module.def("with_dlpack_type", with_dlpack_type);
}
