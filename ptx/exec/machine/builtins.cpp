#include "ptx/exec/machine/builtins.hpp"

#include <algorithm>
#include <cstdio>

#include "base/escape.hpp"
#include "base/text.hpp"
#include "ptx/exec/machine/access.hpp"
#include "ptx/exec/machine/calls.hpp"
#include "ptx/exec/program/address_space.hpp"

namespace ptxstep::ptx {
namespace {

constexpr std::size_t longest_string = 64 * kib;
constexpr std::size_t max_printed_bytes = 64 * mib;

const CallSite& call_site_of(const Site& site) {
  return site.warp.block->launch->kernel->call_sites[site.op.target];
}

std::uint64_t argument_of(const Site& site, std::size_t index) {
  const CallSite& call = call_site_of(site);
  const ByteSpan bytes = frame_bytes(site.warp, site.lane, call.frame, call.parameters[index]);
  std::uint64_t value = 0;
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof(value)));
  return value;
}

template <typename T>
void set_result(const Site& site, T result) {
  const CallSite& call = call_site_of(site);
  if (!call.results.empty() && call.results[0].size >= sizeof(result)) {
    store(frame_bytes(site.warp, site.lane, call.frame, call.results[0]), 0, result);
  }
}

template <typename T>
T load_generic(const Site& site, std::uint64_t address) {
  return read_unaligned<T>(locate(site, {AccessKind::Load, Space::Generic, sizeof(T)}, address));
}

std::string string_at(const Site& site, std::uint64_t address, std::size_t limit = longest_string) {
  if (address == 0) {
    constexpr std::string_view null = "(null)";  // Printed whole or not at all, as in glibc.
    return std::string(limit < null.size() ? "" : null);
  }
  std::string text;
  while (text.size() < limit) {
    const char next = load_generic<char>(site, address + text.size());
    if (next == '\0') {
      break;
    }
    text += next;
  }
  return text;
}

/// Formats one thread's printf. Each conversion is rebuilt from checked parts before the host's
/// snprintf sees it, because the format is untrusted.
class DevicePrinter {
 public:
  DevicePrinter(const Site& site, std::string_view format, std::uint64_t arguments)
      : site_(site), rest_(format), next_argument_(arguments) {}

  void print(std::string& out) {
    while (!rest_.empty() && out.size() < max_printed_bytes) {
      out += take(rest_.find('%'));
      out += rest_.empty() ? "" : convert();
    }
  }

  std::uint32_t argument_count() const { return argument_count_; }

 private:
  std::string_view take(std::size_t length) {
    const std::string_view taken = rest_.substr(0, length);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::string_view take_any_of(std::string_view characters) {
    return take(rest_.find_first_not_of(characters));
  }

  bool accept(char c) { return rest_.starts_with(c) && !take(1).empty(); }

  template <typename T>
  T next_argument() {
    const std::uint64_t address = align_up(next_argument_, sizeof(T));
    next_argument_ = address + sizeof(T);
    ++argument_count_;
    return load_generic<T>(site_, address);
  }

  int take_number() {
    constexpr int largest = 4096;
    if (accept('*')) {
      return std::clamp(next_argument<std::int32_t>(), -largest, largest);
    }
    const std::uint64_t number = parse_unsigned(take_any_of("0123456789")).value_or(0);
    return static_cast<int>(std::min<std::uint64_t>(number, largest));
  }

  template <typename T>
  std::string host_format(const std::string& conversion, T value) const {
    const std::string format = "%" + flags_ + "*.*" + conversion;
    const int length = std::snprintf(nullptr, 0, format.c_str(), width_, precision_, value);
    std::string text(static_cast<std::size_t>(std::max(length, 0)), '\0');
    std::snprintf(text.data(), text.size() + 1, format.c_str(), width_, precision_, value);
    return text;
  }

  std::string convert() {
    const std::string_view start = rest_;
    take(1);
    flags_ = take_any_of("-+ #0");
    width_ = take_number();
    precision_ = accept('.') ? take_number() : -1;
    const std::string length(take_any_of("hlzjt"));
    const std::string kind(take(1));
    const auto is_one_of = [&](std::string_view kinds) {
      return !kind.empty() && contains(kinds, kind);
    };
    if (is_one_of("diouxXc")) {
      if (kind != "c" && !length.empty() && length[0] != 'h') {
        return host_format("ll" + kind, next_argument<long long>());
      }
      return host_format((kind != "c" && (length == "h" || length == "hh") ? length : "") + kind,
                         next_argument<int>());
    }
    if (is_one_of("fFeEgGaA")) {
      return host_format(kind, next_argument<double>());
    }
    if (kind == "s") {
      const auto limit = precision_ < 0 ? longest_string : static_cast<std::size_t>(precision_);
      return host_format(kind, string_at(site_, next_argument<std::uint64_t>(), limit).c_str());
    }
    if (kind == "p") {
      const auto address = next_argument<std::uint64_t>();
      return host_format("s", (address == 0 ? "(nil)" : fmt::format("{:#x}", address)).c_str());
    }
    return kind == "%" ? kind : std::string(start.substr(0, start.size() - rest_.size()));
  }

  const Site& site_;
  std::string_view rest_;
  std::uint64_t next_argument_;
  std::uint32_t argument_count_ = 0;
  std::string flags_;
  int width_ = 0;
  int precision_ = -1;
};

void run_printf(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    std::uint32_t result = UINT32_MAX;
    if (const std::uint64_t address = argument_of(site, 0); address != 0) {
      const std::string format = string_at(site, address);
      DevicePrinter printer(site, format, argument_of(site, 1));
      printer.print(warp.block->tally->printed);
      result = printer.argument_count();
    }
    set_result(site, result);
  }
}

