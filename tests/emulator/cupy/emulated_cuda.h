// Enough of CUDA C++ for g++ to run warpband's kernels on x86-64.
//
// Blocks run one after another. Each thread of a block is a fibre that runs until it reaches a
// barrier or a warp exchange, so a missing barrier shows as a wrong result and a barrier that some
// thread never reaches aborts with a message.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
#define __CUDA_ARCH__ 0
#define __align__(n) __attribute__((aligned(n)))

#define VECTOR_TYPES(name, T)                                      \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };               \
  struct alignas(4 * sizeof(T) > 16 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }       \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTOR_TYPES(float, float)
VECTOR_TYPES(double, double)
VECTOR_TYPES(int, int)
VECTOR_TYPES(uint, unsigned)
VECTOR_TYPES(short, short)
VECTOR_TYPES(ushort, unsigned short)
VECTOR_TYPES(char, signed char)
VECTOR_TYPES(uchar, unsigned char)
struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
constexpr int STACK = 1 << 17, MAX_THREADS = 1024;
struct Barrier { int waiting = 0; long round = 0; };
static void *stacks[MAX_THREADS], *scheduler;
static bool finished[MAX_THREADS];
static Barrier block_barrier, warp_barriers[32];
static int alive, warp_alive[32];
static long progress;
static uint64_t exchange[MAX_THREADS];
static std::function<void()> body;
static char* dynamic_shared;

__attribute__((naked, noinline, noipa)) static void jump(void** from, void* to) {
  asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15; mov %rsp, (%rdi);"
      "mov %rsi, %rsp; pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}
static void wait(Barrier& barrier, const int& members) {
  const long round = barrier.round;
  ++barrier.waiting, ++progress;
  while (barrier.round == round) {
    if (barrier.waiting >= members) barrier.waiting = 0, ++barrier.round;
    else jump(&stacks[threadIdx.x], scheduler);
  }
  ++progress;
}
static void fibre() {
  body();
  finished[threadIdx.x] = true, --alive, --warp_alive[threadIdx.x / 32], ++progress;
  jump(&stacks[threadIdx.x], scheduler);
}
static void run_block() {
  static char* memory = (char*)aligned_alloc(64, (size_t)STACK * MAX_THREADS);
  alive = blockDim.x;
  for (int t = 0; t < alive; ++t) {
    void** top = (void**)(memory + (size_t)STACK * (t + 1));
    top[-2] = (void*)fibre;
    stacks[t] = top - 8, finished[t] = false, warp_alive[t / 32] = t % 32 + 1;
  }
  while (alive) {
    const long before = progress;
    for (unsigned t = 0; t < blockDim.x; ++t)
      if (!finished[t]) threadIdx = {t, 0, 0}, jump(&scheduler, stacks[t]);
    if (progress == before) fputs("emulator: threads wait at different barriers\n", stderr), abort();
  }
}
template <typename... A, size_t... I>
int launch(void (*kernel)(A...), const unsigned* shape, void** args, std::index_sequence<I...>) {
  const unsigned* sizes = shape + 6;
  if (shape[5] != sizeof...(A) || ((sizes[I] != sizeof(A)) || ...)) return 1;
  body = [=] { kernel(*(A*)args[I]...); };
  gridDim = {shape[0], shape[1], shape[2]}, blockDim = {shape[3], 1, 1};
  dynamic_shared = (char*)aligned_alloc(16, shape[4] / 16 * 16 + 16);
  for (unsigned z = 0; z < gridDim.z; ++z)
    for (unsigned y = 0; y < gridDim.y; ++y)
      for (unsigned x = 0; x < gridDim.x; ++x)
        blockIdx = {x, y, z}, memset(dynamic_shared, 0xff, shape[4]), run_block();
  free(dynamic_shared);
  return 0;
}
template <typename... A>
int launch(void (*kernel)(A...), const unsigned* shape, void** args) {
  return launch(kernel, shape, args, std::index_sequence_for<A...>{});
}
template <typename To, typename From>
To bits(From value) {
  To result{};
  memcpy(&result, &value, std::min(sizeof(To), sizeof(From)));
  return result;
}
template <typename T, typename Read>
auto share(Barrier& barrier, const int& members, T value, Read read) {
  exchange[threadIdx.x] = bits<uint64_t>(value);
  wait(barrier, members);
  const auto result = read();
  wait(barrier, members);
  return result;
}
template <typename T, typename Read>
auto share_in_warp(T value, Read read) {
  const int warp = threadIdx.x / 32;
  return share(warp_barriers[warp], warp_alive[warp], value, [&] { return read(exchange + 32 * warp, warp_alive[warp]); });
}
}  // namespace emulator

