// One pass over the rows that may change them, and learns all that later steps ask about them. A
// thread has its subcarriers of every row.
#include "state.cuh"

// Rows that are in flight together.
constexpr int CHUNK = PORTS % 16 == 0 && PER_THREAD == 1 ? 16 : PORTS % 4 == 0 ? 4 : 2 - PORTS % 2;

// The mean power of the band of this thread's i-th subcarrier, and how many of its values count.
__device__ inline float band_mean(const Occasion& o, int i, float power, int& count) {
  static_assert(BAND == 16, "a half warp holds a band");
  count = __popc(__ballot_sync(WHOLE_WARP, o.state.mask[subcarrier(i)]) >> (lane() & 16) & 0xffff);
  return __fdividef(warp_sum<BAND>(power), max(count, BAND / 2));
}

// The power past which a subcarrier holds interference, from the logarithms of all.
__device__ inline float tone_limit(float logs, float count) {
  return fmaxf(OUTLIER * exp2f(__fdividef(logs, count)), SATURATION / LENGTH);
}

// Replace each value by change(row, i, value), and fill the state from the result. Thread 0 calls
// record(residual) before the state has it. The caller's thread set the mask of its subcarriers.
template <bool CHANGES, typename Change, typename Record>
__device__ inline void update_rows(const Occasion& o, int rows, Change change, Record record) {
  enum { LOGS, BAND_LOGS, BANDS, ZEROS };  // What is summed over the subcarriers.
  __shared__ ByWarp<float> sums[4];
  __shared__ ByWarp<unsigned> tops[2];  // Of the subcarriers, and of the bands.
  State& state = o.state;
  float power[PER_THREAD] = {};
#pragma unroll 1
  for (int first = 0; first < rows; first += CHUNK) {
    float2 values[CHUNK][PER_THREAD];
    float energy[CHUNK] = {};
#pragma unroll
    for (int c = 0; c < CHUNK; ++c)
#pragma unroll
      for (int i = 0; i < PER_THREAD; ++i) {
        values[c][i] = {};
        if (exists(i))
          values[c][i] = change(first + c, i, o.rows[(first + c) * LENGTH + subcarrier(i)]);
        energy[c] += squared(values[c][i]);
        power[i] += squared(values[c][i]);
      }
#pragma unroll
    for (int c = 0; c < CHUNK; ++c)
#pragma unroll
      for (int i = 0; i < PER_THREAD; ++i)
        if (CHANGES && exists(i)) o.rows[(first + c) * LENGTH + subcarrier(i)] = values[c][i];
    put_sums<CHUNK>(o.shared.work.energy + first, energy);
  }

  float own[4] = {};
  unsigned top = 0, top_band = 0;
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) {
    int count;
    const float band = band_mean(o, i, power[i], count);
    const bool kept = state.mask[subcarrier(i)];
    own[LOGS] += kept ? __log2f(power[i] + 1e-30f) : 0;
    own[ZEROS] += kept && !(power[i] > 0);
    own[BAND_LOGS] += count ? __log2f(band + 1e-30f) : 0;
    own[BANDS] += count > 0;
    top = max(top, __float_as_uint(power[i]));
    top_band = max(top_band, __float_as_uint(band));
  }
  put_sums<4>(sums, own);
  top = warp_highest(top);
  top_band = warp_highest(top_band);
  if (lane() == 0) {
    tops[0].of[warp()] = top;
    tops[1].of[warp()] = top_band;
  }
  __syncthreads();

  if (warp() == 0) {
    float live = 0, residual = 0;
#pragma unroll 1
    for (int row = lane(); row < rows; row += 32) {
      const float energy = state.energy[row] = o.shared.work.energy[row].sum();
      if (energy > DEAD) {
        live += 1;
        residual += energy * state.scale[row];
      }
    }
    constexpr int WIDTH = ROW_THREADS < 32 ? ROW_THREADS : 32;
    live = warp_sum<WIDTH>(live);
    residual = warp_sum<WIDTH>(residual);
    if (lane() == 0) {
      record(residual);
      state.live_rows = live;
      state.residual = residual;
    }
  } else if (threadIdx.x == 32) {
    state.top = __uint_as_float(tops[0].highest());
    state.zeros = sums[ZEROS].sum();
    state.limit = tone_limit(sums[LOGS].sum(), state.subcarriers);
  } else if (threadIdx.x == 64) {
    state.top_band = __uint_as_float(tops[1].highest());
    state.band_limit = BAND_OUTLIER * exp2f(__fdividef(sums[BAND_LOGS].sum(), sums[BANDS].sum()));
  }
  __syncthreads();
}

