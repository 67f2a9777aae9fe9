// What both decoder kernels do with a block of LLRs, [3][size + 4] in one of the LLR_TYPES.
#include "common.cuh"
#include "../../../_fec/decoding.cuh"

// Set NaN to zero in N blocks' values. The result has a bit for each block that held one.
template <int GROUPS, int N>
__device__ inline unsigned remove_nan(float (&values)[GROUPS][4][N]) {
  float sums[N] = {};
#pragma unroll
  for (int i = 0; i < GROUPS * 4 * N; ++i)
    sums[i % N] += fabsf(values[i / (4 * N)][i / N % 4][i % N]);
  unsigned with_nan = 0;
  for (int j = 0; j < N; ++j) with_nan |= (sums[j] != sums[j]) << j;
  if (with_nan)
#pragma unroll
    for (int i = 0; i < GROUPS * 4 * N; ++i) {
      float& value = values[i / (4 * N)][i / N % 4][i % N];
      value = value == value ? value : 0;
    }
  return with_nan;
}

struct Input {
  const void* values;
  int kind, size;

  __device__ int quads() const { return 3 * (size + 4) / 4; }

  __device__ const void* at_quad(int quad) const {
    return (const char*)values + (16 * quad >> kind);
  }

  // Ask for `count` blocks in the L2 cache. Their samples and streams then wait for memory only once.
  __device__ void prefetch(long long first, int count) const {
#if __CUDA_ARCH__ >= 900
    const int block_bytes = 16 * quads() >> kind;
    const unsigned long long start = (unsigned long long)values + first * block_bytes;
    const unsigned long long aligned = start + 15 & ~15ull;
    const unsigned bytes = count * block_bytes - (aligned - start) & ~15u;
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(aligned), "r"(bytes));
#endif
  }

  __device__ float one(long long block, int at) const {
    return llr_at(values, kind, block * 3 * (size + 4) + at);
  }

  // Call use(quad, values[4][N]) for every `step`th group of four before `end`, in N blocks at once
  // and with IN_FLIGHT groups on their way. To fill the last batch, zeros from past `end` may
  // follow. The FINAL visit lets the values leave the cache and makes NaN zero, and its result has a
  // bit for each block that held one.
  template <int IN_FLIGHT, bool FINAL = false, int N, typename Use>
  __device__ unsigned visit(const int (&blocks)[N], int first, int end, int step, Use use) const {
    unsigned with_nan = 0;
#pragma unroll 1
    for (int done = 0; done < end; done += IN_FLIGHT * step) {
      const int start = done + first;
      float loaded[IN_FLIGHT][4][N];
      if (kind == 0) read<FINAL, float4, float4>(blocks, start, end, step, loaded);
      else if (kind == 1) read<FINAL, short4, uint2>(blocks, start, end, step, loaded);
      else read<FINAL, char4, unsigned>(blocks, start, end, step, loaded);
      if (FINAL) with_nan |= remove_nan(loaded);
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; ++i) use(start + i * step, loaded[i]);
    }
    return with_nan;
  }

  template <bool FINAL, typename Quad, typename Words, int IN_FLIGHT, int N>
  __device__ void read(const int (&blocks)[N], int start, int end, int step,
                       float (&loaded)[IN_FLIGHT][4][N]) const {
    Words raw[IN_FLIGHT][N] = {};
#pragma unroll
    for (int j = 0; j < N; ++j) {
      const Words* first = (const Words*)values + (long long)blocks[j] * quads();
#if __CUDA_ARCH__ >= 750
      asm volatile("" : "+l"(first));  // Or each load would work it out again.
#endif
#pragma unroll
      for (int i = 0; i < IN_FLIGHT; ++i) {
        const Words* at = first + (start + i * step);
        if (start + i * step < end) raw[i][j] = FINAL ? __ldcs(at) : __ldg(at);
      }
    }
#pragma unroll
    for (int i = 0; i < IN_FLIGHT; ++i)
#pragma unroll
      for (int j = 0; j < N; ++j) {
        const Quad quad = same_bits<Quad>(raw[i][j]);
        loaded[i][0][j] = quad.x, loaded[i][1][j] = quad.y;
        loaded[i][2][j] = quad.z, loaded[i][3][j] = quad.w;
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

// a * b + c, limited to 0 to 1. The compiler would take two instructions.
__device__ inline float saturated(float a, float b, float c) {
#if __CUDA_ARCH__ >= 750
  asm("fma.rn.ftz.sat.f32 %0, %0, %1, %2;" : "+f"(a) : "f"(b), "f"(c));
  return a;
#else
  return __saturatef(fmaf(a, b, c));
#endif
}

// A value over the limit on it, from -1 to 1. NaN becomes zero.
__device__ inline float share_of_clip(float value, float gain) {
  const float factor = gain * (1 / CHANNEL_CLIP);
  return saturated(value, factor, 0) - saturated(value, -factor, 0);
}

__device__ inline float scaled(float value, float gain) {
  return CHANNEL_CLIP * share_of_clip(value, gain);
}

__device__ inline float best(float a, float b) {
  return fmaxf(a, b) + (EXACT ? __logf(1 + __expf(-fabsf(a - b))) : 0);
}

// The sum over this thread's team, in a fixed order, so that a block always gets the same gain.
__device__ inline float4 team_sum(float4 own, int member, int members, float4* scratch) {
  const int step = members % 32 ? 1 : 32;
  if (step > 1) own = {warp_sum(own.x), warp_sum(own.y), warp_sum(own.z), warp_sum(own.w)};
  __syncthreads();
  scratch[threadIdx.x] = own;
  __syncthreads();
  float4 sum = {};
#pragma unroll 4
  for (int i = 0; i < members; i += step) {
    const float4 part = scratch[threadIdx.x - member + i];
    sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
  }
  return sum;
}

// Of magnitudes: their sum, how many are not zero, and their exponents' sum in 256ths.
struct Tally {
  float total = 0, known = 0;
  unsigned exponents = 0;

  __device__ void add(float value) {
    total += fabsf(value), known += __saturatef(fabsf(value) * 0x1p127f);
    exponents = __dp2a_lo(__float_as_uint(value) * 2, 256u, exponents);
  }
  __device__ void add(const float (&four)[4][1]) {
    for (const auto& one : four) add(one[0]);
  }
};

__device__ inline float geometric_mean(float exponents, float known) {
  return exp2f(exponents / (256 * known) - 127);
}

// A long block's gain as gain_of() has it, to a few percent, from a sample. Or 0, if the sample is
// sparse, uneven or not finite. Seven is prime to every period of rate matching and modulation.
__device__ inline float sampled_gain(const Input& input, int block, int member, int members,
                                     float4* scratch) {
  constexpr int EVERY = 7, LEAST_KNOWN = 256;
  Tally tally;
  input.visit<7>({block}, EVERY * member, input.quads(), EVERY * members,
                 [&](int, const float (&four)[4][1]) { tally.add(four); });
  const float4 sums =
      team_sum({tally.total, tally.known, float(tally.exponents), 0}, member, members, scratch);
  const float mean = sums.x / sums.y;
  const bool is_plain = sums.y >= LEAST_KNOWN && mean / UNEVEN <= geometric_mean(sums.z, sums.y) &&
                        mean >= MIN_MAGNITUDE && mean <= 1 / MIN_MAGNITUDE;
  return is_plain ? 1 / mean : 0;
}

// What brings a block to the decoder's units: `scale` for log-MAP, else one over its typical
// magnitude. A team of adjacent threads shares the block; all of the launch's block must come here.
__device__ inline float gain_of(const Input& input, int block, float scale, int member,
                                int members, float4* scratch, bool& valid) {
  constexpr unsigned INFINITE = 0x7f800000;
  Tally tally;
  unsigned top = 0;
  input.visit<19>({block}, member, input.quads(), members,
                  [&](int, const float (&four)[4][1]) { tally.add(four); });
  if (__float_as_uint(tally.total) >= INFINITE) {  // Rare: again, leaving out what is not finite.
    tally = {};
    input.visit<1>({block}, member, input.quads(), members, [&](int, const float (&four)[4][1]) {
      for (const auto& one : four) {
        const unsigned bits = __float_as_uint(one[0]) & 0x7fffffff;
        top = max(top, bits), tally.add(bits < INFINITE ? one[0] : 0);
      }
    });
  }
  const float4 own = {tally.total, tally.known, float(tally.exponents), float(top > INFINITE)};
  const float4 sums = team_sum(own, member, members, scratch);
  valid = sums.w == 0;
  if (EXACT) return scale;
  const float used = sums.y, mean = used > 0 ? sums.x / used : 1;
  const float geometric = geometric_mean(sums.z, used);
  const bool uneven = used > 0 && !(mean / UNEVEN <= geometric);
  unsigned bound = 0;  // The upper bits of the largest magnitude that enough values reach.
  if (__syncthreads_or(uneven))
    for (int bit = 30; bit > 21; --bit) {
      float above = 0;
      for (int at = member; at < 4 * input.quads(); at += members) {
        const unsigned bits = __float_as_uint(input.one(block, at)) & 0x7fffffff;
        above += bits >= (bound | 1u << bit) && bits < INFINITE;
      }
      if (team_sum({above, 0, 0, 0}, member, members, scratch).x >= fminf(input.size, used / 2))
        bound |= 1u << bit;
    }
  const float reached = __uint_as_float(bound);
  const float typical = uneven ? fmaxf(fminf(reached, geometric), reached / STRETCH) : mean;
  return 1 / fminf(fmaxf(typical, MIN_MAGNITUDE), 1 / MIN_MAGNITUDE);  // Lest it become zero.
}
