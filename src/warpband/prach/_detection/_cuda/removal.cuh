// Projecting paths and tones out of the rows.
//
// A shape's three vectors go together: warps take their products with one other vector each, and a
// 3 x 3 Cholesky factor, which every thread computes, makes them orthonormal.
#include "rows.cuh"

// The products of the three vectors with themselves, then with `count` others, into work.dots.
__device__ inline void take_dots(const Occasion& o, const float2* others, int count) {
  auto& work = o.shared.work;
  for (int j = warp(); j < DEGREE + count; j += WARPS) {
    const float2* other = j < DEGREE ? work.vectors[j] : others + (j - DEGREE) * LENGTH;
    float2 sums[DEGREE] = {};
#pragma unroll 5
    for (int n = lane(); n < LENGTH; n += 32)
      for (int i = 0; i < DEGREE; ++i)
        sums[i] = multiply_add(other[n], conjugate(work.vectors[i][n]), sums[i]);
    for (int i = 0; i < DEGREE; ++i) {
      sums[i] = warp_sum(sums[i]);
      if (lane() == 0) work.dots[j][i] = sums[i];
    }
  }
  __syncthreads();
}

// Take the basis out of the three vectors, and give their energies before that.
__device__ inline void leave_basis(const Occasion& o, float (&whole)[DEGREE]) {
  auto& work = o.shared.work;
  for (int round = 0; round < 2; ++round) {  // Gram-Schmidt in this order needs two.
    take_dots(o, o.global.basis[0], o.state.dimensions);
    if (round == 0)
      for (int i = 0; i < DEGREE; ++i) whole[i] = work.dots[i][i].x;
    for (int n = threadIdx.x; n < LENGTH; n += THREADS) {
      float2 parts[DEGREE] = {};
#pragma unroll 4
      for (int j = 0; j < o.state.dimensions; ++j)
        for (int i = 0; i < DEGREE; ++i)
          parts[i] =
              multiply_add(o.global.basis[j][n], conjugate(work.dots[DEGREE + j][i]), parts[i]);
      for (int i = 0; i < DEGREE; ++i) work.vectors[i][n] = work.vectors[i][n] - parts[i];
    }
    __syncthreads();
  }
}

// Project shape(n), alone or times the polynomials in frequency, out of the rows, if there is room.
template <typename Shape>
__device__ inline void remove(const Occasion& o, Shape shape, bool polynomials, int preamble) {
  static_assert(DEGREE == 3, "the factorisation is written out");
  State& state = o.state;
  auto& work = o.shared.work;
  const int before = state.dimensions;
  if (before + DEGREE > MAX_BASIS) return;
  for (int n = threadIdx.x; n < LENGTH; n += THREADS) {
    const float2 z = state.mask[n] ? shape(n) : float2{};
    work.vectors[0][n] = z;
    work.vectors[1][n] = z * (polynomials ? frequency(n) : 0);
    work.vectors[2][n] = z * (polynomials ? frequency(n) * frequency(n) - 1 / 12.0f : 0);
  }
  __syncthreads();
  float whole[DEGREE] = {};
  if (before) leave_basis(o, whole);
  take_dots(o, o.rows, state.rows);

  // q0 = g0 v0, q1 = g1 (v1 - l10 q0), q2 = g2 (v2 - l20 q0 - l21 q1). A dependent one has g = 0.
  const auto gain = [&](int i, float explained) {
    const float left = work.dots[i][i].x - explained;
    return left > DEPENDENT * fmaxf(whole[i], work.dots[i][i].x) ? rsqrtf(left) : 0;
  };
  const float g0 = gain(0, 0);
  const float2 l10 = work.dots[1][0] * g0, l20 = work.dots[2][0] * g0;
  const float g1 = gain(1, squared(l10));
  const float2 l21 = (work.dots[2][1] - l20 * conjugate(l10)) * g1;
  const float g2 = gain(2, squared(l20) + squared(l21));
  const int second = before + (g0 > 0), third = second + (g1 > 0), after = third + (g2 > 0);

  for (int row = warp(); row < state.rows; row += WARPS) {
    const float2* dots = work.dots[DEGREE + row];
    const float2 a0 = dots[0] * g0, a1 = (dots[1] - conjugate(l10) * a0) * g1;
    const float2 b2 = (dots[2] - conjugate(l20) * a0 - conjugate(l21) * a1) * (g2 * g2);
    const float2 b1 = (a1 - b2 * l21) * g1, b0 = (a0 - b2 * l20 - b1 * l10) * g0;
    float energy = 0;
#pragma unroll 5
    for (int n = lane(); n < LENGTH; n += 32) {
      float2& value = o.rows[row * LENGTH + n];
      const float2 part = multiply_add(work.vectors[1][n], b1, work.vectors[0][n] * b0);
      energy += squared(value = value - multiply_add(work.vectors[2][n], b2, part));
    }
    energy = warp_sum(energy);
    if (lane() == 0) state.energy[row] = energy;
  }
  for (int n = THREADS - 1 - threadIdx.x; n < LENGTH; n += THREADS) {
    const float2 q0 = work.vectors[0][n] * g0, q1 = (work.vectors[1][n] - l10 * q0) * g1;
    if (g0 > 0) o.global.basis[before][n] = q0;
    if (g1 > 0) o.global.basis[second][n] = q1;
    if (g2 > 0) o.global.basis[third][n] = (work.vectors[2][n] - l20 * q0 - l21 * q1) * g2;
  }
  __syncthreads();
  const float2 live = survey_rows(o, state.rows);
  if (threadIdx.x == 0) {
    const float taken = state.residual - live.y;
    const float noise = __fdividef(live.y * (after - before), max(state.subcarriers - after, 1));
    if (preamble >= 0)
      state.removed[preamble] += __fdividef(fmaxf(taken - noise, 0.1f * taken), state.subcarriers);
    state.dimensions = after, state.live_rows = live.x, state.residual = live.y;
  }
  __syncthreads();
}

