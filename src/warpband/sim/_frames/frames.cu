// Random frames, encoded and sent through noise, and the count of a decoder's errors.
//
// `_plan.py` describes the registers and probes, `_reference.py` the random numbers. In `draw` a
// warp has a frame. In `transmit` and `compare` a thread has four places, a quarter of a frame
// apart, in each of RUN frames, so that it unpacks their probes once. Of a frame only its
// registers, at one bit for each step, and its received values ever lie in memory.
#include "common.cuh"

constexpr int LANES = 32;

__device__ inline uint4 philox(unsigned long long key, unsigned index, unsigned stream,
                               long long frame) {
  constexpr unsigned P = 0xD2511F53, Q = 0xCD9E8D57;
  uint4 c{index, stream, unsigned(frame), unsigned(frame >> 32)};
  unsigned k0 = key, k1 = key >> 32;
#pragma unroll
  for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85)
    c = {__umulhi(Q, c.z) ^ c.y ^ k0, Q * c.z, __umulhi(P, c.x) ^ c.w ^ k1, P * c.x};
  return c;
}

__device__ inline float2 normal_pair(unsigned a, unsigned b) {
  const float uniform = fmaf(float(a), 0x1p-32f, fmaf(float(b & 255), 0x1p-40f, 0x1p-41f));
  float sine, cosine;
  __sincosf(int(b & ~255u) * (3.14159265f * 0x1p-31f), &sine, &cosine);
  const float square = fmaxf(-2 * 0.693147181f * __log2f(uniform), 1e-20f);
  return float2{cosine, sine} * (square * rsqrtf(square));
}

struct Probe {
  unsigned word, low, high, inverted;

  Probe() = default;
  __device__ explicit Probe(unsigned packed) {
    const unsigned place = packed >> PLACE, taps = packed & ((1 << WINDOW) - 1);
    word = place / 32, low = taps << place % 32, high = __funnelshift_l(taps, 0, place);
    inverted = packed >> WINDOW & 1;
  }
  __device__ unsigned parity(const unsigned* words) const {
    return (__popc((words[word] & low) ^ (words[word + 1] & high)) & 1) ^ inverted;
  }
};

// The part of a word that lies within the frame's first `size` bits.
__device__ inline unsigned within(unsigned bits, int word, int size) {
  return size - 32 * word < 32 ? bits & ((1u << size % 32) - 1) : bits;
}

extern "C" __global__ void draw(unsigned long long key, long long first, int count, int size,
                                int words, int circular, const unsigned* interleaved,
                                unsigned* registers) {
  const int frame = blockIdx.x * (blockDim.x / LANES) + threadIdx.x / LANES;
  const int lane = threadIdx.x % LANES, used = (size + 31) / 32;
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
      const unsigned input = Probe(interleaved[min(32 * word + lane, size - 1)]).parity(own);
      last = __ballot_sync(WHOLE_WARP, input) ^ last >> 30 ^ last >> 29;
      last ^= last << 2 ^ last << 3 ^ last << 4;
      last ^= last << 7, last ^= last << 14, last ^= last << 28;
      if (word == start + lane) kept = within(last, word, size);
    }
    if (start + lane <= used) own[2 + used + start + lane] = kept;
  }
}

// This thread's frames, and its places among each one's `length`.
struct Run {
  int index, quarter, first, end;

  __device__ Run(int count, int length) : quarter((length + 3) / 4) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x;
    index = thread % quarter, first = thread / quarter * RUN, end = min(first + RUN, count);
  }
  __device__ int place(int i) const { return index + i * quarter; }
};

extern "C" __global__ void transmit(unsigned long long key, long long first, int count, int words,
                                    const unsigned* __restrict__ registers, int length,
                                    const unsigned* __restrict__ sent, float amplitude,
                                    float deviation, short* __restrict__ received) {
  const Run run(count, length);
  Probe probes[4];
  for (int i = 0; i < 4; ++i) probes[i] = Probe(sent[min(run.place(i), length - 1)]);
#pragma unroll 1
  for (int frame = run.first; frame < run.end; ++frame) {
    float levels[4];
    for (int i = 0; i < 4; ++i)
      levels[i] = probes[i].parity(registers + frame * words) ? -amplitude : amplitude;
    const uint4 random = philox(key, run.index, NOISE, first + frame);
    const float2 one = normal_pair(random.x, random.y), two = normal_pair(random.z, random.w);
    const float noise[] = {one.x, one.y, two.x, two.y};
    for (int i = 0; i < 4; ++i) {
      const short value = __float2int_rn(fmaf(noise[i], deviation, levels[i]));
      if (run.place(i) < length) received[frame * length + run.place(i)] = value;
    }
  }
}

extern "C" __global__ void compare(int count, int words, const unsigned* __restrict__ registers,
                                   int size, unsigned message,
                                   const unsigned char* __restrict__ decoded, int* errors) {
  const Run run(count, size);
#pragma unroll 4
  for (int frame = run.first; frame < run.end; ++frame) {
    int wrong = 0;
    for (int i = 0; i < 4; ++i) {
      const int at = min(run.place(i), size - 1);
      const unsigned bit = Probe(message + (at << PLACE)).parity(registers + frame * words);
      wrong += (decoded[frame * size + at] != bit) & (run.place(i) < size);
    }
    if (wrong) atomicAdd(errors + frame, wrong);
  }
}

// The frames with any error, the errors, and their squares.
extern "C" __global__ void add_up(int count, const int* errors, unsigned long long* sums) {
  unsigned long long own[3] = {};
  const int threads = gridDim.x * blockDim.x;
  for (int frame = blockIdx.x * blockDim.x + threadIdx.x; frame < count; frame += threads) {
    const unsigned long long wrong = errors[frame];
    own[0] += wrong > 0, own[1] += wrong, own[2] += wrong * wrong;
  }
  for (int i = 0; i < 3; ++i) {
    const unsigned long long sum = warp_sum(own[i]);
    if (sum && threadIdx.x % LANES == 0) atomicAdd(sums + i, sum);
  }
}
