// Cancellation: projecting a shape, times polynomials in frequency, out of the rows.
//
// The rows' parts of it follow from the moments that measured the peak, so it takes one pass.
#include "peak.cuh"

using Shape = float2[PER_THREAD];  // At this thread's subcarriers.

// What a sum of this many noise powers of mean 1 passes about once in a thousand.
__device__ inline float chance_level(float terms) { return terms + 3 * sqrtf(terms) + 3; }

// The energy that the rows lose by going down to `residual`, less that of the noise.
__device__ inline float signal_taken(const State& state, float residual, float dimensions) {
  const float taken = state.residual - residual;
  const float noise = __fdividef(residual * dimensions, fmaxf(state.subcarriers - dimensions, 1));
  return fmaxf(taken - noise, 0.1f * taken);
}

// Add to each row the shape times a polynomial, which the row's thread gives.
template <typename Record>
__device__ inline void add_shape(const Occasion& o, const Shape& shape, Polynomial own,
                                 Record record) {
  Polynomial* gains = o.shared.work.gains;
  if (threadIdx.x < o.row_count()) gains[threadIdx.x] = own;
  __syncthreads();
  const auto more = [&](int row, int i, float2 value) {
    const float2* gain = gains[row].of;
    const float f = frequency(subcarrier(i));
    const float2 sum = multiply_add(shape[i], (gain[2] * f + gain[1]) * f + gain[0], value);
    return o.state.mask[subcarrier(i)] ? sum : value;
  };
  update_rows<true>(o, o.row_count(), more, record);
}

__device__ inline Polynomial negated(Polynomial p) {
  return {{p.of[0] * -1.0f, p.of[1] * -1.0f, p.of[2] * -1.0f}};
}

// Fit a polynomial to each row's parts, and subtract it. Returns that of this thread's row, and
// thread 0 calls record(the signal's energy in them).
template <typename Record>
__device__ inline Polynomial cancel(const Occasion& o, const Shape& shape, Cholesky c,
                                    Polynomial parts, Record record) {
  const State& state = o.state;
  const float2 a0 = parts.of[0] * c.g0;
  const float2 a1 = (parts.of[1] - a0 * c.l10) * c.g1;
  const float2 a2 = (parts.of[2] - a0 * c.l20 - a1 * c.l21) * c.g2;
  const float share = squared(a1) + squared(a2);
  float derivatives[] = {__fdividef(share, fmaxf(1 - share - squared(a0), SATURATION))};
  row_sum(derivatives);
  const bool whole = state.subcarriers * derivatives[0] > chance_level(2 * state.live_rows);
  const float size = own_row() < o.row_count() ? sqrtf(state.energy[own_row()]) : 0;
  const float2 bend = a2 * (whole ? c.g2 * size : 0);
  const float2 slope = (a1 * size - bend * c.l21) * (whole ? c.g1 : 0);
  const Polynomial gain = {{(a0 * size - bend * c.l20 - slope * c.l10) * c.g0, slope, bend}};
  add_shape(o, shape, negated(gain),
            [&](float left) { record(signal_taken(state, left, whole ? DEGREE : 1)); });
  return gain;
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
    const int root = path.root, fit = path.fit;
    Shape shape;
    own_template(o, root, path.lag, shape);
    const bool has_row = threadIdx.x < o.row_count();
    const Polynomial taken = has_row ? o.global.gains[index][fit][threadIdx.x] : Polynomial{};
    add_shape(o, shape, taken, [](float) {});
    const Peak peak = apart<measure<0>>(o, root, path.lag);
    if (threadIdx.x == 0) {
      path.delay += peak.lag - path.lag;
      path.lag = peak.lag;
      path.power = peak.power;
      path.fit = !fit;
      const float share = index < state.trusted ? 1 : 1 / DEBT_PENALTY;
      if (last) path.metric = peak.metric * kept * kept * share;
    }
    own_template(o, root, peak.lag, shape);
    const Polynomial gain = cancel(o, shape, state.cholesky, peak.parts, [&](float energy) {
      path.energy = __fdividef(energy, o.visible(root));
    });
    if (!last && has_row) o.global.gains[index][!fit][threadIdx.x] = gain;
  }
}
