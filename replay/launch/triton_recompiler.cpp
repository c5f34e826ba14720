#include "replay/launch/triton_recompiler.hpp"

#include <algorithm>

#include "base/own_files.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/launch/signature.hpp"
#include "snapshot/model/launch_tensors.hpp"

namespace ptxstep {
namespace {

/// The exit status of recompile.py under a Python that cannot import Triton.
constexpr int has_no_triton = 3;

/// The folder of the Python package, of which only the part that needs no extension is used.
fs::path find_python_sources() {
  const fs::path installed = own_prefix().value_or("/") / "lib/ptxstep/python";
  for (const fs::path& folder : {own_folder(), own_folder() / "python/ptxstep", installed}) {
    if (fs::exists(folder / "_triton/recompile.py")) {
      return folder;
    }
  }
  throw SystemError("ptxstep's Python files are missing from {}", installed.string());
}

std::vector<fs::path> pythons_to_try() {
  if (const auto named = environment_variable("PTXSTEP_PYTHON")) {
    return {*named};
  }
  std::vector<fs::path> pythons;
  for (const auto& python : {find_on_path("python3"), find_on_path("python")}) {
    if (python) {
      pythons.push_back(*python);
    }
  }
  // The environment that holds ptxstep counts even if it is not activated.
  if (const auto prefix = own_prefix(); prefix && fs::exists(*prefix / "bin/python3")) {
    pythons.insert(*prefix == "/usr" ? pythons.end() : pythons.begin(), *prefix / "bin/python3");
  }
  return pythons;
}

/// The script reads request.json from the folder, and leaves answer.json and the code there.
Json ask_triton(const Json& request, const TemporaryFolder& folder, const fs::path& file) {
  write_file(folder / "request.json", dump_json(request));
  std::vector<std::string> tried;
  for (const fs::path& python : pythons_to_try()) {
    const CommandResult ran = run_command(
        {.arguments = {python, "-B", find_python_sources() / "_triton/start.py", folder.path()},
         .environment = {{"TRITON_INTERPRET", std::nullopt}}});
    if (ran.status.code == has_no_triton) {
      tried.push_back(python);
      continue;
    }
    if (!fs::exists(folder / "answer.json")) {
      throw SystemError("{}: {} ended with {} while compiling it\n{}", file.string(),
                        python.string(), to_string(ran.status), trim(ran.errors));
    }
    Json answer = Json::parse(read_file(folder / "answer.json"));
    if (answer.contains("error")) {
      throw InputError("{}: {}", file.string(), answer.at("error").get<std::string>());
    }
    return answer;
  }
  throw SystemError(
      "{}: compiling it needs a Python that has Triton{}; run `pip install triton`, or name such a "
      "Python in PTXSTEP_PYTHON",
      file.string(), tried.empty() ? "" : ", unlike " + join(tried, " and "));
}

Json recorded_parameters(const Launch& launch) {
  const ptx::KernelInfo* kernel = ModuleFacts::of(launch.code)->find_kernel(launch.kernel);
  Json parameters = Json::array();
  for (std::size_t i = 0; i < launch.parameters.size(); ++i) {
    const bool is_float = kernel != nullptr && i < kernel->parameters.size() &&
                          !is_integer(kernel->parameters[i].type.value_or(ElementType::U8));
    parameters.push_back(
        {{"bytes", to_bytes(launch.bytes_of(launch.parameters[i]))}, {"is_float", is_float}});
  }
  return parameters;
}

/// Returns memory for the tensor maps that a kernel makes: the recorded scratch, if it will do.
DeviceAddress provide_scratch(Launch& launch, const Launch& recorded, std::uint64_t size) {
  const AddressMap addresses(recorded.buffers);
  for (const Parameter& parameter : recorded.parameters) {
    const auto place = parameter.size == sizeof(DeviceAddress)
                           ? addresses.resolve({load<std::uint64_t>(recorded.bytes_of(parameter))})
                           : std::nullopt;
    const Buffer* buffer = place && place->offset == 0 ? &recorded.buffers[place->buffer] : nullptr;
    if (buffer != nullptr && buffer->size() >= size && tensors_in(recorded, *buffer).empty()) {
      return buffer->address;
    }
  }
  constexpr std::uint64_t spacing = 64 * mib;
  std::uint64_t end = 0;
  for (const Buffer& buffer : launch.buffers) {
    end = std::max(end, buffer.address.value + buffer.size());
  }
  launch.buffers.push_back({.name = fmt::format("scratch{}", launch.number),
                            .address = {align_up(end, spacing) + spacing},
                            .contents = Blob(size),
                            .type = ElementType::U8});
  return launch.buffers.back().address;
}

}  // namespace

bool is_triton_source(const fs::path& path) { return to_lower(path.extension().string()) == ".py"; }

TritonRecompiler::TritonRecompiler(fs::path file, const std::vector<std::string>& options,
                                   int architecture, bool has_new_grid)
    : file_(std::move(file)),
      text_(read_file(file_)),
      request_({{"file", fs::absolute(file_)},
                {"architecture", architecture},
                {"has_new_grid", has_new_grid},
                {"defines", Json::array()},
                {"listings", Json::array()},
                {"launches", Json::array()}}) {
  constexpr std::string_view define = "--define-macro=";
  for (const std::string& option : options) {
    if (!option.starts_with(define)) {
      throw InputError("--option {}: it is for NVRTC; give Triton's options as -D num_warps=8",
                       option);
    }
    request_["defines"].push_back(option.substr(define.size()));
  }
}

void TritonRecompiler::add(const Launch& launch) {
  if (!contains(text_, launch.kernel)) {
    return;
  }
  const auto [code, is_new] = recorded_codes_.try_emplace(launch.code, recorded_codes_.size());
  if (is_new) {
    Json texts = Json::array();
    for (const SourceFile& listing : launch.code->listings) {
      texts.push_back(listing.text);
    }
    request_["listings"].push_back(std::move(texts));
  }
  request_["launches"].push_back(
      {{"number", launch.number},
       {"kernel", launch.kernel},
       {"listings", code->second},
       {"grid", launch.shape.grid},
       {"threads", launch.shape.block.volume()},
       {"architecture",
        launch.recorded_architecture != 0 ? launch.recorded_architecture : default_architecture},
       {"operator", launch.op ? *launch.op : Operator{}},
       {"parameters", recorded_parameters(launch)}});
}

void TritonRecompiler::compile() {
  if (request_.at("launches").empty()) {
    return;
  }
  const TemporaryFolder folder;
  const Json answer = ask_triton(request_, folder, file_);
  for (const Json& described : answer.at("codes")) {
    const auto contents_of = [&](std::string_view extension) {
      return Blob::from_bytes(
          bytes_of(read_file(folder / fmt::format("{}.{}", codes_.size(), extension))));
    };
    Code code{.name = file_.filename(),
              .binary = contents_of("cubin"),
              .ptx = contents_of("ptx"),
              .compiler = answer.at("compiler")};
    for (const auto& listing : described.at("listings").items()) {
      code.listings.push_back({listing.key(), listing.value()});
    }
    codes_.push_back(std::make_shared<const Code>(std::move(code)));
  }
  for (const Json& launch : answer.at("launches")) {
    launches_[launch.at("number")] = launch;
  }
  answer.at("notes").get_to(notes_);
}

std::optional<Launch> TritonRecompiler::apply(const Launch& launch,
                                              const std::optional<Dim3>& grid) const {
  const auto found = launches_.find(launch.number);
  if (found == launches_.end()) {
    return std::nullopt;
  }
  const Json& made = found->second;
  Launch changed = launch;
  changed.code = codes_.at(made.at("code"));
  changed.kernel = made.at("kernel");
  changed.shape = made.at("shape").get<LaunchShape>();
  // Triton's grid counts programs, each of which is a cluster.
  const Dim3 cluster = changed.shape.cluster.value_or(Dim3{});
  const Dim3 recorded = launch.shape.cluster.value_or(Dim3{});
  const Dim3 programs =
      grid.value_or(Dim3{launch.shape.grid.x / recorded.x, launch.shape.grid.y / recorded.y,
                         launch.shape.grid.z / recorded.z});
  changed.shape.grid = {programs.x * cluster.x, programs.y * cluster.y, programs.z * cluster.z};

  auto step = std::make_shared<Operator>(launch.op ? *launch.op : Operator{});
  made.at("jit_arguments").get_to(step->jit_arguments);
  changed.op = std::move(step);

  changed.parameters.clear();
  changed.parameter_bytes.clear();
  const auto add_parameter = [&](ByteSpan bytes) {
    changed.parameters.push_back(
        {.offset = static_cast<std::uint32_t>(changed.parameter_bytes.size()),
         .size = static_cast<std::uint32_t>(bytes.size())});
    std::ranges::copy(bytes, std::back_inserter(changed.parameter_bytes));
  };
  for (const Json& parameter : made.at("parameters")) {
    add_parameter(parameter.get<Bytes>());
  }
  // Triton appends pointers of its own: to scratch memory, and to a profiler's, which stays null.
  const auto facts = ModuleFacts::of(changed.code);
  const ptx::KernelInfo& kernel = facts->kernel(changed.kernel);
  const std::uint64_t scratch_bytes =
      unsigned_from(made.at("scratch_bytes")) * changed.shape.grid.volume();
  DeviceAddress pointer =
      scratch_bytes != 0 ? provide_scratch(changed, launch, scratch_bytes) : DeviceAddress{};
  while (changed.parameters.size() < kernel.parameters.size()) {
    add_parameter(std::as_bytes(std::span(&pointer, 1)));
    pointer = {};
  }
  check_shape(changed.shape, kernel, changed.code->name);
  return with_layout_of(std::move(changed), kernel);
}

}  // namespace ptxstep
