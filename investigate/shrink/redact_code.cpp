#include "investigate/shrink/redact_code.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "harness/compile/compiler.hpp"
#include "harness/compile/options.hpp"
#include "harness/launch/module_facts.hpp"
#include "investigate/shrink/redact_ptx.hpp"
#include "investigate/shrink/redact_source.hpp"
#include "ptx/container/elf.hpp"
#include "replay/cut/data.hpp"

namespace ptxstep::shrink {
namespace {

/// Overwrites the folders of each absolute path in place, so that all offsets stay valid.
void blank_folders_in(MutableByteSpan bytes) {
  const std::string_view text = text_of(bytes);
  const auto ends_path = [](unsigned char c) { return c < ' ' || c == '"' || c == 0x7F; };
  for (std::size_t at = text.find('/'); at != std::string_view::npos; at = text.find('/', at + 1)) {
    const std::string_view rest = text.substr(at);
    const std::string_view path(rest.begin(), std::ranges::find_if(rest, ends_path));
    const std::size_t name = path.rfind('/');
    // Binary data may contain a slash by chance, but rarely two with printable text between them.
    if (path.size() >= 6 && name > 1 && printable(path) == path) {
      const std::size_t length = has_source_extension(path) ? name : path.size();
      std::ranges::fill(bytes.subspan(at + 1, length - 1), std::byte{'_'});
      at += path.size() - 1;
    }
  }
}

/// Returns nothing for a fatbin, whose parts may be compressed.
std::optional<Blob> cubin_without_folders(const Blob& binary) {
  Bytes bytes = binary.read_all();
  if (!ptx::is_cuda_elf(bytes)) {
    return std::nullopt;
  }
  const ptx::ElfFile elf(bytes);
  for (const ptx::ElfSection& section : elf.sections()) {
    const bool holds_text = contains(section.name, "debug") || section.name.starts_with(".note") ||
                            section.name == ".nv.global.init";
    if (holds_text && !section.bytes.empty()) {
      blank_folders_in(MutableByteSpan(bytes).subspan(
          static_cast<std::size_t>(section.bytes.data() - bytes.data()), section.bytes.size()));
    }
  }
  return Blob::from_bytes(bytes);
}

bool compiles_to_no_other_kernel(const Source& source, const std::set<std::string>& kernels) {
  try {
    check_options_touch_no_files(source.options);
    std::set<std::string> made;
    for (const std::string& symbol : ModuleFacts(compile_source(source, 0).code).kernel_symbols()) {
      made.insert(parse_kernel_name(symbol).base);
    }
    return made == kernels;
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

const ptx::Module* readable_ptx_of(const ModuleFacts& facts) {
  try {
    return &facts.module();
  } catch (const UnsupportedError&) {
    return nullptr;
  }
}

/// Returns the indices of the buffers that a parameter or the remaining data points into.
std::set<std::size_t> buffers_pointed_into(const Launch& launch) {
  Bytes words = read_addresses(launch, {}, stored_pointers(launch, program_data(launch)));
  words.insert(words.end(), launch.parameter_bytes.begin(), launch.parameter_bytes.end());
  const AddressMap targets(launch.buffers);
  std::set<std::size_t> places;
  for (std::size_t at = 0; at + sizeof(DeviceAddress) <= words.size();
       at += sizeof(DeviceAddress)) {
    if (const auto target = targets.resolve(load<DeviceAddress>(words, at))) {
      places.insert(target->buffer);
    }
  }
  return places;
}

/// Drops the variables that the kernel does not use. A variable whose value was cut stays, so that
/// changed code which reads it is not reported as a fix.
void drop_unused_variables(RecordedLaunch& recorded, ModuleFacts& facts) {
  const Launch whole = recorded.launch;
  const std::vector<std::string_view>& symbols = facts.variables_named_by(whole.kernel);
  const std::set<std::string_view> named(symbols.begin(), symbols.end());
  const std::set<std::size_t> pointed_into = buffers_pointed_into(whole);
  auto changed = std::exchange(recorded.outcome->changed, {});
  Launch& launch = recorded.launch;
  launch.buffers.clear();
  for (std::size_t place = 0; place < whole.buffers.size(); ++place) {
    const Buffer& buffer = whole.buffers[place];
    if (changed.contains(place)) {
      recorded.outcome->changed[launch.buffers.size()] = changed[place];
    } else if (buffer.is_variable() && !named.contains(buffer.symbol) &&
               !pointed_into.contains(place) &&
               (whole.cut->removed & addresses_of(buffer)).is_empty()) {
      continue;
    }
    launch.buffers.push_back(buffer);
  }
  launch = with_cut(launch, [&](Cut& cut) { cut.ignored = cut.ignored & addresses_of(launch); });
}

/// Redacts one module, and the launches that run it.
class ModuleRedactor {
 public:
  ModuleRedactor(std::vector<RecordedLaunch*> launches, std::vector<std::string>& notes)
      : launches_(std::move(launches)), notes_(notes), code_(*launches_.front()->launch.code) {}

  void run(Binaries binaries) {
    const auto facts = code_.has_ptx() ? ModuleFacts::of(launches_.front()->launch.code) : nullptr;
    const ptx::Module* module = facts ? readable_ptx_of(*facts) : nullptr;
    if (module != nullptr) {
      for (RecordedLaunch* recorded : launches_) {
        drop_unused_variables(*recorded, *facts);
      }
    }
    if (code_.source) {
      redact_its_source();
    }
    code_.listings.clear();
    code_.name = ShortNames().of(code_.name);
    RedactedPtx ptx = module != nullptr ? redact_ptx(*module, roots(), files_) : RedactedPtx{};
    code_.ptx = Blob::from_bytes(bytes_of(ptx.text));
    if (module != nullptr && binaries == Binaries::Drop) {
      code_.binary = {};
    } else if (code_.has_binary()) {
      redact_its_binary();
    }
    const auto code = std::make_shared<const Code>(std::move(code_));
    for (RecordedLaunch* recorded : launches_) {
      recorded->launch.code = code;
      redact_what_names_files(*recorded, ptx.strings);
    }
  }

 private:
  std::vector<std::string_view> roots() const {
    std::vector<std::string_view> symbols;
    for (const RecordedLaunch* recorded : launches_) {
      symbols.emplace_back(recorded->launch.kernel);
      for (const Buffer& buffer : recorded->launch.buffers) {
        symbols.emplace_back(buffer.symbol);
      }
    }
    return symbols;
  }

  void redact_its_source() {
    std::set<std::string> kernels;
    for (const RecordedLaunch* recorded : launches_) {
      kernels.insert(parse_kernel_name(recorded->launch.kernel).base);
    }
    Source& source = *code_.source = redact_source(*code_.source, kernels, files_);
    if (!compiles_to_no_other_kernel(source, kernels)) {
      // The defines and options stay, since `replay --with` compiles a corrected file with them.
      source.main = {source.main.name, "#error shrink --redact left out this source\n"};
      source.headers.clear();
      notes_.push_back(fmt::format(
          "the source of {} is left out, because it could not be cut to the kernels that stay",
          source.main.name));
    }
  }

  void redact_its_binary() {
    const std::optional<Blob> blanked = cubin_without_folders(code_.binary);
    code_.binary = blanked.value_or(code_.binary);
    notes_.push_back(
        fmt::format("the failure needs the machine code of {}, which stays with all its kernels{}",
                    code_.name, blanked ? "" : " and any paths in it"));
  }

  void redact_finding(Finding& finding) {
    finding.file = files_.in(finding.file);
    finding.message = files_.in(finding.message);
    if (finding.other) {
      finding.other->file = files_.in(finding.other->file);
    }
    for (Step& step : finding.steps) {
      step.file = files_.in(step.file);
      step.note = files_.in(step.note);
    }
  }

  void redact_what_names_files(RecordedLaunch& recorded,
                               const std::map<std::string, Bytes>& strings) {
    for (Buffer& buffer : recorded.launch.buffers) {
      if (const auto found = strings.find(buffer.symbol);
          found != strings.end() && found->second.size() == buffer.size()) {
        buffer.contents = Blob::from_bytes(found->second);
      }
    }
    if (std::optional<Outcome>& outcome = recorded.outcome) {
      if (outcome->fault) {
        redact_finding(*outcome->fault);
      }
      for (Finding& finding : outcome->findings) {
        redact_finding(finding);
      }
      outcome->printed = files_.in(outcome->printed);
    }
  }

  std::vector<RecordedLaunch*> launches_;
  std::vector<std::string>& notes_;
  Code code_;
  ShortNames files_;
};

}  // namespace

Plan with_code_redacted(Plan plan, Binaries binaries) {
  std::map<std::shared_ptr<const Code>, std::vector<RecordedLaunch*>> modules;
  for (auto& [number, recorded] : plan.launches) {
    modules[recorded.launch.code].push_back(&recorded);
  }
  for (const auto& [code, launches] : modules) {
    ModuleRedactor(launches, plan.notes).run(binaries);
  }
  // Remarks name the kernels that wrote the inputs, so they must stay out of the snapshot.
  plan.notes.insert(plan.notes.begin(), plan.remarks.begin(), plan.remarks.end());
  plan.remarks.clear();
  return plan;
}

}  // namespace ptxstep::shrink
