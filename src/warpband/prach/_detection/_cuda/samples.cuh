// Reading samples of any kind. Kinds are numbered as in _plan.py.
#include <cuda_fp16.h>
#include "state.cuh"

// Subcarrier n of each symbol, from O-RAN resource blocks.
__device__ inline void unpack_symbols(const unsigned char* input, int packing, long long first,
                                      int n, float2* x) {
  const int bits = 8 + packing % 9, has_exponent = packing / 9 % 2, guard = packing / 18;
  const int size = 3 * bits + has_exponent, pitch = (guard + LENGTH + 11) / 12 * size;
  const int bit = 8 * has_exponent + (guard + n) % 12 * 2 * bits;
  const unsigned char* block = input + first * pitch + (guard + n) / 12 * size;
#pragma unroll
  for (int s = 0; s < SYMBOLS; ++s, block += pitch) {
    unsigned long long held = 0;  // A pair lies within five bytes.
#pragma unroll
    for (int i = 0; i < 5; ++i) held = held << 8 | __ldg(block + min(bit / 8 + i, size - 1));
    const int pair = held >> (8 - bit % 8);
    const float unit = __int_as_float((112 + (has_exponent ? __ldg(block) & 15 : 16 - bits)) << 23);
    x[s] = float2{float(pair >> (32 - bits)), float(int(unsigned(pair) << bits) >> (32 - bits))} *
           unit;
  }
}

// Every symbol of N subcarriers that lie THREADS apart, from n on; zeros past the end. `first`
// counts symbols of the input. All the loads are in flight together.
template <int N>
__device__ inline void load_symbols(const void* input, int kind, long long first, int n,
                                    float2 (&x)[N * SYMBOLS]) {
  const auto load = [&](auto* source, auto* target) {
#pragma unroll
    for (int i = 0; i < N * SYMBOLS; ++i) {
      const int own = n + i / SYMBOLS * THREADS;
      target[i] = {};
      if (own < LENGTH) target[i] = source[(first + i % SYMBOLS) * LENGTH + own];
    }
  };
  if (kind == 0) return load((const float2*)input, x);
  if (kind > 3) {
#pragma unroll
    for (int i = 0; i < N * SYMBOLS; ++i) x[i] = {};
#pragma unroll
    for (int i = 0; i < N; ++i)
      if (n + i * THREADS < LENGTH)
        unpack_symbols((const unsigned char*)input, kind - 4, first, n + i * THREADS,
                       x + i * SYMBOLS);
    return;
  }
  unsigned pairs[N * SYMBOLS];
  load((const unsigned*)input, pairs);
#pragma unroll
  for (int i = 0; i < N * SYMBOLS; ++i) {
    const unsigned pair = pairs[i];
    if (kind == 1) x[i] = {__uint_as_float(pair << 16), __uint_as_float(pair & 0xffff0000u)};
    else if (kind == 2) x[i] = __half22float2(*(const __half2*)&pair);
    else x[i] = float2{float(short(pair)), float(int(pair) >> 16)} * (1.0f / 32768);
  }
}
