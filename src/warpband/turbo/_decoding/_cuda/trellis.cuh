// The eight-state trellis with all states in one thread's registers.
//
// A Metric is 32 bits: for max-log two blocks in half precision, for log-MAP one in single.
#include <cuda_fp16.h>
#include "blocks.cuh"

#if EXACT
using Metric = float;
constexpr int PACKED = 1;
__device__ inline Metric spread(float value) { return value; }
__device__ inline void set_part(Metric& metric, int, float value) { metric = value; }
__device__ inline float part(Metric metric, int) { return metric; }
__device__ inline Metric clipped(Metric a, Metric limit) { return fmaxf(fminf(a, limit), -limit); }
__device__ inline Metric nearer_zero(Metric least, Metric a) { return fminf(least, fabsf(a)); }
#else
using Metric = __half2;
constexpr int PACKED = 2;
__device__ inline Metric spread(float value) { return __float2half2_rn(value); }
__device__ inline void set_part(Metric& metric, int i, float value) {
  ((__half*)&metric)[i] = __float2half_rn(value);
}
__device__ inline float part(Metric metric, int i) {
  return i ? __high2float(metric) : __low2float(metric);
}
__device__ inline Metric best(Metric a, Metric b) { return __hmax2(a, b); }
__device__ inline Metric clipped(Metric a, Metric limit) {
  return __hmax2(__hmin2(a, limit), __hneg2(limit));
}
__device__ inline Metric nearer_zero(Metric least, Metric a) { return __hmin2(least, __habs2(a)); }
#endif

constexpr int PART_BITS = 32 / PACKED;

__device__ inline unsigned bits_of(Metric metric) { return *(const unsigned*)&metric; }

// A value with the sign of a decision in its lowest bit, where it costs no memory and no accuracy.
__device__ inline Metric with_decision(Metric value, Metric posterior) {
  constexpr unsigned LOWEST = PACKED == 2 ? 0x10001 : 1;
  const unsigned bits =
      (bits_of(value) & ~LOWEST) | (bits_of(posterior) >> (PART_BITS - 1) & LOWEST);
  return *(const Metric*)&bits;
}

__device__ inline unsigned decision(Metric value, int i) {
  return bits_of(value) >> i * PART_BITS & 1;
}

struct Metrics {
  Metric of[8];
  __device__ Metric operator[](int state) const { return of[state]; }
};

// Metrics in global memory. As __half2 they would move a word at a time.
struct Saved {
  uint4 low, high;
  __device__ void operator=(const Metrics& m) {
    low = uint4{bits_of(m[0]), bits_of(m[1]), bits_of(m[2]), bits_of(m[3])};
    high = uint4{bits_of(m[4]), bits_of(m[5]), bits_of(m[6]), bits_of(m[7])};
  }
  __device__ operator Metrics() const {
    const uint4 a = low, b = high;
    const auto f = [](unsigned bits) { return *(const Metric*)&bits; };
    return {{f(a.x), f(a.y), f(a.z), f(a.w), f(b.x), f(b.y), f(b.z), f(b.w)}};
  }
};

__device__ inline Metrics all_at(float first, float others) {
  const Metric m = spread(others);
  return {{spread(first), m, m, m, m, m, m, m}};
}

__device__ inline Metrics levelled(const Metrics& m) {
  return {{spread(0), m[1] - m[0], m[2] - m[0], m[3] - m[0], m[4] - m[0], m[5] - m[0], m[6] - m[0],
           m[7] - m[0]}};
}

// x is the systematic plus a-priori LLR, and y the parity's. Each counts where its bit is a zero.
__device__ inline Metrics forward(const Metrics& a, Metric x, Metric y) {
  const Metric both = x + y;
  return {{best(a[0] + both, a[1]), best(a[2] + y, a[3] + x), best(a[4] + x, a[5] + y),
           best(a[6], a[7] + both), best(a[0], a[1] + both), best(a[2] + x, a[3] + y),
           best(a[4] + y, a[5] + x), best(a[6] + both, a[7])}};
}

__device__ inline Metrics backward(const Metrics& b, Metric x, Metric y) {
  const Metric both = x + y;
  return {{best(b[0] + both, b[4]), best(b[4] + both, b[0]), best(b[5] + x, b[1] + y),
           best(b[1] + x, b[5] + y), best(b[2] + x, b[6] + y), best(b[6] + x, b[2] + y),
           best(b[7] + both, b[3]), best(b[3] + both, b[7])}};
}

__device__ inline Metric extrinsic(const Metrics& a, const Metrics& b, Metric y) {
  const Metric m00 = best(best(a[0] + b[0], a[1] + b[4]), best(a[6] + b[7], a[7] + b[3]));
  const Metric m11 = best(best(a[0] + b[4], a[1] + b[0]), best(a[6] + b[3], a[7] + b[7]));
  const Metric m01 = best(best(a[2] + b[5], a[3] + b[1]), best(a[4] + b[2], a[5] + b[6]));
  const Metric m10 = best(best(a[2] + b[1], a[3] + b[5]), best(a[4] + b[6], a[5] + b[2]));
  return best(m00 + y, m01) - best(m10 + y, m11);
}
