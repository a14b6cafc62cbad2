/* Launches each kernel of varied.krn, and prints what comes back. */
#include "varied.h"

static void check(CUresult result) {
  if (result != CUDA_SUCCESS)
    exit(printf("error %d\n", (int)result));
}

static void *upload(const void *data, size_t bytes) {
  CUdeviceptr address = 0;
  check(cuMemAlloc(&address, bytes));
  check(cuMemcpyHtoD(address, data, bytes));
  return (void *)address;
}

static void download(varied_module *module, void *to, const void *from, size_t bytes) {
  const char *fault = varied_fault(module);
  if (fault)
    puts(fault);
  check(cuMemcpyDtoH(to, (CUdeviceptr)from, bytes));
}

int main(void) {
  const krn_dim3 one = {1, 1, 1};
  varied_module module;
  check(varied_load(&module));

  varied_Particle particles[2] = {{true, {1, 2, 3}, 0.5, 7}, {false, {4, 5, 6}, 2.5, -9}};
  double weight = 0;
  varied_Vector_Float64 out = {(double *)upload(&weight, sizeof weight), {1}};
  varied_Scene_Vector_Particle scene = {{(varied_Particle *)upload(particles, sizeof particles), {2}}, 200};
  check(varied_launch_weigh(&module, one, one, 0, NULL, out, scene, particles[1]));
  download(&module, &weight, out.data, sizeof weight);
  printf("weight %g\n", weight);

  int32_t small[4] = {1, 2, 3, 4};
  varied_Vector_Int32 vector = {(int32_t *)upload(small, sizeof small), {4}};
  check(varied_launch_reverse_shared_Vector_Int32(&module, one, krn_dim(4, 1, 1), 80000, NULL, vector));
  download(&module, small, vector.data, sizeof small);
  printf("reversed %d %d %d %d\n", small[0], small[1], small[2], small[3]);

  int64_t numbers[6] = {0};
  varied_Vector_Int64 results = {(int64_t *)upload(numbers, sizeof numbers), {2}};
  varied_Matrix_Int64 matrix = {results.data, {2, 3}};
  for (int how = 1; how <= 5; ++how) {
    check(varied_launch_fail(&module, krn_dim(1, 2, 1), krn_dim(4, 1, 1), 0, NULL, matrix, how, 300.25f));
    download(&module, numbers, results.data, sizeof numbers);
  }
  for (int levels = 1000; levels >= 250; levels -= 750) {
    check(varied_launch_recur(&module, one, one, 0, NULL, results, 20, levels));
    download(&module, numbers, results.data, sizeof numbers);
  }
  printf("recursion %d %d\n", (int)numbers[0], (int)numbers[1]);
  varied_unload(&module);
  return 0;
}
