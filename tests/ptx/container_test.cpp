#include <algorithm>
#include <array>

#include "ptx/container/cubin.hpp"
#include "ptx/container/fatbin.hpp"
#include "ptx/container/image.hpp"
#include "tests/ptx/launching.hpp"

namespace ptxstep::test {
namespace {

template <typename Item>
const Item& item_named(const std::vector<Item>& items, std::string_view name) {
  const auto found = std::ranges::find(items, name, &Item::name);
  REQUIRE(found != items.end());
  return *found;
}

std::string layout_of(const ptx::ModuleInfo& info, std::string_view kernel) {
  std::string text;
  for (const ptx::ParameterInfo& parameter : item_named(info.kernels, kernel).parameters) {
    text += fmt::format("{}+{} ", parameter.offset, parameter.size);
  }
  return text;
}

/// As fatbinary_section.h declares it.
struct RuntimeWrapper {
  int magic = 0x466243B1;
  int version = 0;
  const void* data = nullptr;
  const void* filename_or_fatbins = nullptr;
};

const auto module_images =
    std::to_array<std::string_view>({"module.ptx", "module.cubin", "module_speed.fatbin",
                                     "module_size.fatbin", "module_concat.fatbin"});

}  // namespace

TEST_CASE("every kind of image describes module.cu alike") {
  for (const std::string_view name : module_images) {
    INFO(name);
    const std::string image = ptx_fixture(std::string(name));
    const ptx::ModuleInfo info = ptx::describe_image(bytes_of(image), 90);
    CHECK(info.kernels.size() == 3);
    CHECK(layout_of(info, "mixed") == "0+24 24+1 32+8 ");
    CHECK(layout_of(info, "large") == "0+5000 5000+8 ");
    CHECK(item_named(info.kernels, "mixed").max_threads == 128);
    CHECK(info.external_functions == std::vector<std::string>{"vprintf"});

    CHECK(info.variables.size() == 5);  // With printf's format.
    CHECK(item_named(info.variables, "zeros").size == 400);
    CHECK(is_all_zero(item_named(info.variables, "zeros").initial));
    CHECK(load<float>(item_named(info.variables, "table").initial, 12) == 4);
    CHECK(item_named(info.variables, "coefficients").is_constant);
    const ptx::Relocation& pointer = item_named(info.variables, "pointer").relocations.at(0);
    CHECK(pointer.symbol == "table");
    CHECK(pointer.addend == 8);
    CHECK(!pointer.is_function);

    CHECK(ptx::image_at(image.c_str()).size() == image.size());
  }
}

TEST_CASE("an over-aligned parameter lies where each architecture's cubin puts it") {
  const ptx::Module module = ptx::parse_module(ptx_fixture("module.ptx"), "module.ptx");
  const std::string fatbin = ptx_fixture("module_size.fatbin");
  for (const int architecture : {80, 100}) {
    CHECK(layout_of(ptx::describe(module, architecture), "aligned") ==
          layout_of(ptx::describe_image(bytes_of(fatbin), architecture), "aligned"));
  }
  CHECK(layout_of(ptx::describe(module), "aligned") ==
        layout_of(ptx::describe_cubin(bytes_of(ptx_fixture("module.cubin"))), "aligned"));
}

TEST_CASE("a fatbin gives the PTX of the best target, however it is compressed") {
  for (const auto& [name, compression] :
       {std::pair("module_speed.fatbin", ptx::Compression::Lz4),
        std::pair("module_size.fatbin", ptx::Compression::Zstd)}) {
    const std::string fatbin = ptx_fixture(name);
    const auto entries = ptx::fatbin_entries(bytes_of(fatbin));
    REQUIRE(entries.size() == 4);
    CHECK(entries.back().compression == compression);
    for (const auto& [architecture, target] :
         {std::pair(75, 80), {90, 80}, {100, 100}, {120, 100}}) {
      const auto modules = ptx::ptx_in(bytes_of(fatbin), architecture);
      REQUIRE(modules.size() == 1);
      CHECK(ptx::parse_module(modules[0], name).architecture() == target);
      CHECK(!modules[0].ends_with('\0'));
    }
  }
}

TEST_CASE("entries that were compressed together are those that nvcc compresses apart") {
  const std::string together = ptx_fixture("module_concat.fatbin");
  const std::string apart = ptx_fixture("module_size.fatbin");
  CHECK(ptx::fatbin_entries(bytes_of(together)).size() == 6);
  for (const int architecture : {80, 90, 100, 103}) {
    const std::vector<Bytes> cubins = ptx::cubins_in(bytes_of(together), architecture);
    REQUIRE(cubins.size() == 1);
    CHECK(ptx::cubin_architecture(cubins[0]) == architecture);
    CHECK(ptx::ptx_in(bytes_of(together), architecture) ==
          ptx::ptx_in(bytes_of(apart), architecture));
  }
}

TEST_CASE("entries of an unknown kind are passed over") {
  std::string fatbin = ptx_fixture("module_size.fatbin");
  constexpr std::size_t first_entry = 16;
  for (std::size_t at = first_entry, left = 4; left-- > 0;) {
    CHECK(ptx::describe_image(bytes_of(fatbin), 90).kernels.size() == 3);
    // All but the lengths of its header and its contents.
    fatbin.replace(at, 4, 4, '\x7F').replace(at + 16, 48, 48, '\xFF');
    at += load<std::uint32_t>(bytes_of(fatbin), at + 4) +
          load<std::uint64_t>(bytes_of(fatbin), at + 8);
  }
  CHECK(ptx::describe_image(bytes_of(fatbin), 90).kernels.empty());
  CHECK(ptx::ptx_in(bytes_of(fatbin), 90).empty());
}

TEST_CASE("a cubin gives its embedded PTX only if that is whole") {
  std::string cubin = ptx_fixture("module.cubin");
  CHECK(ptx::cubin_architecture(bytes_of(cubin)) == 90);
  const auto modules = ptx::ptx_in(bytes_of(cubin), 90);
  CHECK(ptx::describe(ptx::parse_module(modules.at(0), "embedded")).kernels.size() == 3);

  cubin.replace(cubin.find(".entry large"), 12, ".entry other");
  CHECK(ptx::embedded_ptx(bytes_of(cubin)).empty());
}

TEST_CASE("the runtime's wrapper leads to its fatbin, and other bytes to nothing") {
  const std::string fatbin = ptx_fixture("module_size.fatbin");
  const RuntimeWrapper wrapper{.version = 1, .data = fatbin.data()};
  CHECK(ptx::image_at(&wrapper).data() == bytes_of(fatbin).data());
  CHECK(ptx::image_at(&wrapper).size() == fatbin.size());
  CHECK(ptx::image_at("no image").empty());
  CHECK(ptx::image_kind(bytes_of("no image")) == ptx::ImageKind::Unknown);
}

TEST_CASE("only a linked wrapper lists the fatbins that went into it") {
  const std::string first = ptx_fixture("module_size.fatbin");
  const std::string second = ptx_fixture("module_speed.fatbin");
  const std::array<const void*, 3> list{first.data(), second.data(), nullptr};
  RuntimeWrapper wrapper{.version = 2, .data = first.data(), .filename_or_fatbins = &list};
  const std::vector<ByteSpan> images = ptx::unlinked_images_at(&wrapper);
  REQUIRE(images.size() == 2);
  CHECK(text_of(images[0]) == first);
  CHECK(text_of(images[1]) == second);

  wrapper.version = 1;
  CHECK(ptx::unlinked_images_at(&wrapper).empty());
  CHECK(ptx::unlinked_images_at(first.data()).empty());
  CHECK(ptx::unlinked_images_at("").empty());
  CHECK(ptx::unlinked_images_at(nullptr).empty());
}

TEST_CASE("a cut or damaged image is read or refused, and nothing worse") {
  for (const std::string_view name : module_images) {
    INFO(name);
    const std::string image = ptx_fixture(std::string(name));
    const std::string cut = image.substr(0, image.size() / 2);
    CHECK_THROWS_AS(ptx::describe_image(bytes_of(cut), 90), InputError);
    std::size_t refusals = 0;
    for (std::size_t at = 0; at < image.size(); at += at < 64 ? 1 : 53) {
      std::string damaged = image;
      damaged[at] = static_cast<char>(~damaged[at]);
      try {
        ptx::describe_image(bytes_of(damaged), 80);
        ptx::ptx_in(bytes_of(damaged), 80);
      } catch (const InputError&) {
        ++refusals;
      }
    }
    CHECK(refusals > 0);
  }
}

}  // namespace ptxstep::test