// Barriers and warp exchanges. Masks are ignored: every live lane must take part.
inline void __syncthreads() { emulator::wait(emulator::block_barrier, emulator::alive); }
inline void __barrier_sync(unsigned) { __syncthreads(); }
inline void __syncwarp(unsigned = 0) {
  emulator::wait(emulator::warp_barriers[threadIdx.x / 32], emulator::warp_alive[threadIdx.x / 32]);
}
inline int __syncthreads_count(int flag) {
  using namespace emulator;
  return share(block_barrier, alive, flag != 0, [] {
    int count = 0;
    for (unsigned t = 0; t < blockDim.x; ++t) count += !finished[t] && exchange[t];
    return count;
  });
}
inline int __syncthreads_or(int flag) { return __syncthreads_count(flag) > 0; }
template <typename T> T __shfl_sync(unsigned, T value, int lane, int width = 32) {
  const int source = (threadIdx.x % 32 & -width) + (lane & (width - 1));
  return emulator::share_in_warp(value, [&](uint64_t* all, int) { return emulator::bits<T>(all[source]); });
}
template <typename T> T __shfl_xor_sync(unsigned m, T value, int step, int = 32) { return __shfl_sync(m, value, threadIdx.x ^ step); }
inline unsigned __ballot_sync(unsigned, int flag) {
  return emulator::share_in_warp(flag != 0, [](uint64_t* all, int lanes) {
    unsigned mask = 0;
    for (int lane = 0; lane < lanes; ++lane) mask |= unsigned(all[lane]) << lane;
    return mask;
  });
}
inline int __any_sync(unsigned m, int flag) { return __ballot_sync(m, flag) != 0; }
inline int __all_sync(unsigned m, int flag) { return !__any_sync(m, !flag); }
inline void __threadfence() {}
inline void __threadfence_system() {}

// Memory.
#define ATOMIC(name, next) \
  template <typename T, typename U> T name(T* at, U value) { const T old = *at, v = value; *at = next; return old; }
ATOMIC(atomicAdd, old + v) ATOMIC(atomicMax, std::max(old, v)) ATOMIC(atomicMin, std::min(old, v))
ATOMIC(atomicOr, old | v) ATOMIC(atomicXor, old ^ v) ATOMIC(atomicAnd, old & v) ATOMIC(atomicExch, v)
ATOMIC(atomicInc, old >= v ? 0 : old + 1)
template <typename T> T __ldg(const T* at) { return *at; }
template <typename T> T __ldcs(const T* at) { return *at; }
template <typename T> void __stcs(T* at, T value) { *at = value; }
template <typename T> T __ldcg(const T* at) { return *at; }

