// Refining a peak and weighing it against the noise. Every thread gets the answer.
//
// The correlation near a lag is a power series in the offset, whose coefficients are the moments in
// frequency of the row times the template. A warp takes one row's moments in one pass; after that,
// threads take points of the fine grid, and then rows.
#include "state.cuh"

struct Peak {
  float lag, metric, power, snr;
};

// Sum each of 16 values over the warp, in 16 exchanges. Lane l gets the sum of values[l / 2].
template <int HALF = 8>
__device__ inline float warp_sums(float (&values)[16]) {
  const bool upper = lane() & 2 * HALF;
#pragma unroll
  for (int i = 0; i < HALF; ++i) {
    const float low = values[i], high = values[i + HALF];
    values[i] = (upper ? high : low) + __shfl_xor_sync(WHOLE_WARP, upper ? low : high, 2 * HALF);
  }
  if constexpr (HALF > 1) return warp_sums<HALF / 2>(values);
  else return values[0] + __shfl_xor_sync(WHOLE_WARP, values[0], 1);
}

// Store every row's moments against the shape, at unit energy; return this warp's part of the
// shape's energy inside the basis.
__device__ inline float take_moments(const Occasion& o, int image) {
  const float2* shape = o.shared.work.shape;
  for (int row = warp(); row < o.state.rows; row += WARPS) {
    float sums[2 * MOMENTS] = {};
#pragma unroll 5
    for (int n = lane(); n < LENGTH; n += 32) {
      const float2 z = o.rows[row * LENGTH + n] * conjugate(shape[n]);
      float weight = 1;
#pragma unroll
      for (int m = 0; m < MOMENTS; ++m, weight *= frequency(n))
        sums[2 * m] = fmaf(z.x, weight, sums[2 * m]),
                 sums[2 * m + 1] = fmaf(z.y, weight, sums[2 * m + 1]);
    }
    const float energy = o.state.energy[row], sum = warp_sums(sums);
    ((float*)o.moments(image, row))[lane() / 2] = energy > DEAD ? sum * rsqrtf(energy) : 0;
  }
  float inside = 0;
  for (int j = WARPS - 1 - warp(); j < o.state.dimensions; j += WARPS) {
    float2 sum = {};
#pragma unroll 5
    for (int n = lane(); n < LENGTH; n += 32)
      sum = multiply_add(shape[n], conjugate(o.global.basis[j][n]), sum);
    inside += squared(warp_sum(sum));
  }
  return inside;
}

__device__ inline float2 correlation_at(const float2* moments, float offset) {
  float2 z = moments[MOMENTS - 1];
#pragma unroll
  for (int m = MOMENTS - 1; m > 0; --m) {
    const float angle = offset * (2 * PI / m);
    z = {fmaf(-z.y, angle, moments[m - 1].x), fmaf(z.x, angle, moments[m - 1].y)};
  }
  return z;
}

// The offset at which the summed power peaks. Also totals `inside` over the warps.
__device__ inline float best_offset(const Occasion& o, int images, float& inside) {
  static_assert(REFINE_POINTS == 16, "a half warp holds the fine grid");
  constexpr float REACHES = REFINE_SPAN * LENGTH / SIZE, STEP = 2 * REACHES / 15;
  const int point = threadIdx.x % 16;
  float curve = 0;
  for (int row = threadIdx.x / 16; row < o.state.rows; row += THREADS / 16)
    for (int image = 0; image < images; ++image)
      curve += squared(correlation_at(o.moments(image, row), point * STEP - REACHES));
  curve += __shfl_xor_sync(WHOLE_WARP, curve, 16);
  const auto partial = [&](int w) { return (float*)o.shared.partial[w]; };
  partial(warp())[lane()] = lane() < 16 ? curve : inside;
  __syncthreads();
  curve = inside = 0;
  for (int w = 0; w < WARPS; ++w) curve += partial(w)[point], inside += partial(w)[16];
  __syncthreads();
  const int top = min(max(int(warp_max<16>((__float_as_uint(curve) & ~15u) | point) & 15), 1), 14);
  const float left = __shfl_sync(WHOLE_WARP, curve, top - 1),
              right = __shfl_sync(WHOLE_WARP, curve, top + 1);
  const float bend = 2 * __shfl_sync(WHOLE_WARP, curve, top) - left - right;
  return (top + fminf(fmaxf(__fdividef(right - left, fmaxf(2 * bend, 1e-30f)), -1), 1)) * STEP -
         REACHES;
}

// How much more noise there is in the peak's own direction than independent rows give.
__device__ inline float crowding(const Occasion& o, float2 amplitude, float total, float expected) {
  const State& state = o.state;
  if (state.live_rows == 1) return 1;
  float2* weights = o.shared.work.dots[0];
  if (threadIdx.x < state.rows)
    weights[threadIdx.x] = conjugate(amplitude) * rsqrtf(fmaxf(state.energy[threadIdx.x], DEAD));
  __syncthreads();
  float beam[1] = {};
  for (int n = threadIdx.x; n < LENGTH; n += THREADS) {
    float2 z = {};
#pragma unroll 8
    for (int row = 0; row < state.rows; ++row)
      z = multiply_add(o.rows[row * LENGTH + n], weights[row], z);
    beam[0] += squared(z);
  }
  block_sum(o.shared, beam);
  const float slack = DEPENDENT * total + 1e-30f;
  const float ratio = (beam[0] - total * total + slack) / (expected + slack);
  return ratio > 1 + SIGMAS * rsqrtf(o.freedom()) ? fminf(ratio, state.live_rows) : 1;
}

template <int SIDES>
__device__ inline Peak measure(const Occasion& o, int root, float lag) {
  constexpr int COUNT = 2 * SIDES + 1;
  const State& state = o.state;
  const int step = o.cell.doppler_lag[root], row = own_row();
  float inside = 0;
  for (int image = 0; image < COUNT; ++image) {
    make_template(o, root, lag + (image - SIDES) * step % LENGTH);
    __syncthreads();
    inside += take_moments(o, image) / COUNT;
    __syncthreads();
  }
  const float offset = best_offset(o, COUNT, inside);
  const float norm = rsqrtf(fmaxf(state.subcarriers - inside, 0.05f * state.subcarriers));

  float2 amplitudes[COUNT] = {};
  float totals[COUNT], unexplained = 1;
#pragma unroll
  for (int image = 0; image < COUNT; ++image) {
    if (row < state.rows) amplitudes[image] = correlation_at(o.moments(image, row), offset) * norm;
    unexplained -= totals[image] = squared(amplitudes[image]);
  }
  unexplained = fmaxf(unexplained, SATURATION);
  row_sum(o.shared, totals);
  int best = 0;
#pragma unroll
  for (int image = 1; image < COUNT; ++image)
    if (totals[image] > totals[0])
      best = image, totals[0] = totals[image], amplitudes[0] = amplitudes[image];

  const float share = squared(amplitudes[0]);
  float sums[] = {-logf(unexplained),
                  row < state.rows ? share * state.energy[row] * state.scale[row] : 0,
                  __fdividef(share, unexplained), share * fmaxf(1 - share, 0)};
  row_sum(o.shared, sums);
  const float excess = crowding(o, amplitudes[0], totals[0], sums[3]);
  const float threshold =
      o.cell.threshold[int(ceilf(__fdividef(state.live_rows, excess) - 0.25f)) - 1];
  __syncthreads();
  return {lag + offset + (best - SIDES) * step % LENGTH,
          __fdividef((o.freedom() - SIDES - 1) * sums[0], excess * threshold), sums[1],
          o.freedom() * sums[2]};
}
