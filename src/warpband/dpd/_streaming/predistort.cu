// A polynomial predistorter, unrolled for one basis.
//
// blockIdx.y is the antenna. Each thread makes RUN consecutive outputs, so that it reuses each
// coefficient and each sample from registers, and stores them 16 bytes at a time.
//
// A small basis is bound by memory. Each thread keeps all coefficients at hand for several
// passes, a tile apart, and loads its own window (the overlap with its neighbour's comes from the
// cache). A large basis (STAGED) is bound by arithmetic. The block converts one tile into shared
// memory, laid out [position % RUN][position / RUN] so that a warp reads consecutive words.
//
// Macros: STEPS, the rows of a Step table; SLOTS, the coefficients of a branch; BRANCHES; SPAN, the
// samples of state; ODD, whether an envelope has an odd power; INPUT and OUTPUT, the sample types;
// RUN; THREADS; COUNTERS; STAGED; BLOCKS that must fit a multiprocessor at once;
// IN_ARGUMENT, the antennas whose coefficients an argument holds, or 0 if it points to them.
#include "samples.cuh"

// Those up to HORNER take a coefficient, and it and the next an envelope; two take a factor.
enum { START_GAIN, START_POLYNOMIAL, HORNER, ADD_TO_GAIN, MULTIPLY, ADD_TO_SUM, ADD_GAIN };
struct Step {
  int operation, slot, age;
  int power;  // Of the envelope. For a complex factor, 1 takes the conjugate.
};
constexpr Step PROGRAM[] = {STEPS};
constexpr int LENGTH = sizeof PROGRAM / sizeof(Step);

constexpr int HALO = (SPAN + 3) / 4 * 4, TILE = RUN * THREADS;

// One antenna's input, continued backwards by the state that the last block left.
struct Row {
  const INPUT* block;
  const float2* history;
  int samples;

  __device__ float2 at(int n, float scale) const {
    if (n < -SPAN || n >= samples) return {0, 0};
    return n < 0 ? history[SPAN + n] * scale : decode(block[n], scale);
  }
};

// What the envelopes are powers of.
__device__ inline float level_of(float2 x) {
  const float power = squared(x);
  return ODD ? power * rsqrtf(fmaxf(power, 1e-37f)) : power;  // sqrtf would cost a branch.
}

template <int EXPONENT>
__device__ inline float raised(float level) {
  if constexpr (EXPONENT == 1) return level;
  else return raised<EXPONENT / 2>(level) * raised<EXPONENT - EXPONENT / 2>(level);
}

// The samples from HALO before a thread's first output to its last, indexed from zero.
#if STAGED
struct Window {
  static constexpr int COLUMNS = (THREADS + HALO / RUN + 16) / 16 * 16 + 16 / RUN;
  const float2* samples;
  const float* levels;

  __device__ Window(const Row& row, int first, float scale) {
    __shared__ float2 tile[RUN * COLUMNS];
    __shared__ float tile_levels[RUN * COLUMNS];
    constexpr int PASSES = (TILE + HALO + THREADS - 1) / THREADS;
    const int thread = threadIdx.x, origin = first - RUN * thread - HALO;
    float2 fetched[PASSES];
    if (origin >= 0 && origin + TILE + HALO <= row.samples) {
#pragma unroll
      for (int pass = 0; pass < PASSES; ++pass)
        fetched[pass] =
            decode(row.block[origin + min(thread + pass * THREADS, TILE + HALO - 1)], scale);
    } else {
#pragma unroll
      for (int pass = 0; pass < PASSES; ++pass)
        fetched[pass] = row.at(origin + thread + pass * THREADS, scale);
    }
    if (BRANCHES > 1) __syncthreads();  // The last branch's tile may still be in use.
#pragma unroll
    for (int pass = 0; pass < PASSES; ++pass) {
      const int position = thread + pass * THREADS;
      if (position < TILE + HALO) {
        tile[cell(position)] = fetched[pass];
        tile_levels[cell(position)] = level_of(fetched[pass]);
      }
    }
    __syncthreads();
    samples = tile + thread;
    levels = tile_levels + thread;
  }
  __device__ static int cell(unsigned position) {
    return position % RUN * COLUMNS + position / RUN;
  }
  __device__ float2 sample(int index) const { return samples[cell(index)]; }
  __device__ float level(int index) const { return levels[cell(index)]; }
};

struct Coefficients {
  const float4* table;
  __device__ float4 pair(int index, bool) const { return __ldg(table + index); }
};
#else
struct Window {
  static constexpr int PACKETS = (HALO + RUN) / Packet<INPUT>::SIZE;
  float2 samples[HALO + RUN];