// Scalars.
using std::abs; using std::isfinite; using std::isinf; using std::isnan;
template <typename A, typename B> auto min(A a, B b) { return +(b < a ? b : a); }
template <typename A, typename B> auto max(A a, B b) { return +(b > a ? b : a); }
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __sincosf sincosf
#define __popc __builtin_popcount
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll
inline unsigned __brev(unsigned a) { unsigned b = 0; for (int i = 0; i < 32; ++i) b = b << 1 | a >> i & 1; return b; }
inline unsigned __umulhi(unsigned a, unsigned b) { return uint64_t(a) * b >> 32; }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return (uint64_t(high) << 32 | low) << (by & 31) >> 32; }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float a) { return 1 / sqrtf(a); }
inline double rsqrt(double a) { return 1 / sqrt(a); }
inline int __float2int_rn(float a) { return a != a ? 0 : lrint(fmax(-2147483648., fmin(a, 2147483647.))); }
inline int __float_as_int(float a) { return emulator::bits<int>(a); }
inline unsigned __float_as_uint(float a) { return emulator::bits<unsigned>(a); }
inline float __int_as_float(int a) { return emulator::bits<float>(a); }
inline float __uint_as_float(unsigned a) { return emulator::bits<float>(a); }
inline unsigned __byte_perm(unsigned a, unsigned b, unsigned picks) {
  const uint64_t both = uint64_t(b) << 32 | a;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= unsigned(both >> 8 * (picks >> 4 * i & 7) & 255) << 8 * i;
  return result;
}

inline float __saturatef(float a) { return fminf(fmaxf(a, 0), 1); }
inline unsigned __dp2a_lo(unsigned a, unsigned b, unsigned c) { return (a & 0xffff) * (b & 255) + (a >> 16) * (b >> 8 & 255) + c; }
inline unsigned __dp2a_hi(unsigned a, unsigned b, unsigned c) { return __dp2a_lo(a, b >> 16, c); }

// Pairs of 16-bit integers, which wrap.
#define PAIRS(name, T, result)                                                      \
  inline unsigned name(unsigned p, unsigned q, unsigned r = 0) {                    \
    const auto one = [](T a, T b, T c) { return unsigned(uint16_t(result)); };      \
    return one(p, q, r) | one(p >> 16, q >> 16, r >> 16) << 16;                     \
  }
PAIRS(__vadd2, short, a + b) PAIRS(__vsub2, short, a - b) PAIRS(__vminu2, uint16_t, min(a, b))
PAIRS(__vmaxu2, uint16_t, max(a, b)) PAIRS(__viaddmin_u16x2, uint16_t, min(uint16_t(a + b), c))
PAIRS(__viaddmax_s16x2, short, max(short(a + b), c))
PAIRS(__viaddmin_s16x2_relu, short, max(min(short(a + b), c), 0))

// Half precision.
using __half = _Float16;
struct alignas(4) __half2 { __half x, y; };
inline float __half2float(__half a) { return a; }
inline __half2 __floats2half2_rn(float a, float b) { return {__half(a), __half(b)}; }
inline __half2 __float2half2_rn(float a) { return __floats2half2_rn(a, a); }
inline __half2 __float22half2_rn(float2 a) { return __floats2half2_rn(a.x, a.y); }
inline __half2 __low2half2(__half2 a) { return {a.x, a.x}; }
inline __half2 __high2half2(__half2 a) { return {a.y, a.y}; }
inline float __low2float(__half2 a) { return a.x; }
inline float __high2float(__half2 a) { return a.y; }
inline float2 __half22float2(__half2 a) { return {float(a.x), float(a.y)}; }
#define HALVES(name, result)                                                        \
  inline __half2 name(__half2 p, __half2 q = {}, __half2 r = {}) {                  \
    const auto one = [](float a, float b, float c) { return float(result); };       \
    return __floats2half2_rn(one(p.x, q.x, r.x), one(p.y, q.y, r.y));               \
  }
HALVES(__hadd2, a + b) HALVES(__hsub2, a - b) HALVES(__hmul2, a * b) HALVES(__hfma2, a * b + c)
HALVES(__hmax2, fmaxf(a, b)) HALVES(__hmin2, fminf(a, b)) HALVES(__habs2, fabsf(a)) HALVES(__hneg2, -a)
HALVES(__hlt2, a < b) HALVES(__hgt2, a > b) HALVES(__hge2, a >= b) HALVES(__hle2, a <= b)
inline __half2 operator+(__half2 a, __half2 b) { return __hadd2(a, b); }
inline __half2 operator-(__half2 a, __half2 b) { return __hsub2(a, b); }
inline __half2 operator*(__half2 a, __half2 b) { return __hmul2(a, b); }
