#include "replay/diff/code_difference.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "harness/launch/module_facts.hpp"
#include "ptx/container/elf.hpp"
#include "ptx/container/fatbin.hpp"
#include "ptx/container/image.hpp"
#include "snapshot/model/kernel_name.hpp"

namespace ptxstep {
namespace {

/// Returns a digest of the kernel's machine code in each cubin for that family of GPUs.
std::set<Digest> machine_code(const Launch& launch, int architecture) {
  const Bytes image = launch.code->binary.read_all();
  std::vector<Bytes> cubins;
  if (ptx::image_kind(image) == ptx::ImageKind::Cubin) {
    cubins.push_back(image);
  } else if (ptx::image_kind(image) == ptx::ImageKind::Fatbin) {
    for (const ptx::FatbinEntry& entry : ptx::fatbin_entries(image)) {
      if (entry.kind == ptx::ImageKind::Cubin && entry.architecture / 10 == architecture / 10) {
        cubins.push_back(ptx::extract(image, entry));
      }
    }
  }
  std::set<Digest> found;
  for (const Bytes& cubin : cubins) {
    const ptx::ElfFile file(cubin);
    for (const ptx::ElfSection& section : file.sections()) {
      if (section.name == ".text." + launch.kernel) {
        found.insert(digest_of(section.bytes));
      }
    }
  }
  return found;
}

std::string defines_difference(const Defines& a, const Defines& b) {
  Defines all = a;
  all.insert(b.begin(), b.end());
  const auto value_in = [](const Defines& defines, const std::string& name) {
    return defines.contains(name) ? defines.at(name) : "undefined";
  };
  std::vector<std::string> changes;
  for (const auto& [name, value] : all) {
    if (value_in(a, name) != value_in(b, name)) {
      changes.push_back(fmt::format("{} is {} and {}", name, value_in(a, name), value_in(b, name)));
    }
  }
  return join(changes, ", ");
}

/// Empty if both were built from the same text, in the same way.
std::string source_difference(const Code& a, const Code& b) {
  const Source& x = *a.source;
  const Source& y = *b.source;
  std::vector<std::string> parts;
  if (x.main.text != y.main.text) {
    const auto common = std::ranges::mismatch(x.main.text, y.main.text).in1;
    parts.push_back(x.main.name != y.main.name
                        ? fmt::format("{} and {}", x.main.name, y.main.name)
                        : fmt::format("{}, from line {}", x.main.name,
                                      1 + std::count(x.main.text.begin(), common, '\n')));
  } else if (x.headers != y.headers) {
    const auto header = std::ranges::mismatch(x.headers, y.headers).in1;
    parts.push_back(header == x.headers.end() ? "its headers" : "the header " + header->name);
  }
  if (x.defines != y.defines) {
    parts.push_back(defines_difference(x.defines, y.defines));
  }
  if (x.options != y.options) {
    parts.push_back(
        fmt::format("options [{}] and [{}]", join(x.options, " "), join(y.options, " ")));
  }
  if (a.compiler != b.compiler) {
    parts.push_back(fmt::format("built by {} and {}", a.compiler, b.compiler));
  }
  return join(parts, "; ");
}

}  // namespace

std::optional<std::string> code_difference(const Launch& a, const DeviceInfo& device_a,
                                           const Launch& b, const DeviceInfo& device_b) {
  if (parse_kernel_name(a.kernel).qualified != parse_kernel_name(b.kernel).qualified) {
    return fmt::format("the kernels are {} and {}", display_name(a.kernel), display_name(b.kernel));
  }
  const Code& x = *a.code;
  const Code& y = *b.code;
  if (x.binary == y.binary && x.ptx == y.ptx) {
    return std::nullopt;
  }
  const bool have_source = x.source && y.source;
  const std::string from_source = have_source ? source_difference(x, y) : "";
  const std::string files = x.name == y.name ? "" : fmt::format(" of {} and {}", x.name, y.name);
  const bool have_ptx = x.has_ptx() && y.has_ptx();
  if (have_ptx && x.ptx != y.ptx &&
      ModuleFacts::of(a.code)->digest_of_kernel(a.kernel) !=
          ModuleFacts::of(b.code)->digest_of_kernel(b.kernel)) {
    if (!have_source) {
      return "the PTX" + files;
    }
    // One source built for two architectures is the same code to the person who wrote it.
    return from_source.empty() ? std::nullopt : std::optional(from_source);
  }
  const bool same_gpus = device_a.kind == "gpu" && device_b.kind == "gpu" &&
                         device_a.architecture == device_b.architecture;
  if (same_gpus && x.binary != y.binary) {
    const auto code_a = machine_code(a, device_a.architecture);
    const auto code_b = machine_code(b, device_b.architecture);
    if (!code_a.empty() && !code_b.empty() && code_a != code_b) {
      return from_source.empty()
                 ? "the machine code" + files + (have_ptx ? ", from the same PTX" : "")
                 : from_source;
    }
  } else if (!have_ptx && x.binary != y.binary) {
    return "the binaries" + files;
  }
  return std::nullopt;
}

}  // namespace ptxstep
