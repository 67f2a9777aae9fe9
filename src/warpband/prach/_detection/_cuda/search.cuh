// The fused search: correlation, inverse transform, power and peak.
//
// A transform belongs to SIZE / 16 threads, each with 16 points in registers, and runs as Stockham
// passes of radix 16, 16 and SIZE / 256 with shared memory in between. A block runs several
// transforms at once: `row_lanes` rows of each of several roots. Powers add up in registers.
#include "state.cuh"

// A peak as one number that compares by height.
__device__ inline unsigned long long peak_key(unsigned height, int root, int point) {
  return (unsigned long long)height << 32 | root << 16 | point;
}

__device__ inline unsigned long long highest_in_block(Shared& shared, unsigned long long key) {
  unsigned long long keys[] = {warp_max(key)};
  across_warps(shared, keys, [](auto a, auto b, int) { return a > b ? a : b; });
  return keys[0];
}

// Subcarrier n of a row, times the conjugate of a root that is moved by an image's offset.
__device__ inline float2 correlated(const float2* row, const float2* root, int image, int n) {
  int moved = n + REACH - image;
  if (REACH) moved += moved < 0 ? LENGTH : moved >= LENGTH ? -LENGTH : 0;
  return row[n] * conjugate(__ldg(root + moved));
}

__device__ inline float weight_of(const State& state, int row) {
  return row < state.rows && state.energy[row] > DEAD ? __fdividef(1, state.energy[row]) : 0;
}

#if FUSED
constexpr int SPAN = SIZE / 16, TRANSFORMS = THREADS / SPAN, LAST_RADIX = SIZE / 256;

// exp(2 pi j k / 16), for k below 8.
__device__ inline float2 rotated(float2 z, int k) {
  constexpr float C = 0.92387953251f, S = 0.38268343236f, H = 0.70710678119f;
  if (k >= 4) z = {-z.y, z.x};
  if (k % 4 == 2) return float2{z.x - z.y, z.x + z.y} * H;
  return k % 4 == 0 ? z : z * (k % 4 == 1 ? float2{C, S} : float2{S, C});
}

// The inverse transform of N points that lie STRIDE apart. Only the first KNOWN are not zero.
template <int N, int STRIDE, int KNOWN = N>
__device__ inline void small_transform(const float2* in, float2* out) {
  if constexpr (KNOWN == 1) {
#pragma unroll
    for (int k = 0; k < N; ++k) out[k] = in[0];
  } else {
    float2 even[N / 2], odd[N / 2];
    small_transform<N / 2, 2 * STRIDE, (KNOWN + 1) / 2>(in, even);
    small_transform<N / 2, 2 * STRIDE, KNOWN / 2>(in + STRIDE, odd);
#pragma unroll
    for (int k = 0; k < N / 2; ++k) {
      const float2 turned = rotated(odd[k], k * 16 / N);
      out[k] = even[k] + turned, out[k + N / 2] = even[k] - turned;
    }
  }
}

__device__ inline void make_twiddles(Shared& shared) {
  float2& twiddle = shared.twiddles[threadIdx.x / 16][threadIdx.x % 16];
  sincospif(threadIdx.x / 16 * (threadIdx.x % 16) / 128.0f, &twiddle.y, &twiddle.x);
}

// Hand over this thread's points, which belong at first + i * STRIDE, for those at t + i * SPAN.
template <int STRIDE>
__device__ inline void exchange(float2* buffer, const float2* out, int first, float2* in, int t) {
  const auto barrier = [] { SPAN <= 32 ? __syncwarp() : __syncthreads(); };
  barrier();
#pragma unroll
  for (int i = 0; i < 16; ++i) buffer[first + first / 16 + i * STRIDE + i * STRIDE / 16] = out[i];
  barrier();
#pragma unroll
  for (int i = 0; i < 16; ++i) in[i] = buffer[t + t / 16 + i * (SPAN + SPAN / 16)];
}

// Add the weighted powers of one transform; power[i] is that of point t + i * SPAN.
__device__ inline void add_profile(Shared& shared, const float2* row, const float2* root, int image,
                                   float weight, float (&power)[16]) {
  constexpr int KNOWN = (LENGTH + SPAN - 1) / SPAN;
  const int t = threadIdx.x % SPAN;
  float2* buffer = shared.exchange + threadIdx.x / SPAN * SPAN * 17;
  float2 in[16], out[16];
#pragma unroll
  for (int i = 0; i < KNOWN; ++i)
    in[i] = i < KNOWN - 1 || t + i * SPAN < LENGTH ? correlated(row, root, image, t + i * SPAN)
                                                   : float2{};
  small_transform<16, 1, KNOWN>(in, out);
  exchange<1>(buffer, out, 16 * t, in, t);
#pragma unroll
  for (int i = 1; i < 16; ++i) in[i] = in[i] * shared.twiddles[i][t % 16];
  small_transform<16, 1>(in, out);
  if constexpr (LAST_RADIX > 1) {
    constexpr int APART = 16 / LAST_RADIX;
    exchange<16>(buffer, out, t / 16 * 256 + t % 16, in, t);
#pragma unroll
    for (int b = 0; b < APART; ++b) {
      float2 step, result[LAST_RADIX];
      __sincosf((t + b * SPAN) * (2 * PI / SIZE), &step.y, &step.x);
      float2 twiddle = step;
#pragma unroll
      for (int r = 1; r < LAST_RADIX; ++r)
        in[b + r * APART] = in[b + r * APART] * twiddle, twiddle = twiddle * step;
      small_transform<LAST_RADIX, APART>(in + b, result);
#pragma unroll
      for (int r = 0; r < LAST_RADIX; ++r) out[b + r * APART] = result[r];
    }
  }
#pragma unroll
  for (int i = 0; i < 16; ++i) power[i] = fmaf(squared(out[i]), weight, power[i]);
}

// The highest peak of the roots from `first` up to `end`.
__device__ inline unsigned long long search(const Occasion& o, int first, int end, int row_lanes) {
  const int t = threadIdx.x % SPAN, transform = threadIdx.x / SPAN;
  const int row_lane = transform & (row_lanes - 1), shift = __ffs(row_lanes) - 1;
  const int terms = o.state.rows * IMAGES;
  unsigned long long best = 0;
  for (int base = first; base < end; base += TRANSFORMS >> shift) {
    const int root = min(base + (transform >> shift), end - 1);
    float power[16] = {};
    for (int start = 0; start < terms; start += row_lanes) {
      const int term = min(start + row_lane, terms - 1), row = term / IMAGES;
      add_profile(o.shared, o.rows + row * LENGTH, o.roots + root * LENGTH, term % IMAGES,
                  start + row_lane < terms ? weight_of(o.state, row) : 0, power);
    }
    if (row_lanes > 1) {
      float* profiles = (float*)o.shared.exchange + threadIdx.x;
      __syncthreads();
#pragma unroll
      for (int i = 0; i < 16; ++i) profiles[i * THREADS] = power[i];
      __syncthreads();
      for (int other = 1; other < (row_lane ? 0 : row_lanes); ++other)
#pragma unroll
        for (int i = 0; i < 16; ++i) power[i] += profiles[i * THREADS + other * SPAN];
      __syncthreads();
    }
    unsigned top = 0;  // Powers compare as integers, which frees their lowest bits for their place.
#pragma unroll
    for (int i = 0; i < 16; ++i) top = max(top, (__float_as_uint(power[i]) & ~15u) | i);
    const unsigned long long key = peak_key(top & ~15u, root, t + (top & 15) * SPAN);
    best = key > best ? key : best;
  }
  return highest_in_block(o.shared, best);
}
#endif