// Remove all that a frequency offset makes of a path: its whole shifts, then its tails.
__device__ inline void remove_offset(const Occasion& o, Path path) {
  const float2* shape = o.shared.work.shape;
  for (int job = 0; job < 2 * WHOLE_OFFSETS + TAILS; ++job) {
    const int power = job + 1 - 2 * WHOLE_OFFSETS,
              k = power > 0 ? 0 : (1 - job % 2 * 2) * (1 + job / 2);
    make_template(o, path.root, path.lag + k * o.cell.doppler_lag[path.root] % LENGTH);
    __syncthreads();
    const auto leaked = [&](int n) {
      if (power <= 0) return shape[n];
      float2 sum = {};
#pragma unroll 4
      for (int m = 0; m < LENGTH; ++m) {
        const float inverse = abs(n - m) > WHOLE_OFFSETS ? __fdividef(1, n - m) : 0;
        sum = sum + shape[m] * (inverse * (power > 1 ? inverse : 1) * (power > 2 ? inverse : 1));
      }
      return sum;
    };
    remove(o, leaked, true, path.preamble);
  }
}

// Drop subcarriers that stand out only now that a strong path is gone.
__device__ inline void remove_tones(const Occasion& o) {
  for (int tone = 0; tone < TONES_PER_PASS; ++tone) {
    float power[PER_THREAD], logs = 0;
    unsigned top = 0;  // The power's upper bits, above the subcarrier.
    spectrum(o, o.state.rows, power);
    for (int i = 0; i < PER_THREAD; ++i)
      if (const int n = threadIdx.x + i * THREADS; n < LENGTH && o.state.mask[n])
        logs += __log2f(power[i] + 1e-30f),
            top = max(top, (__float_as_uint(power[i]) & ~2047u) | n);
    float found[] = {warp_sum(logs), __uint_as_float(warp_max(top))};
    across_warps(o.shared, found, [](float a, float b, int i) { return i ? fmaxf(a, b) : a + b; });
    if (!(found[1] > fmaxf(OUTLIER * exp2f(found[0] / o.state.subcarriers), SATURATION / LENGTH)))
      return;
    const int place = __float_as_uint(found[1]) & 2047;
    remove(o, [&](int n) { return float2{float(n == place), 0}; }, false, -1);
  }
}
