// From an occasion's samples to rows. A thread has a subcarrier, and reads each sample once, which
// matters because the samples may lie in host memory.
#include "samples.cuh"
#include "spectrum.cuh"

// The mean of one port's live symbols, at about unit energy.
__device__ inline PortSums average_port(const void* input, Format format, long long first,
                                        float2* row) {
  constexpr float HEADROOM = 16;  // Keeps the sum of the symbols finite.
  constexpr int SUMS = SYMBOLS > 1 ? 4 : 1;
  __shared__ ByWarp<double> totals[SUMS];
  __shared__ ByWarp<unsigned> lives;
  double sums[4] = {};  // Energy; the deviations' rotation and energy.
  float2 mean[PER_THREAD] = {};
  unsigned live = 0;
  constexpr int AT_ONCE = PER_THREAD * SYMBOLS <= 20 ? PER_THREAD : 1;
  float2 loaded[AT_ONCE * SYMBOLS];
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) {
    if (i % AT_ONCE == 0)
      load_symbols<AT_ONCE>(input, format, first, threadIdx.x + i * THREADS, loaded);
    const float2* x = loaded + i % AT_ONCE * SYMBOLS;
    float top = 1e-37f;
#pragma unroll
    for (int s = 0; s < SYMBOLS; ++s) {
      const float size = fmaxf(fabsf(x[s].x), fabsf(x[s].y));
      top = fmaxf(top, size);
      live |= (size != 0) << s;
      mean[i] = mean[i] + x[s] * (1 / HEADROOM);
    }
    // Squares are taken at this thread's own scale, so that they neither overflow nor vanish.
    const float gain = __fdividef(1, fminf(top, 1e37f));
    float energy = 0;
    float2 rotation = {}, last = {};
    const float2 centre = mean[i] * gain * (HEADROOM / SYMBOLS);
#pragma unroll
    for (int s = 0; s < SYMBOLS; ++s) {
      const float2 z = x[s] * gain - centre;
      energy += squared(z);
      rotation = multiply_add(z, conjugate(last), rotation);
      last = z;
    }
    const double unit = fminf(top, 1e37f);
    const float own[] = {energy + SYMBOLS * squared(centre), rotation.x, rotation.y, energy};
    for (int k = 0; k < SUMS; ++k) sums[k] += unit * unit * own[k];
  }
  put_sums<SUMS>(totals, sums);
  live = warp_union(live);
  if (lane() == 0) lives.of[warp()] = live;
  __syncthreads();
  for (int k = 0; k < SUMS; ++k) sums[k] = totals[k].sum();
  live = lives.fold([](unsigned a, unsigned b) { return a | b; });
  __syncthreads();
  const double root = live ? rsqrt(sums[0] * __popc(live)) : 0;
  const double share = root * root * __popc(live) * __popc(live);
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i)
    if (const int n = threadIdx.x + i * THREADS; n < LENGTH)
      row[n] = {float(HEADROOM * root * mean[i].x), float(HEADROOM * root * mean[i].y)};
  return {sums[0], {float(sums[1] * share), float(sums[2] * share)}, float(sums[3] * share), live};
}

// The mean that follows a CFO of `angle` for each symbol, orthogonal to the plain one.
__device__ __attribute__((noinline)) void cfo_mean(const void* input, Format format,
                                                   long long first, PortSums port, float angle,
                                                   float2* row) {
  const float count = __popc(port.live);
  float2 step, weight = {1, 0}, common = {};
  __sincosf(-angle, &step.y, &step.x);
#pragma unroll 1
  for (int s = 0; s < SYMBOLS; ++s, weight = weight * step)
    if (port.live >> s & 1) common = common + weight;
  common = common * __fdividef(1, fmaxf(count, 1));
  const float norm = fmaxf(count * count * (1 - squared(common)), DEPENDENT);
  const float gain = port.live ? rsqrt(__fdividef(norm, count) * port.energy) : 0;
#pragma unroll 1
  for (int n = threadIdx.x; n < LENGTH; n += THREADS) {
    float2 x[SYMBOLS], rotated = {}, plain = {};
    load_symbols<1>(input, format, first, n, x);
#pragma unroll
    for (int s = SYMBOLS - 1; s >= 0; --s) {  // By Horner's rule.
      rotated = multiply_add(rotated, step, x[s] * gain);
      plain = plain + x[s] * gain;
    }
    row[n] = rotated - plain * common;
  }
}

// The phase step between symbols that a second mean should follow, or 0 if the first will do.
__device__ __attribute__((noinline)) float angle_to_follow(float2 rotation, float steady) {
  const float phase = atan2f(rotation.y, rotation.x);
  const float angle = copysignf(fmaxf(fabsf(phase), MIN_ROTATION), rotation.y);
  const float all = __sinf(angle * (SYMBOLS / 2.0f)), one = SYMBOLS * __sinf(angle / 2);
  return all * all < 0.5f * one * one || 16 * squared(rotation) > steady * steady ? angle : 0;
}

