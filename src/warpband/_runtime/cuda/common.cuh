// Complex arithmetic on float2, and reductions over a warp.

constexpr unsigned WHOLE_WARP = 0xffffffffu;

__device__ inline float2 operator+(float2 a, float2 b) { return {a.x + b.x, a.y + b.y}; }
__device__ inline float2 operator-(float2 a, float2 b) { return {a.x - b.x, a.y - b.y}; }
__device__ inline float2 operator*(float2 a, float b) { return {a.x * b, a.y * b}; }
__device__ inline float2 operator*(float2 a, float2 b) {
  return {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}
__device__ inline float2 conjugate(float2 a) { return {a.x, -a.y}; }
__device__ inline float squared(float2 a) { return a.x * a.x + a.y * a.y; }

// c + a * b in four fused operations.
__device__ inline float2 multiply_add(float2 a, float2 b, float2 c) {
  return {fmaf(-a.y, b.y, fmaf(a.x, b.x, c.x)), fmaf(a.y, b.x, fmaf(a.x, b.y, c.y))};
}

template <typename To, typename From>
__device__ inline To same_bits(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

// Into the second-level cache.
__device__ inline void prefetch(const void* at) {
#if __CUDA_ARCH__ >= 750
  asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
#endif
}

// Each gives every lane the result over its aligned group of WIDTH lanes.
template <int WIDTH = 32, typename T>
__device__ inline T warp_sum(T value) {
#pragma unroll
  for (int step = WIDTH / 2; step > 0; step /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, step);
  return value;
}

template <int WIDTH = 32>
__device__ inline float2 warp_sum(float2 value) {
  return {warp_sum<WIDTH>(value.x), warp_sum<WIDTH>(value.y)};
}

template <int WIDTH = 32, typename T>
__device__ inline T warp_max(T value) {
#pragma unroll
  for (int step = WIDTH / 2; step > 0; step /= 2) {
    const T other = __shfl_xor_sync(WHOLE_WARP, value, step);
    value = other > value ? other : value;
  }
  return value;
}
