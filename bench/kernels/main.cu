// Feeds and times the kernels, in the manner and the format of main.krn.

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "kernels.cu"

namespace {

constexpr int kBuckets = 1021;
constexpr int kRowLength = 16;

struct Schedule {
  int warmUps, samples, launches;
};

void check(cudaError_t status) {
  if (status != cudaSuccess) {
    std::fprintf(stderr, "a CUDA call failed: %s\n", cudaGetErrorString(status));
    std::exit(1);
  }
}

int blocksFor(int n, int threads = kThreads) { return (n + threads - 1) / threads; }

template <typename T>
class DeviceArray {
public:
  explicit DeviceArray(int count) {
    T *memory = nullptr;
    check(cudaMalloc(&memory, count * sizeof(T)));
    elements.reset(memory);
  }
  operator T *() const { return elements.get(); }

private:
  std::unique_ptr<T, cudaError_t (*)(void *)> elements{nullptr, cudaFree};
};

/// Counts from 1, so that element `i` gets the bits that it gets in main.krn.
__device__ int randomBits(int i, unsigned long long seed) {
  unsigned long long bits = ((seed << 32) + i + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
  return static_cast<int>(bits >> 40);
}

template <typename T, typename Function>
__global__ void tabulateKernel(Function function, T *a, int n) {
  int i = indexX();
  if (i < n)
    a[i] = function(i);
}

template <typename T, typename Function>
DeviceArray<T> tabulate(int n, Function function) {
  DeviceArray<T> a(n);
  tabulateKernel<T><<<blocksFor(n), kThreads>>>(function, a, n);
  return a;
}

DeviceArray<float> uniform(int seed, int n, float low = 0, float width = 1) {
  return tabulate<float>(n, [=] __device__(int i) { return fmaf(randomBits(i, seed) * 0x1p-24F, width, low); });
}

template <typename T>
void printDigest(const char *name, const T *result, int n) {
  auto sums = tabulate<double>(kBuckets, [=] __device__(int bucket) {
    double total = 0;
    for (int i = bucket; i < n; i += kBuckets)
      total += result[i];
    return total;
  });
  double onHost[kBuckets];
  check(cudaMemcpy(onHost, sums, sizeof onHost, cudaMemcpyDeviceToHost));
  std::printf("%s.digest", name);
  for (double sum : onHost)
    std::printf(" %.17g", sum);
  std::printf("\n");
}

template <typename T, typename... Parameters, typename... Inputs>
void report(Schedule schedule, const char *name, void (*kernel)(T *, Parameters...), dim3 threads, dim3 blocks,
            int resultSize, const Inputs &...inputs) {
  DeviceArray<T> result(resultSize);
  auto launch = [&](int count) {
    for (int i = 0; i < count; ++i)
      kernel<<<blocks, threads>>>(result, inputs...);
    check(cudaGetLastError());
  };
  check(cudaMemset(result, 0, resultSize * sizeof(T)));
  launch(1);
  printDigest<T>(name, result, resultSize);

  cudaEvent_t start, stop;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&stop));
  launch(schedule.warmUps);
  std::printf("%s", name);
  for (int sample = 0; sample < schedule.samples; ++sample) {
    launch(1); // Keeps the device busy while the host queues the timed launches.
    check(cudaEventRecord(start));
    launch(schedule.launches);
    check(cudaEventRecord(stop));
    check(cudaEventSynchronize(stop));
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start, stop));
    std::printf(" %g", milliseconds / 1e3 / schedule.launches);
  }
  std::printf("\n");
}

void vectors(Schedule schedule, int n, int stridingBlocks) {
  auto a = uniform(1, n), b = uniform(2, n);
  report(schedule, "vector_add", vectorAdd, kThreads, blocksFor(n), n, a, b, n);
  report(schedule, "shuffle_reduction", shuffleReduction, kThreads, stridingBlocks, stridingBlocks, a, n);
  report(schedule, "histogram", histogram, kThreads, stridingBlocks, kBins, a, n);
}

void grids(Schedule schedule, int n) {
  auto u = uniform(3, n * n), weights = uniform(4, kWindow * kWindow);
  dim3 threads(32, 8), blocks(blocksFor(n, 32), blocksFor(n, 8));
  int tiles = blocksFor(n, kTransposeTile);
  report(schedule, "stencil", stencil, threads, blocks, n * n, u, n, n);
  report(schedule, "periodic_stencil", periodicStencil, threads, blocks, n * n, u, n, n);
  report(schedule, "convolution", convolution, threads, blocks, n * n, u, weights, n, n);
  report(schedule, "transpose", tiledTranspose, dim3(kTransposeTile, kTransposeRows), dim3(tiles, tiles), n * n, u, n,
         n);
  report(schedule, "softmax", softmax, kThreads, n, n * n, u, n);
}

template <typename Kernel>
void squareProduct(Schedule schedule, const char *name, Kernel kernel, dim3 threads, int n) {
  dim3 blocks(blocksFor(n, threads.x), blocksFor(n, threads.y));
  report(schedule, name, kernel, threads, blocks, n * n, uniform(5, n * n), uniform(6, n * n), n, n, n);
}

void bodies(Schedule schedule, int n) {
  auto x = uniform(7, n), y = uniform(8, n), z = uniform(9, n), mass = uniform(10, n);
  report(schedule, "nbody", nbody, kThreads, blocksFor(n), 3 * n, x, y, z, mass, n);
}

void sparseRows(Schedule schedule, int n) {
  auto rowStarts =
      tabulate<int>(n + 1, [] __device__(int i) { return i * kRowLength + randomBits(i, 11) % kRowLength; });
  int stored = (n + 1) * kRowLength;
  auto columns = tabulate<int>(stored, [=] __device__(int k) { return randomBits(k, 12) % n; });
  auto entries = uniform(13, stored), x = uniform(14, n);
  report(schedule, "sparse_product", sparseProduct, kThreads, blocksFor(n), n, rowStarts, columns, entries, x, n);
}

void options(Schedule schedule, int n) {
  auto spot = uniform(15, n, 5, 25), strike = uniform(16, n, 1, 99), years = uniform(17, n, 0.25F, 9.75F);
  report(schedule, "black_scholes", blackScholes, kThreads, blocksFor(n), 2 * n, spot, strike, years, 0.02F, 0.3F, n);
}

} // namespace

int main(int, char **argv) {
  auto argument = [&](int position) { return std::atoi(argv[position]); };
  int elements = argument(1), side = argument(2), order = argument(3), bodyCount = argument(4);
  int stridingBlocks = argument(5);
  Schedule schedule{argument(6), argument(7), argument(8)};

  vectors(schedule, elements, stridingBlocks);
  grids(schedule, side);
  squareProduct(schedule, "product", product, dim3(32, 8), order);
  squareProduct(schedule, "product_in_place", productInPlace, dim3(32, 8), order);
  squareProduct(schedule, "tiled_product", tiledProduct, dim3(kTile, kTile), 2 * order);
  bodies(schedule, bodyCount);
  sparseRows(schedule, elements / 32);
  options(schedule, elements / 2);
}