// The part of an occasion's first state that needs no samples.
__device__ inline void reset(State& state) {
  if (threadIdx.x == IDLE_THREAD) {
    state.path_count = state.searches = state.trusted = state.ues = state.paths_at_refit = 0;
    state.strongest = state.debt = state.blanked = state.largest_cfo = 0;
    state.on_trial = false;
    constexpr float INVERSE = 1.0 / LENGTH / LENGTH, SECOND = LENGTH * (1 - INVERSE) / 12;
    constexpr float FOURTH = SECOND * (3 - 7 * INVERSE) / 20;
    const float g0 = 1 / sqrtf(LENGTH), l20 = SECOND * g0;  // The compiler works these out.
    state.cholesky = {g0, 1 / sqrtf(SECOND), 1 / sqrtf(FOURTH - l20 * l20), 0, l20, 0};
  }
  if (threadIdx.x < PREAMBLES) state.taken[threadIdx.x] = 0;
  for (int i = 0; i < PER_THREAD; ++i) state.mask[subcarrier(i)] = exists(i);
}

// Start an occasion whose ports have been averaged: have add_cfo_means(angle) add the second means
// where a CFO calls for them, drop interference, and fill the state, which has been reset.
template <typename Add>
__device__ inline void prepare(const Occasion& o, const PortSums* ports, Add add_cfo_means) {
  State& state = o.state;
  double energy = 0, noise = 0;
  float2 rotation = {};
  float steady = 0, chance = 0;
  int live_ports = 0;
  constexpr int WIDTH = PORTS > 8 ? 32 : PORTS > 4 ? 8 : PORTS > 2 ? 4 : PORTS;
  for (int port = lane() % WIDTH; port < PORTS; port += WIDTH) {
    const PortSums sums = ports[port];
    energy += sums.energy;
    live_ports += sums.live != 0;
    if (SYMBOLS == 1) continue;
    const int count = __popc(sums.live);
    constexpr float IN_MEAN = 1.0f / (SYMBOLS > 1 ? SYMBOLS * (SYMBOLS - 1) : 1);
    const float share = count < SYMBOLS ? 1 : sums.varying * IN_MEAN;
    noise += sums.energy * __fdividef(share, max(count, 1));
    if (count < SYMBOLS) continue;
    rotation = rotation + sums.rotation + float2{sums.varying * (1.0f / SYMBOLS), 0};
    steady += SYMBOLS - sums.varying;
    chance += (sums.varying + SATURATION) * (sums.varying + SATURATION);
  }
  energy = warp_sum<WIDTH>(energy);
  live_ports = warp_sum<WIDTH>(live_ports);
  if (SYMBOLS > 1) {
    noise = warp_sum<WIDTH>(noise);
    rotation = warp_sum<WIDTH>(rotation);
    steady = warp_sum<WIDTH>(steady);
    chance = warp_sum<WIDTH>(chance);
  }
  const bool usable = energy > 0 && energy < 1e300;

  int rows = usable ? PORTS : 0;
  if (MAX_ROWS > PORTS && usable &&
      squared(rotation) * (SYMBOLS - 1) > SIGMAS * SIGMAS / LENGTH * chance) {
    if (const float angle = angle_to_follow(rotation, steady); angle != 0) {
      add_cfo_means(angle);
      rows = MAX_ROWS;
    }
  }

  // The last warps have the fewest subcarriers, and so the time for these.
  if (warp() >= IDLE_THREAD / 32) {
    const double root = rsqrt(usable ? energy : 1), inverse = root * root;
    for (int row = THREADS - 1 - threadIdx.x; row < rows; row += THREADS - IDLE_THREAD) {
      const PortSums& port = ports[row % PORTS];
      state.scale[row] = __fdividef(port.energy * inverse, max(__popc(port.live), 1));
    }
    if (threadIdx.x == IDLE_THREAD) {
      state.rows = rows;
      state.live_ports = live_ports;
      state.subcarriers = usable ? LENGTH : 0;
      state.noise = noise * inverse;
      int exponent;
      const float mantissa = frexp(energy, &exponent);
      state.energy_db = energy < 1e300 ? 3.0103f * (__log2f(mantissa) + exponent) : not_a_number();
    }
  }
  if (!usable) return __syncthreads();
  apart<survey_rows>(o, rows);
  if (has_tones_or_gaps(state)) apart<drop>(o, false);
}

// The same, where one block does it all.
__device__ inline void prepare(const Occasion& o, const PortSums* ports, const void* input,
                               Format format, long long first) {
  reset(o.state);
  prepare(o, ports, [&](float angle) {
    for (int port = 0; port < PORTS; ++port)
      cfo_mean(input, format, first + port * SYMBOLS, ports[port], angle,
               o.rows + (PORTS + port) * LENGTH);
  });
}
