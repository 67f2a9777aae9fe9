// A root's lags in single precision: to blank them, and to make a path's Doppler images.
//
// Up to GROUP rows are transformed at once, in place in shared memory, in stages of radix 4 that
// leave the lags in digit-reversed order. A thread has the points threadIdx.x + i * THREADS.
#include "cancellation.cuh"
#include "owners.cuh"

constexpr int GROUP = 16 * THREADS / BLANKING_SIZE, POINTS = BLANKING_SIZE / THREADS;

// The gaps keep the last stages' points in different banks.
__device__ inline float2& point_at(const Occasion& o, int n) { return o.shared.lags[n + (n >> 4)]; }

__device__ inline float2& own_point(const Occasion& o, int row, int i) {
  return point_at(o, row * BLANKING_SIZE + subcarrier(i));
}

// The output that this thread's i-th point ends up with.
__device__ inline int output_of(int i) {
  int reversed = 0;
#pragma unroll
  for (int digit = 1; digit < BLANKING_SIZE; digit *= 4)
    reversed = 4 * reversed + (unsigned(subcarrier(i)) / digit & 3);
  return reversed;
}

// The inverse DFT of each of `count` rows, or the same stages backwards, which gives the size times
// what that began with.
template <bool TO_LAGS>
__device__ inline void transform_rows(const Occasion& o, int count) {
#pragma unroll 1
  for (int stage = 1; stage < BLANKING_SIZE; stage *= 4) {
    const int stride = TO_LAGS ? BLANKING_SIZE / 4 >> __ffs(stage) - 1 : stage;
    const float step = __fdividef(TO_LAGS ? PI / 2 : -PI / 2, stride);
    __syncthreads();
#pragma unroll 1
    for (int job = threadIdx.x; job < count * (BLANKING_SIZE / 4); job += THREADS) {
      const int j = job & stride - 1, first = 4 * job - 3 * j;
      float2 w[4], z[4];
      __sincosf(step * j, &w[1].y, &w[1].x);
      w[2] = w[1] * w[1];
      w[3] = w[2] * w[1];
      for (int k = 0; k < 4; ++k) z[k] = point_at(o, first + k * stride);
      for (int k = 1; k < 4 && !TO_LAGS; ++k) z[k] = z[k] * w[k];
      const float2 even = z[0] + z[2], odd = z[1] + z[3], real = z[0] - z[2];
      const float2 other = TO_LAGS ? z[1] - z[3] : z[3] - z[1], imaginary = {-other.y, other.x};
      z[0] = even + odd;
      z[1] = real + imaginary;
      z[2] = even - odd;
      z[3] = real - imaginary;
      for (int k = 1; k < 4 && TO_LAGS; ++k) z[k] = z[k] * w[k];
      for (int k = 0; k < 4; ++k) point_at(o, first + k * stride) = z[k];
    }
  }
  __syncthreads();
}

// Cancel all the Doppler images that a CFO, in subcarriers, makes of a path.
__device__ inline void cancel_images(const Occasion& o, int index, float cfo) {
  State& state = o.state;
  Path& path = state.paths[index];
  Shape shape;
  own_template(o, path.root, path.lag, shape);
#pragma unroll
  for (int i = 0; i < POINTS; ++i)
    own_point(o, 0, i) = subcarrier(i) < LENGTH ? shape[min(i, PER_THREAD - 1)] : float2{};
  apart<transform_rows<true>>(o, 1);
  const float mean = __fdividef(__sinf(PI * cfo), PI * cfo);
#pragma unroll
  for (int i = 0; i < POINTS; ++i) {
    float2 rotation;
    __sincosf(PI * cfo * (output_of(i) * (2.0f / BLANKING_SIZE) - 1), &rotation.y, &rotation.x);
    rotation = {rotation.x - mean, subcarrier(i) ? rotation.y : 0};
    own_point(o, 0, i) = own_point(o, 0, i) * rotation;
  }
  apart<transform_rows<false>>(o, 1);
  Powers power;
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) {
    shape[i] = own_point(o, 0, i);
    power.of[i] = state.mask[subcarrier(i)] ? squared(shape[i]) : 0;
  }
  const Cholesky cholesky = cholesky_for(power);
  share_shape(o, shape);
  take_moments(o, 0);
  const Fit fitted = fit(o, cholesky, parts_at(o, 0, 0));
  const float before = state.residual;
  add_shape(o, shape, negated(fitted.gain));
  if (threadIdx.x == 0)
    path.spread += signal_taken(state, before, state.residual, fitted.dimensions);
  __syncthreads();
}

// Correlate `count` rows with a root at every point.
__device__ inline void correlate_rows(const Occasion& o, const Shape& root, int first, int count) {
#pragma unroll 1
  for (int row = 0; row < count; ++row)
#pragma unroll
    for (int i = 0; i < POINTS; ++i)
      own_point(o, row, i) = subcarrier(i) < LENGTH
                                 ? o.rows[(first + row) * LENGTH + subcarrier(i)] *
                                       conjugate(root[min(i, PER_THREAD - 1)])
                                 : float2{};
  apart<transform_rows<true>>(o, count);
}

