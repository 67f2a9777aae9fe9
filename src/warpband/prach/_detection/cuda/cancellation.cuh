// Cancellation: projecting a shape, times polynomials in frequency, out of the rows.
//
// The rows' parts of it follow from the moments that measured the peak, so it takes one pass.
#include "peak.cuh"

using Shape = float2[PER_THREAD];  // At this thread's subcarriers.

// What a sum of this many noise powers of mean 1 passes about once in a thousand.
__device__ inline float chance_level(float terms) { return terms + 3 * quick_sqrt(terms) + 3; }

// The energy that the rows lose by going from `before` to `after`, less that of the noise.
__device__ inline float signal_taken(const State& state, float before, float after,
                                     float dimensions) {
  const float noise = __fdividef(after * dimensions, fmaxf(state.subcarriers - dimensions, 1));
  return fmaxf(before - after - noise, 0.1f * (before - after));
}

// Take a polynomial from each row's thread. Returns the change that adds it, times the shape.
__device__ inline auto addition(const Occasion& o, const Shape& shape, Polynomial own) {
  if (threadIdx.x < o.row_count()) o.shared.work.gains[threadIdx.x] = own;
  __syncthreads();
  return [&](int row, int i, float2 value) {
    const float2* gain = o.shared.work.gains[row].of;
    const float f = frequency(subcarrier(i));
    const float2 sum = multiply_add(shape[i], (gain[2] * f + gain[1]) * f + gain[0], value);
    return o.state.mask[subcarrier(i)] ? sum : value;
  };
}

__device__ inline Polynomial negated(Polynomial p) {
  return {{p.of[0] * -1.0f, p.of[1] * -1.0f, p.of[2] * -1.0f}};
}

struct Fit {
  Polynomial gain;  // Of this thread's row.
  int dimensions;
};

// Fit a polynomial to each row's parts.
__device__ inline Fit fit(const Occasion& o, Cholesky c, Polynomial parts) {
  const State& state = o.state;
  const float2 a0 = parts.of[0] * c.g0;
  const float2 a1 = (parts.of[1] - a0 * c.l10) * c.g1;
  const float2 a2 = (parts.of[2] - a0 * c.l20 - a1 * c.l21) * c.g2;
  const float share = squared(a1) + squared(a2);
  float derivatives[] = {__fdividef(share, fmaxf(1 - share - squared(a0), SATURATION))};
  row_sum(derivatives);
  const bool whole = state.subcarriers * derivatives[0] > chance_level(2 * state.live_rows);
  const float size = own_row() < o.row_count() ? quick_sqrt(state.energy[own_row()]) : 0;
  const float2 bend = a2 * (whole ? c.g2 * size : 0);
  const float2 slope = (a1 * size - bend * c.l21) * (whole ? c.g1 : 0);
  return {{{(a0 * size - bend * c.l20 - slope * c.l10) * c.g0, slope, bend}}, whole ? DEGREE : 1};
}

// Subtract a fit in one pass. Thread 0 calls record(the signal's energy in it).
template <typename Record>
__device__ inline void cancel(const Occasion& o, const Shape& shape, Fit fitted, Record record) {
  update_rows<true>(o, o.row_count(), addition(o, shape, negated(fitted.gain)), [&](float left) {
    record(signal_taken(o.state, o.state.residual, left, fitted.dimensions));
  });
}

// Add a shape, times each row's polynomial. This takes two passes, but little code.
__device__ inline void add_shape(const Occasion& o, const Shape& shape, Polynomial own) {
  const auto change = addition(o, shape, own);
#pragma unroll 1
  for (int row = 0; row < o.row_count(); ++row)
#pragma unroll
    for (int i = 0; i < PER_THREAD; ++i)
      if (float2* value = o.rows + row * LENGTH + subcarrier(i); exists(i))
        *value = change(row, i, *value);
  apart<survey_rows>(o, o.row_count());
}

__device__ inline void add_template(const Occasion& o, int root, float lag, Polynomial own) {
  Shape shape;
  own_template(o, root, lag, shape);
  add_shape(o, shape, own);
}

// Put each path back and fit it again, now that the others no longer disturb it. The `last` fit
// also gives each a new metric.
//
// A team's blocks all write the same gains to the same place, and some may still be reading the
// last ones. So each path has two versions, and the `last` fit of an occasion writes neither.
__device__ inline void refit(const Occasion& o, bool last) {
  State& state = o.state;
  const float kept = 1 - __fdividef(FIT_DIMENSIONS * state.path_count, state.subcarriers);
#pragma unroll 1
  for (int index = 0; index < state.path_count; ++index) {
    Path& path = state.paths[index];
    const int root = path.root, version = path.version;
    const bool has_row = threadIdx.x < o.row_count();
    const Polynomial taken = has_row ? o.global.gains[index][version][threadIdx.x] : Polynomial{};
    apart<add_template>(o, root, path.lag, taken);
    const Peak peak = apart<measure<0>>(o, root, path.lag);
    const Fit fitted = fit(o, state.cholesky, peak.parts);
    const float before = state.residual;
    apart<add_template>(o, root, peak.lag, negated(fitted.gain));
    if (!last && has_row) o.global.gains[index][!version][threadIdx.x] = fitted.gain;
    if (threadIdx.x != 0) continue;
    path.delay += peak.lag - path.lag;
    path.lag = peak.lag;
    path.power = peak.power;
    path.version = !version;
    const float energy = signal_taken(state, before, state.residual, fitted.dimensions);
    path.energy = __fdividef(energy, o.visible(root));
    const float share = index < state.trusted ? 1 : 1 / DEBT_PENALTY;
    if (last) path.metric = peak.metric * kept * kept * share;
    state.paths_at_refit = state.path_count;
  }
  __syncthreads();
}
