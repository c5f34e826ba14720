// The stand-in's machine code is PTX, so linking one module gives it back.

#include "tests/stand_in/driver/context.hpp"
#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/modules.hpp"

namespace ptxstep::stand_in {
namespace {

struct Link {
  std::string text;
};

using Links = Handles<CUlinkState, Link>;

}  // namespace

DRIVER_FUNCTION(cuLinkCreate, 4) {
  working_context();
  *call.stateOut = the<Links>().add(std::make_shared<Link>());
}

DRIVER_FUNCTION(cuLinkAddData, 8) {
  const auto link = the<Links>().at(call.state);
  require(call.type == CU_JIT_INPUT_PTX && link->text.empty(), CUDA_ERROR_NOT_SUPPORTED);
  link->text = *parse_image(call.data).text;
}

DRIVER_FUNCTION(cuLinkComplete, 3) {
  const auto link = the<Links>().at(call.state);
  require(!link->text.empty());
  set_if_asked(call.cubinOut, link->text.data());
  set_if_asked(call.sizeOut, link->text.size() + 1);
}

DRIVER_FUNCTION(cuLinkDestroy, 1) { the<Links>().remove(call.state); }

}  // namespace ptxstep::stand_in
