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

const auto module_images = std::to_array<std::string_view>(
    {"module.ptx", "module.cubin", "module_speed.fatbin", "module_size.fatbin"});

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

TEST_CASE("a cubin gives its embedded PTX only if that is whole") {
  std::string cubin = ptx_fixture("module.cubin");
  CHECK(ptx::cubin_architecture(bytes_of(cubin)) == 90);
  const auto modules = ptx::ptx_in(bytes_of(cubin), 90);
  CHECK(ptx::describe(ptx::parse_module(modules.at(0), "embedded")).kernels.size() == 3);

  cubin.replace(cubin.find(".entry large"), 12, ".entry other");
  CHECK(!ptx::embedded_ptx(bytes_of(cubin)));
}

TEST_CASE("the runtime's wrapper leads to its fatbin, and other bytes to nothing") {
  const std::string fatbin = ptx_fixture("module_size.fatbin");
  const struct {
    std::uint32_t magic;
    std::uint32_t version;
    const void* data;
  } wrapper{0x466243B1, 1, fatbin.data()};
  CHECK(ptx::image_at(&wrapper).data() == bytes_of(fatbin).data());
  CHECK(ptx::image_at(&wrapper).size() == fatbin.size());
  CHECK(ptx::image_at("no image").empty());
  CHECK(ptx::image_kind(bytes_of("no image")) == ptx::ImageKind::Unknown);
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
