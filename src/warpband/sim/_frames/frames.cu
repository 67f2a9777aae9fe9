// Random frames, encoded and sent through noise, and the count of a decoder's errors.
//
// `_plan.py` describes the registers and probes, and `_reference.py` the random numbers. A warp has
// one frame in `draw`, and a run of RUN items of one frame in the other two. Of a frame only its
// registers, at one bit for each step, and its received values ever lie in memory.
#include "common.cuh"

constexpr int LANES = 32;

__device__ inline uint4 philox(unsigned long long key, unsigned index, unsigned stream,
                               long long frame) {
  uint4 c{index, stream, unsigned(frame), unsigned(frame >> 32)};
  unsigned k0 = key, k1 = key >> 32;
#pragma unroll
  for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
    const unsigned long long p = 0xD2511F53ull * c.x, q = 0xCD9E8D57ull * c.z;
    c = {unsigned(q >> 32) ^ c.y ^ k0, unsigned(q), unsigned(p >> 32) ^ c.w ^ k1, unsigned(p)};
  }
  return c;
}

__device__ inline float2 normal_pair(unsigned a, unsigned b) {
  const float uniform = fmaf(float(a), 0x1p-32f, fmaf(float(b & 255), 0x1p-40f, 0x1p-41f));
  float sine, cosine;
  __sincosf(int(b & ~255u) * (3.14159265f * 0x1p-31f), &sine, &cosine);
  // The quick logarithm can come out just above zero.
  return float2{cosine, sine} * sqrtf(2 * fabsf(__logf(uniform)));
}

__device__ inline unsigned parity(const unsigned* words, unsigned probe) {
  const unsigned place = probe >> PLACE, *at = words + place / 32;
  const unsigned window = ((unsigned long long)at[1] << 32 | at[0]) >> place % 32;
  return __popc((window | 1 << WINDOW) & probe & ((1 << PLACE) - 1)) & 1;
}

__device__ inline int own_warp() { return blockIdx.x * (blockDim.x / LANES) + threadIdx.x / LANES; }

// The part of a word that lies within the frame's first `size` bits.
__device__ inline unsigned within(unsigned bits, int word, int size) {
  return size - 32 * word < 32 ? bits & ((1u << size % 32) - 1) : bits;
}

extern "C" __global__ void draw(unsigned long long key, long long first, int count, int size,
                                int words, int circular, const unsigned* interleaved,
                                unsigned* registers) {
  const int frame = own_warp(), lane = threadIdx.x % LANES, used = (size + 31) / 32;
  if (frame >= count) return;
  unsigned* own = registers + (long long)frame * words;
  for (int word = lane; word <= used; word += LANES)
    own[1 + word] =
        word < used ? within(philox(key, word, REGISTER, first + frame).x, word, size) : 0;
  __syncwarp();
  const int earlier = (32 * size - 32 + lane) % size;
  const unsigned lead_in = __ballot_sync(WHOLE_WARP, own[1 + earlier / 32] >> earlier % 32 & 1);
  if (lane == 0) own[0] = circular ? lead_in : 0;
  if (!interleaved) return;
  __syncwarp();

  // 1 / (1 + D^2 + D^3) = (1 + D^2 + D^3 + D^4) / (1 + D^7), a word at a time.
  unsigned last = 0;
  for (int start = 0; start <= used; start += LANES) {
    unsigned kept = 0;
#pragma unroll 8
    for (int word = start; word < min(start + LANES, used); ++word) {
      const unsigned input = parity(own, interleaved[min(32 * word + lane, size - 1)]);
      last = __ballot_sync(WHOLE_WARP, input) ^ last >> 30 ^ last >> 29;
      last ^= last << 2 ^ last << 3 ^ last << 4;
      last ^= last << 7, last ^= last << 14, last ^= last << 28;
      if (word == start + lane) kept = within(last, word, size);
    }
    if (start + lane <= used) own[2 + used + start + lane] = kept;
  }
}

// This warp's frame, and this lane's share of its `items`.
struct Run {
  int frame, start, end;

  __device__ explicit Run(int items) {
    const int runs = (items + RUN - 1) / RUN, first = own_warp() % runs * RUN;
    frame = own_warp() / runs, start = first + threadIdx.x % LANES, end = min(first + RUN, items);
  }
};

// One counter's four noise values go to the four quarters of the frame.
extern "C" __global__ void transmit(unsigned long long key, long long first, int count, int words,
                                    const unsigned* __restrict__ registers, int length,
                                    const unsigned* __restrict__ sent, float amplitude,
                                    float deviation, short* __restrict__ received) {
  const int quarter = (length + 3) / 4;
  const Run run(quarter);
  if (run.frame >= count) return;
  const unsigned* own = registers + (long long)run.frame * words;
  short* out = received + (long long)run.frame * length;
  for (int index = run.start; index < run.end; index += LANES) {
    const uint4 random = philox(key, index, NOISE, first + run.frame);
    const float2 one = normal_pair(random.x, random.y), two = normal_pair(random.z, random.w);
    const float noise[] = {one.x, one.y, two.x, two.y};
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int at = index + i * quarter;
      const float level = parity(own, sent[min(at, length - 1)]) ? -amplitude : amplitude;
      if (at < length) out[at] = __float2int_rn(fmaf(noise[i], deviation, level));
    }
  }
}

extern "C" __global__ void compare(int count, int words, const unsigned* __restrict__ registers,
                                   int size, unsigned message,
                                   const unsigned char* __restrict__ decoded, int* errors) {
  const Run run(size);
  if (run.frame >= count) return;
  const unsigned* own = registers + (long long)run.frame * words;
  const unsigned char* bits = decoded + (long long)run.frame * size;
  int wrong = 0;
#pragma unroll 8
  for (int at = run.start; at < run.end; at += LANES)
    wrong += bits[at] != parity(own, message + (at << PLACE));
  wrong = warp_sum(wrong);
  if (wrong && threadIdx.x % LANES == 0) atomicAdd(errors + run.frame, wrong);
}
