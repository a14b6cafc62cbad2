// Times a device-to-device copy and CUB, in the manner and the format of arrays.krn.

#include <cub/cub.cuh>

#include <cstdio>
#include <cstdlib>

namespace {

constexpr int kSamples = 7;
constexpr int kCallsPerSample = 5;

void check(int status) {
  if (status != 0) {
    std::fprintf(stderr, "a CUDA call failed with status %d\n", status);
    std::exit(1);
  }
}

__global__ void fillUniform(float *a, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  unsigned long long bits = (i + 1ULL) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
  if (i < n)
    a[i] = (bits >> 40) * 0x1p-24F;
}

template <typename Job>
void report(const char *name, Job job) {
  cudaEvent_t start, stop;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  job();
  std::printf("%s", name);
  for (int sample = 0; sample < kSamples; ++sample) {
    check(cudaEventRecord(start));
    for (int call = 0; call < kCallsPerSample; ++call)
      job();
    check(cudaEventRecord(stop));
    check(cudaEventSynchronize(stop));
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start, stop));
    std::printf(" %g", milliseconds / 1e3 / kCallsPerSample);
  }
  std::printf("\n");
}

/// Times a CUB algorithm, with its scratch memory allocated beforehand. A `result` is read back after each call.
template <typename Algorithm>
void reportCub(const char *name, const float *result, Algorithm algorithm) {
  void *scratch = nullptr;
  size_t bytes = 0;
  check(algorithm(scratch, bytes));
  check(cudaMalloc(&scratch, bytes));
  report(name, [&] {
    check(algorithm(scratch, bytes));
    float value = 0;
    if (result != nullptr)
      check(cudaMemcpy(&value, result, sizeof value, cudaMemcpyDeviceToHost));
  });
  check(cudaFree(scratch));
}

} // namespace

int main(int, char **argv) {
  int side = std::atoi(argv[1]);
  int n = side * side;
  float *a, *c;
  check(cudaMalloc(&a, n * sizeof(float)));
  check(cudaMalloc(&c, n * sizeof(float)));
  fillUniform<<<(n + 255) / 256, 256>>>(a, n);

  auto sum = [&](void *scratch, size_t &bytes) { return cub::DeviceReduce::Sum(scratch, bytes, a, c, n); };
  auto maximum = [&](void *scratch, size_t &bytes) { return cub::DeviceReduce::Max(scratch, bytes, a, c, n); };
  auto scan = [&](void *scratch, size_t &bytes) { return cub::DeviceScan::InclusiveSum(scratch, bytes, a, c, n); };
  auto sort = [&](void *scratch, size_t &bytes) { return cub::DeviceRadixSort::SortKeys(scratch, bytes, a, c, n); };

  report("copy", [&] { check(cudaMemcpyAsync(c, a, n * sizeof(float), cudaMemcpyDeviceToDevice)); });
  reportCub("sum", nullptr, sum);
  reportCub("sum_to_host", c, sum);
  reportCub("maximum", nullptr, maximum);
  reportCub("maximum_to_host", c, maximum);
  reportCub("cumsum", nullptr, scan);
  reportCub("sort", nullptr, sort);
}
