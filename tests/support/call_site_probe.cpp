// Lets a Python program see the call site that capture would record for it.

#include "base/text.hpp"
#include "capture/frameworks/call_site.hpp"

extern "C" __attribute__((visibility("default"))) const char* call_site() {
  static ptxstep::CallSites sites;
  static std::string text;
  text = ptxstep::join(sites.here()->frames(), "\n");
  return text.c_str();
}