  __device__ Window(const Row& row, int first, bool whole, float scale) {
    if (whole) {
      uint4 packets[PACKETS];
#pragma unroll
      for (int i = 0; i < PACKETS; ++i)
        packets[i] = __ldg((const uint4*)(row.block + first - HALO) + i);
      INPUT raw[HALO + RUN];
      memcpy(raw, packets, sizeof raw);
#pragma unroll
      for (int i = HALO - SPAN; i < HALO + RUN; ++i) samples[i] = decode(raw[i], scale);
    } else {
#pragma unroll
      for (int i = HALO - SPAN; i < HALO + RUN; ++i) samples[i] = row.at(first - HALO + i, scale);
    }
  }
  __device__ float2 sample(int index) const { return samples[index]; }
  __device__ float level(int index) const { return level_of(samples[index]); }
};

struct Coefficients {
  float4 pairs[SLOTS / 2], leading[SLOTS / 2];
  // An instruction takes one constant, and Horner's first step has two coefficients. The compiler
  // keeps the leading one in a register once it may differ among threads; threadIdx.y is zero.
  __device__ Coefficients(const float4* table) {
#pragma unroll
    for (int i = 0; i < SLOTS / 2; ++i)
      pairs[i] = table[i], leading[i] = table[i + (IN_ARGUMENT ? threadIdx.y : 0)];
  }
  __device__ float4 pair(int index, bool leads) const {
    return leads ? leading[index] : pairs[index];
  }
};
#endif

struct Registers {
  float2 sum[RUN], gain[RUN], polynomial[RUN];
};

__device__ inline float2 multiply_add(float2 a, float b, float2 c) {
  return {fmaf(a.x, b, c.x), fmaf(a.y, b, c.y)};
}

// Steps FROM to TO of the program. Halving the range keeps the templates' depth small.
template <int FROM, int TO>
__device__ __forceinline__ void run(const Window& window, const Coefficients& table,
                                    Registers& state) {
  if constexpr (TO - FROM > 1) {
    run<FROM, (FROM + TO) / 2>(window, table, state);
    run<(FROM + TO) / 2, TO>(window, table, state);
  } else {
    constexpr Step step = PROGRAM[FROM];
    float2 coefficient;
    if constexpr (step.operation <= HORNER) {
      const float4 two = table.pair(step.slot / 2, step.operation == START_POLYNOMIAL);
      coefficient = step.slot % 2 ? float2{two.z, two.w} : float2{two.x, two.y};
    }
#pragma unroll
    for (int r = 0; r < RUN; ++r) {
      float2 &sum = state.sum[r], &gain = state.gain[r], &polynomial = state.polynomial[r];
      if constexpr (step.operation == START_GAIN) gain = coefficient;
      else if constexpr (step.operation == START_POLYNOMIAL) polynomial = coefficient;
      else if constexpr (step.operation == ADD_GAIN) sum = sum + gain;
      else if constexpr (step.operation <= ADD_TO_GAIN) {
        const float envelope =
            raised<ODD ? step.power : step.power / 2>(window.level(HALO + r - step.age));
        if constexpr (step.operation == HORNER)
          polynomial = multiply_add(polynomial, envelope, coefficient);
        else gain = multiply_add(polynomial, envelope, gain);
      } else {
        const float2 x = window.sample(HALO + r - step.age), factor = step.power ? conjugate(x) : x;
        if constexpr (step.operation == MULTIPLY) gain = gain * factor;
        else sum = multiply_add(gain, factor, sum);
      }
    }
  }
}

// One branch's share of output n, in float64 and step by step, for where float32 has overflowed.
__device__ const Step STORED_PROGRAM[] = {STEPS};
__device__ inline void add_exactly(const Row& row, const float4* table, int n, float scale,
                                   double2& sum) {
  double2 gain = {}, polynomial = {};
#pragma unroll 1
  for (int i = 0; i < LENGTH; ++i) {
    const Step step = STORED_PROGRAM[i];
    const float2 c = ((const float2*)table)[step.slot], sample = row.at(n - step.age, 1);
    const double re = double(sample.x) * scale, im = double(sample.y) * scale;
    if (step.operation == START_GAIN) gain = {c.x, c.y};
    else if (step.operation == START_POLYNOMIAL) polynomial = {c.x, c.y};
    else if (step.operation <= ADD_TO_GAIN) {
      const double power = re * re + im * im, magnitude = power > 0 ? power * rsqrt(power) : 0;
#pragma unroll 1
      for (int p = 0; p < step.power; ++p) polynomial.x *= magnitude, polynomial.y *= magnitude;
      if (step.operation == HORNER) polynomial.x += c.x, polynomial.y += c.y;
      else gain.x += polynomial.x, gain.y += polynomial.y;
    } else {
      const double q = step.power ? -im : im;
      if (step.operation != ADD_GAIN) gain = {gain.x * re - gain.y * q, gain.x * q + gain.y * re};
      if (step.operation != MULTIPLY) sum.x += gain.x, sum.y += gain.y;
    }
  }
}

