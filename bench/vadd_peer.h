// What the C peers share: loading krn's PTX for `vadd!(c, a, b)` and launching it with the driver API alone.
#pragma once

#include <cuda.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define THREADS 256

/// A `CuDeviceVector{Float32}`.
typedef struct {
  CUdeviceptr address;
  int64_t length;
} Vector;

static void require(int condition, const char *failure) {
  if (!condition) {
    fprintf(stderr, "%s\n", failure);
    exit(1);
  }
}

#define CHECK(call) require((call) == CUDA_SUCCESS, #call " failed")

/// Starts the driver too.
static CUfunction loadKernel(const char *path) {
  static char ptx[1 << 16];
  FILE *file = fopen(path, "r");
  require(file && fread(ptx, 1, sizeof ptx - 1, file) > 0 && feof(file), "cannot read the PTX");
  fclose(file);
  CUdevice device;
  CUcontext context;
  CUmodule module;
  CUfunction kernel;
  CHECK(cuInit(0));
  CHECK(cuDeviceGet(&device, 0));
  CHECK(cuDevicePrimaryCtxRetain(&context, device));
  CHECK(cuCtxSetCurrent(context));
  CHECK(cuModuleLoadDataEx(&module, ptx, 0, NULL, NULL));
  CHECK(cuModuleGetFunction(&kernel, module, "vadd_"));
  return kernel;
}

static Vector allocate(int64_t length) {
  Vector vector = {0, length};
  CHECK(cuMemAlloc(&vector.address, length * sizeof(float)));
  return vector;
}

static Vector upload(int64_t length, float value) {
  Vector vector = allocate(length);
  float *host = malloc(length * sizeof(float));
  for (int64_t i = 0; i < length; ++i)
    host[i] = value;
  CHECK(cuMemcpyHtoDAsync(vector.address, host, length * sizeof(float), NULL));
  free(host);
  return vector;
}

static void launch(CUfunction kernel, Vector *c, Vector *a, Vector *b) {
  static uint64_t kernelState[3];
  void *parameters[] = {c, a, b, kernelState};
  CHECK(cuLaunchKernel(kernel, (c->length + THREADS - 1) / THREADS, 1, 1, THREADS, 1, 1, 0, NULL, parameters, NULL));
}

static void requireAll(Vector vector, float value) {
  float *host = malloc(vector.length * sizeof(float));
  CHECK(cuMemcpyDtoHAsync(host, vector.address, vector.length * sizeof(float), NULL));
  CHECK(cuStreamSynchronize(NULL));
  for (int64_t i = 0; i < vector.length; ++i)
    require(host[i] == value, "the sums are wrong");
  free(host);
}
