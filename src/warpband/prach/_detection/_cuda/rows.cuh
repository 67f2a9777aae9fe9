// From an occasion's samples to rows. A thread has a subcarrier, and reads each sample once, which
// matters because the samples may lie in host memory.
#include "samples.cuh"

// The mean of one port's live symbols, at about unit energy.
__device__ inline PortSums average_port(Shared& shared, const void* input, int kind,
                                        long long first, float2* row) {
  constexpr float HEADROOM = 16;  // Keeps the sum of the symbols finite.
  double sums[5] = {};  // Energy; the deviations' turn and energy; for each warp its live symbols.
  float2 mean[PER_THREAD] = {};
  unsigned live = 0;
  constexpr int AT_ONCE = PER_THREAD * SYMBOLS <= 20 ? PER_THREAD : 1;
  float2 loaded[AT_ONCE * SYMBOLS];
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) {
    if (i % AT_ONCE == 0)
      load_symbols<AT_ONCE>(input, kind, first, threadIdx.x + i * THREADS, loaded);
    const float2* x = loaded + i % AT_ONCE * SYMBOLS;
    float top = 1e-37f;
#pragma unroll
    for (int s = 0; s < SYMBOLS; ++s) {
      const float size = fmaxf(fabsf(x[s].x), fabsf(x[s].y));
      top = fmaxf(top, size), live |= (size != 0) << s;
      mean[i] = mean[i] + x[s] * (1 / HEADROOM);
    }
    // Squares are taken at this thread's own scale, so that they neither overflow nor vanish.
    const float gain = __fdividef(1, fminf(top, 1e37f));
    float energy = 0;
    float2 turn = {}, last = {};
    const float2 centre = mean[i] * gain * (HEADROOM / SYMBOLS);
#pragma unroll
    for (int s = 0; s < SYMBOLS; ++s) {
      const float2 z = x[s] * gain - centre;
      energy += squared(z), turn = multiply_add(z, conjugate(last), turn), last = z;
    }
    const double unit = fminf(top, 1e37f);
    const float own[] = {energy + SYMBOLS * squared(centre), turn.x, turn.y, energy};
    for (int k = 0; k < (SYMBOLS > 1 ? 4 : 1); ++k) sums[k] += unit * unit * own[k];
  }
  for (int step = 16; step > 0; step /= 2) live |= __shfl_xor_sync(WHOLE_WARP, live, step);
  for (int i = 0; i < (SYMBOLS > 1 ? 4 : 1); ++i) sums[i] = warp_sum(sums[i]);
  sums[4] = live;
  across_warps(shared, sums, [](double a, double b, int i) {
    return i < 4 ? a + b : double(unsigned(a) | unsigned(b));
  });
  live = unsigned(sums[4]);
  const double root = live ? rsqrt(sums[0] * __popc(live)) : 0,
               share = root * root * __popc(live) * __popc(live);
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i)
    if (const int n = threadIdx.x + i * THREADS; n < LENGTH)
      row[n] = {float(HEADROOM * root * mean[i].x), float(HEADROOM * root * mean[i].y)};
  return {sums[0], {float(sums[1] * share), float(sums[2] * share)}, float(sums[3] * share), live};
}

// The mean that follows a turn of `angle` from symbol to symbol, orthogonal to the plain one.
__device__ inline void follow_port(const void* input, int kind, long long first, PortSums port,
                                   float angle, float2* row) {
  const float count = __popc(port.live);
  float2 weights[SYMBOLS], common = {};
#pragma unroll
  for (int s = 0; s < SYMBOLS; ++s) {
    sincospif(-angle * s / PI, &weights[s].y, &weights[s].x);
    if (port.live >> s & 1) common = common + weights[s] * (1 / count);
  }
  const float norm = fmaxf(count * count * (1 - squared(common)), DEPENDENT);
  const float gain = port.live ? rsqrt(norm * port.energy / count) : 0;
  for (int n = threadIdx.x; n < LENGTH; n += THREADS) {
    float2 x[SYMBOLS], sum = {};
    load_symbols<1>(input, kind, first, n, x);
#pragma unroll
    for (int s = 0; s < SYMBOLS; ++s) sum = multiply_add(x[s] * gain, weights[s] - common, sum);
    row[n] = sum;
  }
}

// The rows' summed power on this thread's subcarriers.
__device__ inline void spectrum(const Occasion& o, int rows, float (&power)[PER_THREAD]) {
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) {
    power[i] = 0;
    if (const int n = threadIdx.x + i * THREADS; n < LENGTH)
#pragma unroll 8
      for (int row = 0; row < rows; ++row) power[i] += squared(o.rows[row * LENGTH + n]);
  }
}

// Zero the rows outside the mask, which keeps `kept` subcarriers, and start an empty basis. The
// caller's barrier publishes the state.
__device__ inline void apply_mask(const Occasion& o, int rows, int kept) {
  State& state = o.state;
  for (int row = warp(); row < rows; row += WARPS) {
    float total = 0;
#pragma unroll 5
    for (int n = lane(); n < LENGTH; n += 32) {
      float2& value = o.rows[row * LENGTH + n];
      if (state.mask[n]) total += squared(value);
      else value = {};
    }
    total = warp_sum(total);
    if (lane() == 0) state.energy[row] = total;
  }
  __syncthreads();
  const float2 live = survey_rows(o, rows);
  if (threadIdx.x == 0)
    state.subcarriers = kept, state.dimensions = 0, state.live_rows = live.x,
    state.residual = live.y;
}

