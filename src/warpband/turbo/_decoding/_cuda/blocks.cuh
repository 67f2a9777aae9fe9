// What both decoder kernels do with a block of LLRs, [3][size + 4] in one of the LLR_TYPES.
#include "common.cuh"
#include "status.cuh"

struct Input {
  const void* values;
  int kind, size;

  __device__ int quads() const { return 3 * (size + 4) / 4; }

  __device__ float one(long long block, int at) const {
    return llr_at(values, kind, block * 3 * (size + 4) + at);
  }

  // Call use(quad, four values) for every `step`th group of four, with several loads in flight.
  template <typename Use>
  __device__ void visit(long long block, int first, int step, Use use) const {
    if (kind == 0) visit_as((const float4*)values + block * quads(), first, step, use);
    else if (kind == 1) visit_as((const short4*)values + block * quads(), first, step, use);
    else visit_as((const char4*)values + block * quads(), first, step, use);
  }

  template <typename Quad, typename Use>
  __device__ void visit_as(const Quad* source, int first, int step, Use use) const {
    constexpr int IN_FLIGHT = 10;
    for (int start = first; start < quads(); start += IN_FLIGHT * step) {
      Quad loaded[IN_FLIGHT];
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; ++i) loaded[i] = source[min(start + i * step, quads() - 1)];
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; ++i) {
        const float four[] = {float(loaded[i].x), float(loaded[i].y), float(loaded[i].z),
                              float(loaded[i].w)};
        if (start + i * step < quads()) use(start + i * step, four);
      }
    }
  }

  // Tail bit 0 to 11: x, z, x, z, x, z of the first encoder, then of the second.
  __device__ float tail(long long block, int bit) const {
    return one(block, bit % 3 * (size + 4) + size + bit / 3);
  }
};

constexpr float RANGE = EXACT ? LOG_MAP_RANGE : 1;
constexpr float CHANNEL_CLIP = CHANNEL_LIMIT * RANGE, EXTRINSIC_CLIP = EXTRINSIC_LIMIT * RANGE;
constexpr float IMPOSSIBLE = -1000 * RANGE;

// NaN becomes zero.
__device__ inline float scaled(float value, float gain) {
  return value == value ? fminf(fmaxf(value * gain, -CHANNEL_CLIP), CHANNEL_CLIP) : 0;
}

__device__ inline float best(float a, float b) {
  return fmaxf(a, b) + (EXACT ? __logf(1 + __expf(-fabsf(a - b))) : 0);
}

// The sum over this thread's team, in a fixed order, so that a block always gets the same gain.
__device__ inline float4 team_sum(float4 own, int member, int members, float4* scratch) {
  __syncthreads();
  scratch[threadIdx.x] = own;
  __syncthreads();
  float4 sum = {};
#pragma unroll 4
  for (int i = 0; i < members; ++i) {
    const float4 part = scratch[threadIdx.x - member + i];
    sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
  }
  return sum;
}

// What brings a block to the decoder's units: `scale` for log-MAP, else one over its level. A team
// of adjacent threads shares the block, and every thread of the launch's block must come here.
__device__ inline float gain_of(const Input& input, long long block, float scale, int member,
                                int members, float4* scratch, bool& valid) {
  constexpr unsigned INFINITE = 0x7f800000;
  float total = 0;
  unsigned known = 0, exponents = 0, top = 0;
  input.visit(block, member, members, [&](int, const float (&four)[4]) {
    for (int i = 0; i < 4; ++i) {
      const unsigned bits = __float_as_uint(four[i]) & 0x7fffffff,
                     finite = bits < INFINITE ? bits : 0;
      top = max(top, bits), total += __uint_as_float(finite), known += min(finite, 1u),
      exponents += finite >> 20;
    }
  });
  const float4 sums = team_sum({total, float(known), float(exponents), float(top > INFINITE)},
                               member, members, scratch);
  valid = sums.w == 0;
  if (EXACT) return scale;
  const float used = sums.y, mean = used > 0 ? sums.x / used : 1;
  const float geometric = exp2f(sums.z / (8 * used) - 127);
  const bool uneven = used > 0 && !(mean / UNEVEN <= geometric);
  unsigned level = 0;  // The upper bits of the largest magnitude that enough values reach.
  if (__syncthreads_or(uneven))
    for (int bit = 30; bit > 21; --bit) {
      float above = 0;
      for (int at = member; at < 4 * input.quads(); at += members) {
        const unsigned bits = __float_as_uint(input.one(block, at)) & 0x7fffffff;
        above += bits >= (level | 1u << bit) && bits < INFINITE;
      }
      if (team_sum({above, 0, 0, 0}, member, members, scratch).x >= fminf(input.size, used / 2))
        level |= 1u << bit;
    }
  const float reached = __uint_as_float(level);
  return 1 / fmaxf(uneven ? fmaxf(fminf(reached, geometric), reached / STRETCH) : mean, MIN_LEVEL);
}