// An argument lies in constant memory. Multiply-adds are bound by their reads of registers, and a
// coefficient from there is none.
struct Table {
#if IN_ARGUMENT
  float4 pairs[IN_ARGUMENT * SLOTS / 2];
#else
  const float4* __restrict__ pairs;
#endif
};

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
predistort(const INPUT* __restrict__ input, OUTPUT* __restrict__ output, int samples, int passes,
           float scale, const __grid_constant__ Table all, const int* __restrict__ sources,
           const float* __restrict__ limits, const float2* __restrict__ history,
           float2* __restrict__ next_history, Counts* counts, int int16_is_safe) {
  const int antenna = blockIdx.y;
  const auto row_of = [&](int source) {
    return Row{input + (size_t)source * samples, history + source * SPAN, samples};
  };
  const Row own = row_of(antenna);
  const float limit = limits[antenna];
  const float4* table = all.pairs + antenna * BRANCHES * (SLOTS / 2);
  // Runs start on the output's 16-byte boundaries, wherever the row itself starts.
  output += (size_t)antenna * samples;
  const int origin = blockIdx.x * passes * TILE - (size_t)output % 16 / sizeof(OUTPUT);
  const int first = origin + threadIdx.x * RUN;

  __shared__ unsigned long long all_overflows[THREADS];  // The loops have no register to spare.
  volatile unsigned long long& overflows = all_overflows[threadIdx.x];

#if STAGED
  overflows = 0;
  Registers state = {};
#pragma unroll 1
  for (int branch = 0; branch < BRANCHES; ++branch) {
    const int source = branch ? sources[antenna * BRANCHES + branch] : antenna;
    if (branch && source < 0) break;
    run<0, LENGTH>(Window(row_of(source), first, scale), {table + branch * (SLOTS / 2)}, state);
  }
  limit_outputs(state.sum, limit, first, samples, counts, overflows, 0);
  store(state.sum, output, first, samples);
#else
  const bool aligned = (size_t)(own.block + origin) % 16 == 0;
  const Coefficients coefficients(table);
  const bool is_inside = origin >= HALO && origin + passes * TILE <= samples;  // Of every edge.
  // There, int16 input needs no watch for overflows. A model that makes them takes the other loop.
  constexpr bool BOUNDED = SATURATES<INPUT>;
  if (aligned && is_inside && (!BOUNDED || int16_is_safe)) {
    if (!BOUNDED) overflows = 0;
    const INPUT* source = own.block + first;
    OUTPUT* sink = output + first;
#pragma unroll 1
    for (int pass = passes; pass > 0; --pass, source += TILE, sink += TILE) {
      if (pass > 1) prefetch(source + TILE);  // Into registers, the compiler would only delay it.
      Registers state = {};
      run<0, LENGTH>(Window({source}, 0, true, scale), coefficients, state);
      limit_outputs<!BOUNDED>(state.sum, limit, 0, RUN, counts, overflows, passes - pass);
      if (sizeof(OUTPUT) == 8) store_together(state.sum, sink);
      else store(state.sum, sink, 0, RUN);
    }
    if (BOUNDED) return;  // The first block, which hands on a state, is not inside.
  } else {
    overflows = 0;
#pragma unroll 1
    for (int pass = 0; pass < passes && origin + pass * TILE < samples; ++pass) {
      const int at = first + pass * TILE;
      Registers state = {};
      const bool whole = aligned && at >= HALO && at + RUN <= samples;
      run<0, LENGTH>(Window(own, at, whole, scale), coefficients, state);
      limit_outputs(state.sum, limit, at, samples, counts, overflows, pass);
      store(state.sum, output, at, samples);
    }
  }
#endif

  __syncwarp();  // Another lane may have stored what this one now writes again.
#pragma unroll 1
  for (unsigned long long left = overflows; left; left &= left - 1) {
    const int bit = __ffsll(left) - 1, n = first + bit / RUN * TILE + bit % RUN;
    double2 sum = {};
#pragma unroll 1
    for (int branch = 0; branch < BRANCHES; ++branch) {
      const int source = branch ? sources[antenna * BRANCHES + branch] : antenna;
      if (source >= 0) add_exactly(row_of(source), table + branch * (SLOTS / 2), n, scale, sum);
    }
    const double shrink = limit * rsqrt(sum.x * sum.x + sum.y * sum.y);
    if (shrink < 1) sum = {sum.x * shrink, sum.y * shrink};
    float2 value = {float(sum.x), float(sum.y)};
    counts->add(SATURATES<OUTPUT> && (saturate(value.x) | saturate(value.y)), shrink < 1);
    encode(value, output[n]);
  }

  if (blockIdx.x == 0)
    for (int i = threadIdx.x; i < SPAN; i += THREADS)
      next_history[antenna * SPAN + i] = own.at(samples - SPAN + i, 1);
}
