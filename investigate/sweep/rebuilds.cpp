#include "investigate/sweep/rebuilds.hpp"

#include <memory>
#include <optional>
#include <utility>

#include "base/text.hpp"
#include "harness/compile/options.hpp"
#include "harness/toolkit/installations.hpp"
#include "replay/launch/code_changer.hpp"

namespace ptxstep::sweep {
namespace {

/// Returns the value of a boolean option, or nothing if the options do not set it.
std::optional<bool> stated_switch(const Rebuild& rebuild, std::string_view name) {
  const auto value = find_option(rebuild.options, name);
  return value ? std::optional(!is_among(to_lower(*value), {"false", "0"})) : std::nullopt;
}

Rebuild with_added_option(Rebuild rebuild, Arithmetic arithmetic, const std::string& option) {
  merge_options(rebuild.options, {option});
  rebuild.setting.arithmetic = arithmetic;
  rebuild.setting.variant = option;
  rebuild.setting.option = option;
  return rebuild;
}

Rebuild with_other_fmad(const Rebuild& plain) {
  if (allows_contraction(plain)) {
    return without_contraction(plain);
  }
  Rebuild fused = with_added_option(plain, Arithmetic::Fused, "--fmad=true");
  fused.setting.is_ruled_out = true;
  return fused;
}

Rebuild with_other_ftz(const Rebuild& plain) {
  const std::optional<bool> stated = stated_switch(plain, "ftz");
  const bool flushes = stated.value_or(has_option(plain.options, "use_fast_math"));
  Rebuild other = with_added_option(plain, Arithmetic::Ftz, flushes ? "--ftz=false" : "--ftz=true");
  other.setting.is_ruled_out = stated.has_value() && !flushes;
  return other;
}

Rebuild with_other_fast_math(Rebuild rebuild) {
  const bool is_fast = has_option(rebuild.options, "use_fast_math") ||
                       !stated_switch(rebuild, "prec-div").value_or(true) ||
                       !stated_switch(rebuild, "prec-sqrt").value_or(true);
  if (!is_fast) {
    return with_added_option(std::move(rebuild), Arithmetic::FastMath, "--use_fast_math");
  }
  for (const char* name : {"use_fast_math", "prec-div", "prec-sqrt"}) {
    remove_option(rebuild.options, name);
  }
  rebuild.setting.arithmetic = Arithmetic::FastMath;
  rebuild.setting.variant = "no fast math";
  return rebuild;
}

}  // namespace

unsigned registers_that_fit(const LaunchShape& shape) {
  constexpr std::uint64_t in_a_quarter = 512;  // Registers per lane in each SM sub-partition.
  const std::uint64_t warps_in_each = (shape.block.volume() + 127) / 128;
  return warps_in_each <= 2 ? 0 : static_cast<unsigned>(in_a_quarter / warps_in_each / 8 * 8);
}

Rebuild plain_rebuild(const Source& source, const Nvrtc& compiler, std::string compiler_name) {
  return {.setting = {.form = Form::Source,
                      .tool = std::move(compiler_name),
                      .variant = "as recorded",
                      .compiler = "NVRTC " + cuda_version_text(compiler.version()),
                      .is_debug = has_option(source.options, "device-debug")},
          .compiler = &compiler,
          .options = source.options};
}

std::vector<Rebuild> with_other_arithmetic(const Rebuild& plain) {
  return {with_other_fmad(plain), with_other_ftz(plain), with_other_fast_math(plain)};
}

Rebuild with_other_debugging(Rebuild rebuild, unsigned max_registers) {
  rebuild.setting.variant.clear();
  rebuild.setting.is_debug = !rebuild.setting.is_debug;
  if (has_option(rebuild.options, "device-debug")) {
    remove_option(rebuild.options, "device-debug");
    rebuild.setting.tool += " without -G";
    return rebuild;
  }
  remove_option(rebuild.options, "generate-line-info");
  remove_option(rebuild.options, "dopt");
  rebuild.options.emplace_back("-G");
  if (max_registers != 0 && !has_option(rebuild.options, "maxrregcount")) {
    rebuild.options.push_back(fmt::format("--maxrregcount={}", max_registers));
  }
  rebuild.setting.tool += " with -G";
  rebuild.setting.option = "-G";
  rebuild.setting.level = 0;
  return rebuild;
}

bool allows_contraction(const Rebuild& rebuild) {
  return stated_switch(rebuild, "fmad").value_or(true);
}

Rebuild without_contraction(Rebuild rebuild) {
  return with_added_option(std::move(rebuild), Arithmetic::Unfused, "--fmad=false");
}

Launch apply_rebuild(const Rebuild& rebuild, const Launch& launch, int architecture) {
  auto code = std::make_shared<Code>(*launch.code);
  code->source.value().options = rebuild.options;
  Launch altered = launch;
  altered.code = std::move(code);
  return CodeChanger({.compiler = rebuild.compiler}, architecture).apply(altered).value();
}

}  // namespace ptxstep::sweep
