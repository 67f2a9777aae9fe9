#include "common.cuh"

// One thread for each value, by way of dynamic shared memory.
extern "C" __global__ void scale(const float* in, float* out, int count, float offset) {
  extern __shared__ float staged[];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  staged[threadIdx.x] = i < count ? in[i] : 0;
  __syncthreads();
  if (i < count) out[i] = FACTOR * staged[threadIdx.x] + offset;
}
