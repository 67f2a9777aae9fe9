// The formats of samples, and how a thread's RUN outputs are limited and stored.
#include <cuda_fp16.h>
#include "common.cuh"

constexpr float FULL_SCALE = 32768;

template <typename T>
struct alignas(16) Packet {
  static constexpr int SIZE = 16 / sizeof(T);
  T samples[SIZE];
};

__device__ inline float2 decode(float2 sample, float scale) { return sample * scale; }
__device__ inline float2 decode(__half2 sample, float scale) {
  return __half22float2(sample) * scale;
}
__device__ inline float2 decode(short2 sample, float scale) {
  return make_float2(sample.x, sample.y) * (scale / FULL_SCALE);
}

__device__ inline void encode(float2 value, float2& sample) { sample = value; }
__device__ inline void encode(float2 value, __half2& sample) { sample = __float22half2_rn(value); }
__device__ inline void encode(float2 value, short2& sample) {
  // Adding 1.5 * 2^23 leaves the rounded integer in the low bits, at full arithmetic speed.
  sample = {short(__float_as_int(fmaf(value.x, FULL_SCALE, 12582912.f))),
            short(__float_as_int(fmaf(value.y, FULL_SCALE, 12582912.f)))};
}

template <typename T> constexpr bool SATURATES = false;
template <> constexpr bool SATURATES<short2> = true;

// Brings a part into int16's range (NaN to zero), and says whether that took more than rounding.
__device__ inline bool saturate(float& part) {
  const bool inside = part >= -1 - 0.5f / FULL_SCALE && part < 1 - 0.5f / FULL_SCALE;
  part = part == part ? fminf(fmaxf(part, -1), 1 - 1 / FULL_SCALE) : 0;
  return !inside;
}

// The limiter and int16's saturation, behind one test that lets most threads skip them.
__device__ inline void limit_outputs(float2 (&values)[RUN], float limit, int first, int samples,
                                     unsigned long long* clipped) {
  const float safe = SATURATES<OUTPUT> ? fminf(limit, 1 - 2 / FULL_SCALE) : limit;
  unsigned peak = 0;  // As bits, NaN is the greatest.
#pragma unroll
  for (int r = 0; r < RUN; ++r) peak = max(peak, __float_as_uint(squared(values[r])));
  if (peak <= __float_as_uint(safe * safe)) return;
  unsigned count = 0;
#pragma unroll
  for (int r = 0; r < RUN; ++r) {
    const float power = squared(values[r]);
    if (power > limit * limit) values[r] = values[r] * (limit * rsqrtf(power));
    if (SATURATES<OUTPUT>)
      count += (saturate(values[r].x) | saturate(values[r].y)) && unsigned(first + r) < samples;
  }
  if (count) atomicAdd(clipped, (unsigned long long)count);
}

constexpr int PACKETS_OUT = RUN / Packet<OUTPUT>::SIZE;

__device__ inline uint4 packet_of(const float2* values) {
  Packet<OUTPUT> packet;
#pragma unroll
  for (int k = 0; k < packet.SIZE; ++k) encode(values[k], packet.samples[k]);
  return same_bits<uint4>(packet);
}

__device__ inline void store(const float2 (&values)[RUN], OUTPUT* row, int first, int samples) {
  if (first >= 0 && first + RUN <= samples) {
#pragma unroll
    for (int r = 0; r < RUN; r += Packet<OUTPUT>::SIZE)
      *(uint4*)(row + first + r) = packet_of(values + r);
  } else {
#pragma unroll
    for (int r = 0; r < RUN; ++r)
      if (unsigned(first + r) < samples) encode(values[r], row[first + r]);
  }
}

// The whole warp's runs, through shared memory so that each instruction fills whole sectors.
__device__ inline void store_together(const float2 (&values)[RUN], OUTPUT* own) {
  __shared__ uint4 packets[THREADS / 32][36 * PACKETS_OUT];  // A gap after every eight.
  const unsigned lane = threadIdx.x % 32, start = lane * PACKETS_OUT;
  uint4* warp = packets[threadIdx.x / 32];
  __syncwarp();
#pragma unroll
  for (int k = 0; k < PACKETS_OUT; ++k)
    warp[start + start / 8 + k] = packet_of(values + k * Packet<OUTPUT>::SIZE);
  __syncwarp();
#pragma unroll
  for (int k = 0; k < PACKETS_OUT; ++k)
    ((uint4*)own - start + lane)[32 * k] = warp[lane + lane / 8 + 36 * k];
}
