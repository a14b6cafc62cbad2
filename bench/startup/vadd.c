// Does what examples/vadd.krn does, with the PTX that the argument names.
#include "bench/vadd_peer.h"

int main(int count, char **arguments) {
  require(count == 2, "usage: vadd PTX");
  CUfunction kernel = loadKernel(arguments[1]);
  int n = 1000;
  Vector a = upload(n, 1.5F), b = upload(n, 2.0F), c = allocate(n);
  launch(kernel, &c, &a, &b);
  requireAll(c, 3.5F);
  printf("added %d elements: ok\n", n);
}
