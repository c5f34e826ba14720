#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "harness/launch/pointer_types.hpp"
#include "snapshot/model/view.hpp"

namespace ptxstep {

/// "option", "spec", "tensor", "ptx", "signature" or "guess".
std::string_view to_string(TypeOrigin origin);

/// The views that the user gave with --as.
struct ViewChoices {
  std::map<std::string, View> named;
  /// The view that names no buffer. A plain type applies to buffers of unknown type. A view with a
  /// shape also applies to the buffers of its element type that it fits.
  std::optional<View> unnamed;

  /// Parses "VIEW" or "BUFFER=VIEW".
  void add(std::string_view text);
};

struct TypedView {
  View view;
  TypeOrigin origin = TypeOrigin::Guess;
};

/// "f32[100]", followed by where the type came from unless it was declared.
std::string describe(const TypedView& typed);

/// `view` moved to start where a pointer points. Throws InputError if that splits an element.
View view_from_offset(View view, std::uint64_t byte_offset, std::string_view name);

/// Chooses the views through which a launch's buffers are read. It analyses the launch once, so
/// reuse one object in a loop over the buffers.
class LaunchViews {
 public:
  LaunchViews(const Launch& launch, const ViewChoices& choices);

  /// An allocation that the kernel uses as several arrays of different types gets a view for each.
  /// `contents` are looked at only to guess.
  std::vector<TypedView> of(std::size_t buffer, const Blob& contents);

 private:
  std::vector<TypedView> without_choices(std::size_t index, const Blob& contents);
  ElementType guess_from(const Blob& contents);

  const Launch& launch_;
  const ViewChoices& choices_;
  std::map<std::size_t, std::pair<std::string, std::uint64_t>> chosen_;  ///< A name and its offset.
  BufferUses uses_;
  std::optional<AddressMap> addresses_;
};

/// LaunchViews::of, for a caller that needs only one buffer.
std::vector<TypedView> views_of(const Launch& launch, std::size_t buffer, const Blob& contents,
                                const ViewChoices& choices = {});

}  // namespace ptxstep
