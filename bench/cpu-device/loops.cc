// The barrier-free kernels of kernels.krn as OpenMP loops, timed in the same manner and printed in the same format.

#include <chrono>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <vector>

namespace {

constexpr int kSamples = 7;

void add(float *c, const float *a, const float *b, int n) {
#pragma omp parallel for
  for (int i = 0; i < n; ++i)
    c[i] = a[i] + b[i];
}

void stencil(float *next, const float *u, const float *, int n) {
#pragma omp parallel for
  for (int j = 1; j < n - 1; ++j)
    for (int i = 1; i < n - 1; ++i)
      next[i + j * n] = 0.25F * (u[i - 1 + j * n] + u[i + 1 + j * n] + u[i + (j - 1) * n] + u[i + (j + 1) * n]);
}

void mandelbrot(float *counts, const float *, const float *, int n) {
#pragma omp parallel for schedule(dynamic)
  for (int j = 0; j < n; ++j)
    for (int i = 0; i < n; ++i) {
      float cx = 3.0F * (i + 1) / n - 2.0F;
      float cy = 3.0F * (j + 1) / n - 1.5F;
      float x = 0;
      float y = 0;
      int steps = 0;
      for (; steps < 100 && x * x + y * y <= 4.0F; ++steps) {
        float nextX = x * x - y * y + cx;
        y = 2.0F * x * y + cy;
        x = nextX;
      }
      counts[i + j * n] = steps;
    }
}

void potential(float *energy, const float *x, const float *y, int n) {
#pragma omp parallel for
  for (int i = 0; i < n; ++i) {
    float total = 0;
    for (int j = 0; j < n; ++j) {
      float dx = x[j] - x[i];
      float dy = y[j] - y[i];
      total += 1.0F / std::sqrt(dx * dx + dy * dy + 0.01F);
    }
    energy[i] = total;
  }
}

void product(float *c, const float *a, const float *b, int n) {
#pragma omp parallel for
  for (int j = 0; j < n; ++j)
    for (int i = 0; i < n; ++i) {
      float total = 0;
      for (int k = 0; k < n; ++k)
        total += a[i + k * n] * b[k + j * n];
      c[i + j * n] = total;
    }
}

std::vector<float> pattern(int period, int length) {
  std::vector<float> values(length);
  for (int i = 0; i < length; ++i)
    values[i] = static_cast<float>(i % period) / period;
  return values;
}

void report(const char *name, void (*loop)(float *, const float *, const float *, int), int n, int length) {
  std::vector<float> result(length);
  std::vector<float> a = pattern(17, length);
  std::vector<float> b = pattern(29, length);
  loop(result.data(), a.data(), b.data(), n);
  std::printf("%s %.17g", name, std::accumulate(result.begin(), result.end(), 0.0));
  for (int sample = 0; sample < kSamples; ++sample) {
    auto start = std::chrono::steady_clock::now();
    loop(result.data(), a.data(), b.data(), n);
    std::printf(" %g", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::printf("\n");
}

} // namespace

int main() {
  report("add", add, 1 << 24, 1 << 24);
  report("stencil", stencil, 4096, 4096 * 4096);
  report("mandelbrot", mandelbrot, 1024, 1024 * 1024);
  report("potential", potential, 4096, 4096);
  report("product", product, 512, 512 * 512);
}