// The same for rows that stay as they are, or in which each thread has changed its own subcarriers.
__device__ inline void survey_rows(const Occasion& o, int rows) {
  update_rows<false>(o, rows, [](int, int, float2 value) { return value; }, [](float) {});
}

// From the sums of a shape's power times 1, f, ..., f^4.
__device__ inline Cholesky cholesky_from(const float (&sums)[5]) {
  static_assert(DEGREE == 3, "the factorisation is written out");
  const auto gain = [](float left, float whole) {
    return left > DEPENDENT * whole ? rsqrtf(left) : 0;
  };
  const float g0 = gain(sums[0], 0), l10 = sums[1] * g0, l20 = sums[2] * g0;
  const float g1 = gain(sums[2] - l10 * l10, sums[2]), l21 = (sums[3] - l20 * l10) * g1;
  return {g0, g1, gain(sums[4] - l20 * l20 - l21 * l21, sums[4]), l10, l20, l21};
}

struct Powers {
  float of[PER_THREAD];
};

// For a shape with this power on this thread's subcarriers.
__device__ __attribute__((noinline)) Cholesky cholesky_for(Powers power) {
  float sums[5] = {};
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) {
    float term = power.of[i];
    for (int k = 0; k < 5; ++k, term *= frequency(subcarrier(i))) sums[k] += term;
  }
  block_sum(sums);
  return cholesky_from(sums);
}

// Drop the `bands` that hold more than the rest, or else subcarriers with interference or nothing.
__device__ inline void drop(const Occasion& o, bool bands) {
  State& state = o.state;
  float power[PER_THREAD] = {}, logs[2] = {};  // The sum of the logarithms, and their count.
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) {
#pragma unroll 1
    for (int row = 0; row < (exists(i) ? o.row_count() : 0); ++row)
      power[i] += squared(o.rows[row * LENGTH + subcarrier(i)]);
    logs[0] += power[i] > 0 ? __log2f(power[i] + 1e-30f) : 0;
    logs[1] += power[i] > 0;
  }
  block_sum(logs);
  const float limit = tone_limit(logs[0], fmaxf(logs[1], 1));
  Powers kept;
#pragma unroll
  for (int i = 0, count; i < PER_THREAD; ++i) {
    const bool keep = bands ? band_mean(o, i, power[i], count) <= state.band_limit
                            : power[i] > 0 && power[i] <= limit;
    kept.of[i] = state.mask[subcarrier(i)] &= keep;
  }
  const Cholesky cholesky = cholesky_for(kept);
  if (threadIdx.x == 0) {
    const float g0 = cholesky.g0;  // One over the root of the mask's sum.
    state.subcarriers = g0 > 0 ? __float2int_rn(__fdividef(1, g0 * g0)) : 0;
    state.cholesky = cholesky;
  }
#pragma unroll 1
  for (int row = 0; row < o.row_count(); ++row)
#pragma unroll
    for (int i = 0; i < PER_THREAD; ++i)
      if (exists(i) && !kept.of[i]) o.rows[row * LENGTH + subcarrier(i)] = {};
  apart<survey_rows>(o, o.row_count());
}

__device__ inline bool has_tones_or_gaps(const State& state) {
  return (state.zeros != 0) | !(state.top <= state.limit);
}

__device__ inline bool has_busy_bands(const State& state) {
  return state.top_band > state.band_limit;
}