// Drop parts of the band that hold more than the rest. False if there is none.
__device__ inline bool drop_bands(const Occasion& o) {
  float power[PER_THREAD], logs[2] = {}, kept[1] = {};
  spectrum(o, o.state.rows, power);
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) {
    const int n = threadIdx.x + i * THREADS;
    const int count = warp_sum<BAND>(int(n < LENGTH && o.state.mask[n]));
    power[i] = __fdividef(warp_sum<BAND>(power[i]), max(count, BAND / 2));
    if (count && n % BAND == 0) logs[0] += __log2f(power[i] + 1e-30f), logs[1] += 1;
  }
  block_sum(o.shared, logs);
  const float limit = BAND_OUTLIER * exp2f(__fdividef(logs[0], logs[1]));
  bool busy = false;
  for (int i = 0; i < PER_THREAD; ++i) busy |= power[i] > limit;
  if (!__syncthreads_or(busy)) return false;
  for (int i = 0; i < PER_THREAD; ++i)
    if (const int n = threadIdx.x + i * THREADS; n < LENGTH)
      kept[0] += o.state.mask[n] &= power[i] <= limit;
  block_sum(o.shared, kept);
  apply_mask(o, o.state.rows, kept[0]);
  __syncthreads();
  return true;
}

// Start an occasion whose ports have been averaged: add the second means where an offset calls
// for them, drop interference, and fill the state.
__device__ inline void prepare(const Occasion& o, const PortSums* ports, const void* input,
                               int kind, long long first) {
  State& state = o.state;
  double energy = 0;
  float2 turn = {};
  float steady = 0, chance = 0;
  int live_ports = 0;
  for (int port = PORTS > 1 ? lane() : 0; port < PORTS; port += 32) {
    const PortSums sums = ports[port];
    energy += sums.energy, live_ports += sums.live != 0;
    if (SYMBOLS == 1 || __popc(sums.live) < SYMBOLS) continue;
    turn = turn + sums.turn + float2{sums.varying / SYMBOLS, 0}, steady += SYMBOLS - sums.varying;
    chance += (sums.varying + SATURATION) * (sums.varying + SATURATION);
  }
  if (PORTS > 1) energy = warp_sum(energy), live_ports = warp_sum(live_ports);
  if (PORTS > 1 && SYMBOLS > 1)
    turn = warp_sum(turn), steady = warp_sum(steady), chance = warp_sum(chance);
  const bool usable = energy > 0 && energy < 1e300;

  int rows = usable ? PORTS : 0;
  if (SYMBOLS > 1 && usable && squared(turn) * (SYMBOLS - 1) > SIGMAS * SIGMAS / LENGTH * chance) {
    const float angle = copysignf(fmaxf(fabsf(atan2f(turn.y, turn.x)), MIN_TURN), turn.y);
    const float all = __sinf(angle * (SYMBOLS / 2.0f)), one = SYMBOLS * __sinf(angle / 2);
    if (all * all < 0.5f * one * one || 16 * squared(turn) > steady * steady) {
      for (int port = 0; port < PORTS; ++port)
        follow_port(input, kind, first + port * SYMBOLS, ports[port], angle,
                    o.rows + (PORTS + port) * LENGTH);
      rows = MAX_ROWS;
    }
  }

  float power[PER_THREAD], logs[2] = {}, kept[1] = {};
  spectrum(o, rows, power);
  for (int i = 0; i < PER_THREAD; ++i)
    if (power[i] > 0) logs[0] += __log2f(power[i] + 1e-30f), logs[1] += 1;
  block_sum(o.shared, logs);
  const float limit = OUTLIER * exp2f(logs[0] / fmaxf(logs[1], 1));
  for (int i = 0; i < PER_THREAD; ++i)
    if (const int n = threadIdx.x + i * THREADS; n < LENGTH)
      kept[0] += state.mask[n] = power[i] > 0 && power[i] <= limit;
  if (threadIdx.x < rows) {
    const PortSums port = ports[threadIdx.x % PORTS];
    state.scale[threadIdx.x] = port.live ? float(port.energy / energy) / __popc(port.live) : 0;
  }
  if (threadIdx.x < 64) state.metric[threadIdx.x] = state.removed[threadIdx.x] = 0;
  block_sum(o.shared, kept);

  apply_mask(o, rows, kept[0]);
  if (threadIdx.x == 0) {
    state.rows = rows, state.live_ports = live_ports;
    state.path_count = state.strongest = 0;
    int exponent;
    const float mantissa = frexp(energy, &exponent);
    state.energy_db = energy < 1e300 ? 3.0103f * (log2f(mantissa) + exponent) : __int_as_float(-1);
  }
  __syncthreads();
}
