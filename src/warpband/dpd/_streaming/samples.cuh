// How a thread's RUN outputs are limited, counted and stored.
#include "formats.cuh"

template <typename T>
struct alignas(16) Packet {
  static constexpr int SIZE = 16 / sizeof(T);
  T samples[SIZE];
};

template <typename T> constexpr bool SATURATES = false;
template <> constexpr bool SATURATES<short2> = true;

// Brings a part into int16's range (NaN to zero), and says whether that took more than rounding.
__device__ inline bool saturate(float& part) {
  const bool inside = part >= -1 - 0.5f / FULL_SCALE && part < 1 - 0.5f / FULL_SCALE;
  part = part == part ? fminf(fmaxf(part, -1), 1 - 1 / FULL_SCALE) : 0;
  return !inside;
}

// Each thread of several blocks has its own counters: additions to one address would queue.
struct Counts {
  unsigned long long clipped[COUNTERS], limited[COUNTERS];

  __device__ void add(unsigned more_clipped, unsigned more_limited) {
    const unsigned own = (blockIdx.x * THREADS + threadIdx.x) % COUNTERS;
    if (more_clipped) atomicAdd(clipped + own, (unsigned long long)more_clipped);
    if (more_limited) atomicAdd(limited + own, (unsigned long long)more_limited);
  }
};

// The limiter and int16's saturation, behind one test that lets most threads skip them. Of the
// others, most need only the limiter.
// An output whose power float32 cannot hold is not counted, but gets a bit in `overflows`.
template <bool MAY_OVERFLOW = true>
__device__ inline void limit_outputs(float2 (&values)[RUN], float limit, int first, int samples,
                                     Counts* counts, volatile unsigned long long& overflows,
                                     int pass) {
  constexpr float IN_RANGE = SATURATES<OUTPUT> ? 1 - 2 / FULL_SCALE : 1e19f;
  const float safe = fminf(limit, IN_RANGE);
  unsigned peak = 0;  // As bits, NaN is the greatest.
#pragma unroll
  for (int r = 0; r < RUN; ++r) peak = max(peak, __float_as_uint(squared(values[r])));
  if (peak <= __float_as_uint(safe * safe)) return;
  unsigned clipped = 0, limited = 0, overflowed = 0;
  if (limit <= IN_RANGE && (!MAY_OVERFLOW || peak <= __float_as_uint(GREATEST))) {
#pragma unroll
    for (int r = 0; r < RUN; ++r) {
      if (const float power = squared(values[r]); power > limit * limit) {
        values[r] = values[r] * (limit * rsqrtf(power));
        limited += unsigned(first + r) < samples;
      }
    }
    counts->add(0, limited);
    return;
  }
#pragma unroll
  for (int r = 0; r < RUN; ++r) {
    const float power = squared(values[r]);
    const bool exists = unsigned(first + r) < samples;
    const bool counted = exists && (!MAY_OVERFLOW || power <= GREATEST);
    overflowed |= (exists && !counted) << r;
    if (power > limit * limit) {
      values[r] = values[r] * (limit * rsqrtf(power));
      limited += counted;
    }
    if (SATURATES<OUTPUT>) clipped += (saturate(values[r].x) | saturate(values[r].y)) && counted;
  }
  counts->add(clipped, limited);
  if (overflowed) overflows = overflows | (unsigned long long)overflowed << pass * RUN;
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
