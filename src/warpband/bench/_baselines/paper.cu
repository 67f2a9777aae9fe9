// A memory polynomial as the paper on predistortion for massive MIMO describes it: one thread for
// each output, a row of the grid for each antenna, and the coefficients in constant memory.
#include "common.cuh"

constexpr int TERMS = ORDERS * TAPS;

__constant__ float2 coefficients[][TERMS] = {COEFFICIENTS};

extern "C" __global__ void plain_polynomial(const float2* input, float2* output, int samples) {
  const int antenna = blockIdx.y, n = blockIdx.x * blockDim.x + threadIdx.x;
  if (n >= samples) return;
  const size_t at = size_t(antenna) * samples + n;
  float2 sum = {0, 0};
#pragma unroll
  for (int tap = 0; tap < TAPS; ++tap) {
    float2 term = n >= tap ? input[at - tap] : float2{0, 0};
    const float power = squared(term);
#pragma unroll
    for (int order = 0; order < ORDERS; ++order) {
      sum = multiply_add(term, coefficients[antenna][order * TAPS + tap], sum);
      term = term * power;
    }
  }
  output[at] = sum;
}
