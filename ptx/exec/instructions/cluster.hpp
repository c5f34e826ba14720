#pragma once

namespace ptxstep::ptx {

class Decoder;

void lower_mapa(Decoder& d);
void lower_getctarank(Decoder& d);
void lower_cluster_barrier(Decoder& d);

}  // namespace ptxstep::ptx
