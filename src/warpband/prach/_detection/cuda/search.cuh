// The fused search: correlation, inverse transform, power and peak.
//
// A term is one row against one image of a root. The halves of a transform hold two terms of a root
// or, where there is one port and one image, two roots. A block runs several transforms at once,
// `row_lanes` of them for the same root. Powers add up in registers.
#include "keys.cuh"
#include "state.cuh"

// Subcarrier n of a root that is moved by an image's offset. `at` is where it lies unmoved.
__device__ inline float2 image_of(const float2* at, int image, int n) {
  const int by = REACH - image, moved = n + by;
  return __ldg(REACH ? at + by + (moved < 0 ? LENGTH : moved >= LENGTH ? -LENGTH : 0) : at);
}

// What brings a row to unit energy.
__device__ inline float gain_of(const State& state, int row) {
  const float energy = state.energy[min(row, MAX_ROWS - 1)];
  return (row < state.rows) & (energy > DEAD) ? rsqrtf(energy) : 0;
}

#if FUSED
#include "transform.cuh"

constexpr bool TWO_ROOTS = PORTS * IMAGES == 1;
constexpr int ROOTS_AT_ONCE = TRANSFORMS * (1 + TWO_ROOTS);  // With one lane for each.
#ifdef ROW_LANES  // Where the lanes are known now, the loops over them are written out.
constexpr int OVER_LANES = TRANSFORMS > 4 ? TRANSFORMS : 4;
#else
constexpr int OVER_LANES = 1;
#endif

// The powers of two roots' terms, or of two terms of a root, at this thread's points.
__device__ inline void term_powers(const Occasion& o, int root, int other, int term,
                                   __half2* power) {
  const int t = threadIdx.x % SPAN;
  const int next = term + !TWO_ROOTS;
  const float gains[] = {gain_of(o.state, term / IMAGES), gain_of(o.state, next / IMAGES)};
  const auto row = [&](int k) { return o.rows + min(k / IMAGES, o.row_count() - 1) * LENGTH + t; };
  const float2* rows[] = {row(term), row(next)};
  const float2* roots[] = {o.roots + (root * LENGTH + t), o.roots + (other * LENGTH + t)};
  Twin in[16], out[16];
#pragma unroll
  for (int i = 0; i < KNOWN; ++i) {
    const bool inside = i < KNOWN - 1 || t + i * SPAN < LENGTH;
    const int at = inside ? i * SPAN : SPAN < LENGTH ? 0 : -t;  // Any that exists.
    const Twin a =
        twin(rows[0][at] * (inside ? gains[0] : 0), rows[1][at] * (inside ? gains[1] : 0));
    const Twin b = twin(image_of(roots[0] + at, term % IMAGES, t + at),
                        image_of(roots[1] + at, next % IMAGES, t + at));
    in[i] = {__hfma2(a.y, b.y, a.x * b.x), __hfma2(__hneg2(a.x), b.y, a.y * b.x)};
  }
  transform(o.shared, in, out);
#pragma unroll
  for (int i = 0; i < 16; ++i) power[i] = __hfma2(out[i].x, out[i].x, out[i].y * out[i].y);
}

// The least height that can reach the threshold, with 5 % in hand: that of a peak all in one row.
// A mask or a coarse grid makes peaks of a shape that three points do not tell.
__device__ inline float candidate_height(const Occasion& o) {
  const bool blind = (o.state.subcarriers < LENGTH) | o.may_be_crowd() | (4 * SIZE < 7 * LENGTH);
  const float threshold = o.cell.threshold[o.state.live_rows - 1];
  return blind ? 0 : 0.95f * LENGTH * (1 - __expf(threshold * (-1.0f / LENGTH)));
}

// The top of a Gaussian through three neighbours, which lies a little above that of a main lobe.
__device__ inline float interpolated_peak(float left, float middle, float right) {
  const float l = __log2f(__fdividef(middle, left + 1e-9f));
  const float r = __log2f(__fdividef(middle, right + 1e-9f));
  return middle * fminf(exp2f(__fdividef((l - r) * (l - r), 8 * fmaxf(l + r, 1e-3f))), 1.4f);
}

