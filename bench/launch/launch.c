// Times a bare cuLaunchKernel of the PTX that the argument names. It answers the requests that run.py describes.
#include "bench/vadd_peer.h"

#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
  require(count == 2, "usage: launch PTX");
  CUfunction kernel = loadKernel(arguments[1]);
  Vector a = {0}, b = {0}, c = {0};
  long length, batches, launches;
  while (scanf("%*s %ld %ld %ld", &length, &batches, &launches) == 3) {
    if (c.length != length)
      a = upload(length, 1.5F), b = upload(length, 2.0F), c = upload(length, 0);
    for (long batch = 0; batch < batches; ++batch) {
      CHECK(cuCtxSynchronize());
      double start = now();
      for (long i = 0; i < launches; ++i)
        launch(kernel, &c, &a, &b);
      printf("%g ", (now() - start) / launches);
    }
    requireAll(c, 3.5F);
    printf("0\n");
    fflush(stdout);
  }
}