// A bit for each of this thread's points that stands out, and that the root's paths explain.
// `power` is the true power, and `share` the sum over the rows at unit energy.
__device__ inline unsigned points_to_blank(const Occasion& o, int root, const float* power,
                                           const float* share) {
  constexpr float SPACING = float(LENGTH) / BLANKING_SIZE;
  __shared__ unsigned sides[MAX_PATHS][2];  // The power of each path's first images that lie clear.
  __shared__ unsigned others[BLANKING_SIZE / 32];  // A bit for each unexplained strong lag.
  if (threadIdx.x < BLANKING_SIZE / 32) others[threadIdx.x] = 0;
  State& state = o.state;
  if (threadIdx.x < 2 * MAX_PATHS) sides[threadIdx.x / 2][threadIdx.x % 2] = 0;
  float logs[1] = {};
  for (int i = 0; i < POINTS; ++i) logs[0] += __log2f(share[i] + 1e-30f);
  block_sum(logs);
  const int step = o.cell.doppler_lag[root], k = ceilf(__fdividef(SIDE_LOBE, distance(step)));
#pragma unroll 1
  for (int job = 0; job < 2 * state.path_count; ++job) {
    const Path& path = state.paths[job / 2];
    const float lag = path.lag + (job % 2 ? k : -k) * step % LENGTH;
    const int reach = __float2int_rn(path.width);
    const int first = __float2int_rn(lag * (1 / SPACING)) - reach;
#pragma unroll
    for (int i = 0; i < POINTS; ++i)
      if ((output_of(i) - first & BLANKING_SIZE - 1) <= 2 * reach)
        atomicMax(&sides[job / 2][job % 2], __float_as_uint(power[i]));
  }
  __syncthreads();
  if (const int own = threadIdx.x; own < state.path_count && state.paths[own].root == root) {
    const float weaker = __uint_as_float(min(sides[own][0], sides[own][1]));
    const float away = k + state.largest_cfo;
    state.paths[own].images = fmaxf(state.paths[own].images, weaker * away * away);
  }
  __syncthreads();

  const float noise = __fdividef(exp2f(logs[0] / BLANKING_SIZE), state.live_rows - LOG_MEAN_BIAS);
  const float factor = __fdividef(1, noise * chance_level(state.live_rows));
  unsigned gate = 0;
#pragma unroll 1
  for (int index = 0; index < state.path_count; ++index)
#pragma unroll
    for (int i = 0; i < POINTS; ++i)
      if (const float metric = share[i] * factor; state.paths[index].root == root && metric > 1)
        gate |= explains(o, index, output_of(i) * SPACING, excess(power[i], metric)) << i;

  // Such a lag is another UE's, whose main lobe must stay whole.
  bool any = false;
#pragma unroll
  for (int i = 0; i < POINTS; ++i)
    if (share[i] * factor > 1 && !(gate >> i & 1)) {
      atomicOr(&others[output_of(i) / 32], 1u << output_of(i) % 32);
      any = true;
    }
  if (!__syncthreads_or(any)) return gate;
#pragma unroll 1
  for (int job = 0; job < 2 * POINTS; ++job) {
    const int neighbour = output_of(job / 2) + (job % 2 ? 1 : -1) & BLANKING_SIZE - 1;
    gate &= ~((others[neighbour / 32] >> neighbour % 32 & 1) << job / 2);
  }
  return gate;
}

// Blank the strong lags that the paths of one path's root explain, and book them to it.
__device__ inline void blank(const Occasion& o, int index) {
  State& state = o.state;
  Path& path = state.paths[index];
  const int root = path.root, rows = o.row_count();
  Shape spectrum;
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) spectrum[i] = __ldg(o.roots + root * LENGTH + readable(i));

  float power[POINTS] = {}, share[POINTS] = {};
  int first = 0;
#pragma unroll 1
  for (;; first += GROUP) {
    const int count = min(GROUP, rows - first);
    correlate_rows(o, spectrum, first, count);
#pragma unroll 1
    for (int row = 0; row < count; ++row) {
      const float energy = state.energy[first + row];
      if (!(energy > DEAD)) continue;
      const float weight = __fdividef(state.scale[first + row], state.subcarriers);
#pragma unroll
      for (int i = 0; i < POINTS; ++i) {
        power[i] += squared(own_point(o, row, i)) * weight;
        share[i] += __fdividef(squared(own_point(o, row, i)), energy);
      }
    }
    if (first + GROUP >= rows) break;
  }
  const unsigned gate = points_to_blank(o, root, power, share);

#pragma unroll 1
  for (; first >= 0; first -= GROUP) {  // Backwards, since the last group is still there.
    const int count = min(GROUP, rows - first);
    if (MAX_ROWS > GROUP && first + GROUP < rows) correlate_rows(o, spectrum, first, count);
#pragma unroll 1
    for (int row = 0; row < count; ++row)
#pragma unroll
      for (int i = 0; i < POINTS; ++i)
        if (!(gate >> i & 1)) own_point(o, row, i) = {};
    apart<transform_rows<false>>(o, count);
#pragma unroll 1
    for (int row = 0; row < count; ++row)
#pragma unroll
      for (int i = 0; i < PER_THREAD; ++i)
        if (state.mask[subcarrier(i)]) {
          float2& value = o.rows[(first + row) * LENGTH + subcarrier(i)];
          value = multiply_add(own_point(o, row, i) * (-1.0f / BLANKING_SIZE), spectrum[i], value);
        }
  }
  float points[] = {float(__popc(gate))};
  block_sum(points);
  const float dimensions = points[0] * state.subcarriers / BLANKING_SIZE;
  const float before = state.residual;
  apart<survey_rows>(o, rows);
  if (threadIdx.x == 0) {
    path.spread += signal_taken(state, before, state.residual, dimensions);
    state.taken[root] += dimensions;
    state.blanked += dimensions;
  }
  __syncthreads();
}