// The highest of this thread's points of two roots.
__device__ inline Key peak_of_two(const Occasion& o, int root, int other, float least) {
  const int t = threadIdx.x % SPAN;
  __half2 power[16] = {}, more[16];
#pragma unroll 1
  for (int row = 0; row < o.row_count(); ++row) {
    term_powers(o, root, other, row, more);
#pragma unroll
    for (int i = 0; i < 16; ++i) power[i] = power[i] + more[i];
  }
  // Odd transforms start half way through the banks.
  __half2* profile = (__half2*)own_buffer(o.shared) + threadIdx.x / SPAN % 2 * 16;
  unsigned top = 0;  // Powers compare as integers, above their place.
  transform_barrier();
#pragma unroll
  for (int i = 0; i < 16; ++i) {
    const unsigned both = *(const unsigned*)&power[i];
    profile[t + i * SPAN] = power[i];
    top = max(top, max(__byte_perm(both, i, 0x1054), __byte_perm(both, 16 + i, 0x3254)));
  }
  transform_barrier();
  const int point = t + (top & 15) * SPAN;
  const int second = top >> 4 & 1;
  const auto at = [&](int k) {
    return __half2float(((const __half*)profile)[2 * (k & (SIZE - 1)) + second]);
  };
  const float height = at(point);
  return peak_key(height, interpolated_peak(at(point - 1), height, at(point + 1)) >= least,
                  second ? other : root, point);
}

// The highest of this thread's share of a root's points.
__device__ inline Key peak_of_one(const Occasion& o, int root, int row_lanes, float least) {
  const int t = threadIdx.x % SPAN;
  const int row_lane = threadIdx.x / SPAN & (row_lanes - 1);
  float power[16] = {};
#pragma unroll 1
  for (int term = 0; term < o.row_count() * IMAGES; term += 2 * row_lanes) {
    __half2 more[16];
    term_powers(o, root, root, term + 2 * row_lane, more);
#pragma unroll
    for (int i = 0; i < 16; ++i) power[i] += __low2float(__hadd2(more[i], __high2half2(more[i])));
  }
  constexpr int PITCH = SIZE + SPAN;
  float* profiles = (float*)o.shared.exchange + (threadIdx.x / SPAN - row_lane) * PITCH;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < 16; ++i) profiles[row_lane * PITCH + t + i * SPAN] = power[i];
  __syncthreads();
  // Each lane's threads total a quarter of the points, or more if there are fewer lanes.
  unsigned top = 0;  // Powers compare as integers, which frees their lowest bits for their place.
#pragma unroll OVER_LANES
  for (int step = 0; step < 16; step += 4 * row_lanes) {
    const int first = step + 4 * row_lane;
    if (first >= 16) break;
    float sums[4] = {};
#pragma unroll OVER_LANES
    for (int other = 0; other < row_lanes; ++other)
#pragma unroll
      for (int i = 0; i < 4; ++i) sums[i] += profiles[other * PITCH + t + (first + i) * SPAN];
#pragma unroll
    for (int i = 0; i < 4; ++i) top = max(top, (__float_as_uint(sums[i]) & ~15u) | (first + i));
  }
  const int point = t + (top & 15) * SPAN;
  float left = 0, right = 0;
#pragma unroll OVER_LANES
  for (int other = 0; other < row_lanes; ++other) {
    left += profiles[other * PITCH + ((point - 1) & (SIZE - 1))];
    right += profiles[other * PITCH + ((point + 1) & (SIZE - 1))];
  }
  __syncthreads();
  const float height = __uint_as_float(top & ~15u);
  return peak_key(height, interpolated_peak(left, height, right) >= least, root, point);
}

// The highest peak of the roots from `first` up to `end`.
__device__ inline Key search(const Occasion& o, int first, int end, int row_lanes) {
  const int transform = threadIdx.x / SPAN;
  const int shift = __ffs(row_lanes) - 1;
  const float least = candidate_height(o);
  Key best = 0;
#pragma unroll 1
  for (int base = first; base < end; base += ROOTS_AT_ONCE >> shift) {
    const int own = base + (TWO_ROOTS ? 2 * transform : transform >> shift);
    const int root = min(own, end - 1);
    // Short transforms of two roots reach no barrier of the block, so a warp with none can rest.
    if (TWO_ROOTS && SPAN <= 32 && base + 2 * (warp() * 32 / SPAN) >= end) break;
    const Key key = TWO_ROOTS ? peak_of_two(o, root, min(own + 1, end - 1), least)
                              : peak_of_one(o, root, row_lanes, least);
    best = key > best ? key : best;
  }
  return highest_in_block(best);
}
#endif
