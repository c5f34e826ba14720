// fmt's own functions, compiled once. Distributions ship only a shared libfmt, which could clash
// with the copy in a captured program, and its header-only mode costs seconds in every source.

#include <fmt/format-inl.h>

#ifndef FMT_HEADER_ONLY
namespace fmt::detail {

template auto thousands_sep_impl(locale_ref) -> thousands_sep_result<char>;
template auto decimal_point_impl(locale_ref) -> char;
template auto dragonbox::to_decimal(float) noexcept -> dragonbox::decimal_fp<float>;
template auto dragonbox::to_decimal(double) noexcept -> dragonbox::decimal_fp<double>;
#if FMT_VERSION >= 100000 && FMT_VERSION < 110100
template void vformat_to(buffer<char>&, string_view, vformat_args<>::type, locale_ref);
#endif

}  // namespace fmt::detail
#endif
