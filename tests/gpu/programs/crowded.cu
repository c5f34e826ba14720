// A program that forks, and that takes CUPTI for itself first if it is given an argument.

#include <cupti.h>
#include <sys/wait.h>
#include <unistd.h>

#include "expect.cuh"

__global__ void add(int* cell) { *cell += 1; }

int main(int argc, char**) {
  if (argc > 1) {
    CUpti_SubscriberHandle subscriber = nullptr;
    const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
    EXPECT(cuptiSubscribe(&subscriber, ignore, nullptr) == CUPTI_SUCCESS);
  }
  int* cell = to_device(std::vector<int>{0});
  add<<<1, 1>>>(cell);
  if (fork() == 0) {
    _exit(5);
  }
  int status = 0;
  wait(&status);
  add<<<1, 1>>>(cell);
  EXPECT(WEXITSTATUS(status) == 5 && from_device(cell, 1)[0] == 2);
}
