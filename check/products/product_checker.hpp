#pragma once

#include "check/core/context.hpp"
#include "check/rules/value_source.hpp"
#include "ptx/events/value_events.hpp"

namespace ptxstep::ptx {

/// Finds accesses to the registers of a wgmma that has not been waited for.
class ProductChecker {
 public:
  explicit ProductChecker(Context& context);

  void on(const BlockStart& start);
  [[gnu::always_inline]] void on(const InstructionStart& start) {
    if (has_products_) {
      check(start);
    }
  }
  void on(const AsyncCommit& commit);
  void on(const AsyncWait& wait);

 private:
  struct Result {
    std::uint32_t group = 0;  ///< Groups count from 1.
    Pc product = 0;
    bool was_copied = false;  ///< Then another register stands for the accumulator.
    bool is_factor = false;   ///< The product only reads it.
  };
  struct WarpProducts {
    std::vector<Result> registers;
    std::uint32_t last_issued = 0;
    std::uint32_t committed = 0;
    std::uint32_t finished = 0;
  };

  WarpProducts* products_at(const WarpStep& step, Asynchrony kind);
  void check(const InstructionStart& start);
  /// Returns what the instruction's results take over from its sources.
  Result check_sources(const InstructionStart& start, WarpProducts& warp);
  void report(const WarpStep& step, std::string_view access, const ShadowedRegister& used,
              const Result& held);

  FindingLog& log_;
  const Rules* rules_;
  bool has_products_;
  PerBlock<std::vector<WarpProducts>> warps_;
};

}  // namespace ptxstep::ptx
