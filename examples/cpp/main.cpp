// Launches a krn kernel on memory and a stream from the CUDA runtime API, and then shows how a fault is reported.
#include "kernels.h"

#include <cuda_runtime.h>
#include <iostream>

int main() {
  constexpr int kCount = 1000;
  float *values = nullptr, *out = nullptr;
  cudaStream_t stream = nullptr;
  kernels_module module;
  if (cudaMallocManaged(&values, kCount * sizeof(float)) != cudaSuccess ||
      cudaMallocManaged(&out, kCount * sizeof(float)) != cudaSuccess || cudaStreamCreate(&stream) != cudaSuccess ||
      kernels_load(&module) != CUDA_SUCCESS) {
    std::cerr << "this example needs a GPU of the architecture that it was built for\n";
    return 1;
  }
  for (int index = 0; index < kCount; ++index)
    values[index] = static_cast<float>(index);

  auto ease = [&](int64_t valueCount) {
    CUresult launched = kernels_launch_ease(&module, krn_dim((kCount + 255) / 256, 1, 1), krn_dim(256, 1, 1), 0, stream,
                                            {out, {kCount}}, {values, {valueCount}}, {100, 900});
    return launched == CUDA_SUCCESS ? kernels_fault(&module) : "the launch was refused";
  };
  if (const char *fault = ease(kCount)) {
    std::cerr << fault << "\n";
    return 1;
  }
  std::cout << "eased: " << out[0] << " " << out[300] << " " << out[500] << " " << out[999] << "\n";

  // With one value too few, a thread reads out of bounds. The context survives it.
  if (const char *fault = ease(kCount - 1))
    std::cout << fault << "\n";

  kernels_unload(&module);
  return 0;
}
