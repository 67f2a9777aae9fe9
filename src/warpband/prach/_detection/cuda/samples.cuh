// Reading samples of any format.
#include "state.cuh"

// Subcarrier n of each symbol, from O-RAN resource blocks. A pair lies within two aligned words.
__device__ inline void unpack_symbols(const unsigned char* input, Format format, long long first,
                                      int n, float2* x) {
  const int bits = format.bits, has_exponent = format.has_exponent, guard = format.first_subcarrier;
  const int size = 3 * bits + has_exponent, pitch = (guard + LENGTH + 11) / 12 * size;
  const int skew = first * pitch & 3, within = 8 * has_exponent + (guard + n) % 12 * 2 * bits;
  const unsigned char* bytes = input + first * pitch - skew;
  const auto word = [&](unsigned bit) {
    return __byte_perm(__ldg((const unsigned*)bytes + bit / 32), 0, 0x0123);
  };
#pragma unroll
  for (int s = 0; s < SYMBOLS; ++s) {
    const unsigned block = skew + s * pitch + (guard + n) / 12 * size, bit = 8 * block + within;
    const unsigned pair = __funnelshift_l(word(bit + 2 * bits - 1), word(bit), bit);
    const int exponent = has_exponent ? __ldg(bytes + block) & 15 : 16 - bits;
    x[s] = float2{float(int(pair) >> (32 - bits)), float(int(pair << bits) >> (32 - bits))} *
           __int_as_float((127 - 15 + exponent) << 23);
  }
}

template <int N>
struct Symbols {
  float2 of[N * SYMBOLS];
};

// The same for N subcarriers. It is long, and so a function of its own.
template <int N>
__device__ __attribute__((noinline)) Symbols<N> unpack(const unsigned char* input, Format format,
                                                       long long first, int n) {
  Symbols<N> x = {};
#pragma unroll
  for (int i = 0; i < N; ++i)
    if (n + i * THREADS < LENGTH)
      unpack_symbols(input, format, first, n + i * THREADS, x.of + i * SYMBOLS);
  return x;
}

// Every symbol of N subcarriers that lie THREADS apart, from n on; zeros past the end. `first`
// counts symbols of the input. All the loads are in flight together.
template <int N>
__device__ inline void load_symbols(const void* input, Format format, long long first, int n,
                                    float2 (&x)[N * SYMBOLS]) {
  const auto load = [&](auto* source, auto* target) {
#pragma unroll
    for (int i = 0; i < N * SYMBOLS; ++i) {
      const int own = n + i / SYMBOLS * THREADS;
      target[i] = {};
      if (own < LENGTH) target[i] = source[(first + i % SYMBOLS) * LENGTH + own];
    }
  };
  if (format.type == COMPLEX64) return load((const float2*)input, x);
  if (format.type == FIRST_PACKING) {
    const auto unpacked = unpack<N>((const unsigned char*)input, format, first, n);
#pragma unroll
    for (int i = 0; i < N * SYMBOLS; ++i) x[i] = unpacked.of[i];
    return;
  }
  unsigned pairs[N * SYMBOLS];
  load((const unsigned*)input, pairs);
#pragma unroll
  for (int i = 0; i < N * SYMBOLS; ++i) {
    const unsigned pair = pairs[i];
    if (format.type == BFLOAT16)
      x[i] = {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u)};
    else if (format.type == FLOAT16) x[i] = __half22float2(*(const __half2*)&pair);
    else x[i] = float2{float(short(pair)), float(int(pair) >> 16)} * (1.0f / 32768);
  }
}