void run_assert_failure(const Op& op, Warp& warp, LaneMask lanes) {
  const Site site{op, warp, first_lane(lanes)};
  Finding finding =
      finding_at(site, FindingKind::Assert,
                 escape_line_breaks(printable(fmt::format("assertion '{}' failed in {}",
                                                          string_at(site, argument_of(site, 0)),
                                                          string_at(site, argument_of(site, 3))))));
  finding.file = escape_line_breaks(string_at(site, argument_of(site, 1)));
  finding.line = static_cast<std::uint32_t>(argument_of(site, 2));
  throw Fault(finding);
}

/// Also serves aligned malloc, because every allocation already has the strictest alignment.
void run_malloc(const Op& op, Warp& warp, LaneMask lanes) {
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    set_result(site, warp.block->launch->memory->heap().allocate(argument_of(site, 0)));
  }
}

void run_free(const Op& op, Warp& warp, LaneMask lanes) {
  const LaunchState& launch = *warp.block->launch;
  for (const unsigned lane : Lanes(lanes)) {
    const Site site{op, warp, lane};
    const std::uint64_t address = argument_of(site, 0);
    Heap& heap = launch.memory->heap();
    // To an observer, a free is a store that changes every byte.
    if (const MappedRegion* freed = launch.observer != nullptr ? heap.find(address) : nullptr;
        freed != nullptr && freed->address() == address) {
      const Access store{AccessKind::Store, Space::Global, 1};
      for (std::byte& byte :
           std::span(locate_range(site, store, address, freed->size()), freed->size())) {
        byte = ~byte;
      }
    }
    if (address == 0 || heap.release(address, launch.observer != nullptr)) {
      continue;
    }
    const bool is_known = address >= heap_start || launch.memory->find(address) != nullptr ||
                          space_at(address) != Space::Global;
    if (!is_known) {
      refuse_at(site,
                fmt::format("the CPU cannot free {:#x}: it knows only what its own malloc gave",
                            address));
    }
    raise_fault(
        site, FindingKind::OutOfBounds,
        fmt::format("free of {:#x}, which {}", address,
                    heap.was_freed(address) ? "was freed before" : "malloc did not return"));
  }
}

constexpr std::array<Builtin, 5> builtins{{
    {"vprintf", run_printf, 2, true},
    {"__assertfail", run_assert_failure, 5, false},
    {"malloc", run_malloc, 1, true, true},
    {"__cuda_syscall_aligned_malloc", run_malloc, 2, true, true},
    {"free", run_free, 1, true},
}};

}  // namespace

const Builtin* find_builtin(std::string_view name) {
  const auto* found = std::ranges::find(builtins, name, &Builtin::name);
  return found == builtins.end() ? nullptr : found;
}

}  // namespace ptxstep::ptx
