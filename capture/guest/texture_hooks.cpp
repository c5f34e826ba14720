#include "capture/guest/session.hpp"

namespace ptxstep {
namespace {

TextureRegistry::Key texture_key(const DriverCall& call, std::uint64_t handle, bool is_surface) {
  return {&call.session.streams().context_of(call.data.context), handle, is_surface};
}

void add_texture_object(const DriverCall& call, std::uint64_t handle,
                        const CUDA_RESOURCE_DESC& resource, const CUDA_TEXTURE_DESC* sampler,
                        bool has_view) {
  TextureRegistry& textures = call.session.textures();
  const TextureRegistry::Key key = texture_key(call, handle, sampler == nullptr);
  const bool is_array = resource.resType == CU_RESOURCE_TYPE_ARRAY ||
                        resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
  try {
    if (has_view) {
      throw UnsupportedError("a texture with a resource view");
    }
    // After a fault, memory is read from another process, which cannot open an array.
    if (is_array && call.session.watch().is_post_mortem()) {
      throw UnsupportedError("the arrays behind its textures or surfaces");
    }
    textures.add(key, describe_texture(resource, sampler));
  } catch (const UnsupportedError& error) {
    textures.add_unrecordable(key, error.what());
  } catch (const DriverError& error) {
    textures.add_unrecordable(key, fmt::format("a texture ({})", error.what()));
  }
}

void on_create_texture(const DriverCall& call) {
  const auto& given = call.arguments<cuTexObjectCreate_params>();
  if (call.has_succeeded()) {
    add_texture_object(call, *given.pTexObject, *given.pResDesc, given.pTexDesc,
                       given.pResViewDesc != nullptr);
  }
}

void on_create_surface(const DriverCall& call) {
  const auto& given = call.arguments<cuSurfObjectCreate_params>();
  if (call.has_succeeded()) {
    add_texture_object(call, *given.pSurfObject, *given.pResDesc, nullptr, false);
  }
}

template <typename Arguments, auto handle>
void on_destroy_texture(const DriverCall& call) {
  if (call.has_succeeded()) {
    call.session.textures().remove(
        texture_key(call, call.arguments<Arguments>().*handle,
                    std::same_as<Arguments, cuSurfObjectDestroy_params>));
  }
}

void forget_arrays(const DriverCall& call, std::span<const CUarray> levels) {
  const auto held = call.session.hold_off_reading();
  call.session.textures().remove_arrays(levels);
}

void on_destroy_array(const DriverCall& call) {
  if (call.is_entering()) {
    forget_arrays(call, {&call.arguments<cuArrayDestroy_params>().hArray, 1});
  }
}

void on_destroy_mipmap(const DriverCall& call) {
  if (call.is_entering()) {
    forget_arrays(
        call, levels_of_mipmap(call.arguments<cuMipmappedArrayDestroy_params>().hMipmappedArray));
  }
}

}  // namespace

std::vector<HookRow> texture_hooks() {
  return {
      {"cuTexObjectCreate", on_create_texture},
      {"cuSurfObjectCreate", on_create_surface},
      PTXSTEP_HOOK_ON(cuTexObjectDestroy, on_destroy_texture, texObject),
      PTXSTEP_HOOK_ON(cuSurfObjectDestroy, on_destroy_texture, surfObject),
      {"cuArrayDestroy", on_destroy_array},
      {"cuMipmappedArrayDestroy", on_destroy_mipmap},
  };
}

}  // namespace ptxstep
