#include "ptx/exec/instructions/cluster.hpp"

#include "ptx/exec/lower/decoder.hpp"

namespace ptxstep::ptx {

void lower_mapa(Decoder& d) { d.unsupported("cluster instructions"); }
void lower_getctarank(Decoder& d) { d.unsupported("cluster instructions"); }
void lower_cluster_barrier(Decoder& d) { d.unsupported("cluster instructions"); }

}  // namespace ptxstep::ptx
