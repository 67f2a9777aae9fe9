// Around the decoder: rate de-matching with HARQ combining before it, and the payload with its CRC
// after it. blockIdx.x is a code block; threads take its bits in turn.
#include "common.cuh"
#include "../_decoding/_cuda/status.cuh"

// One for each transport block. It starts as zeros, but for `blocks`.
struct Tally {
  unsigned blocks, arrived, syndrome, failed, held_nan, unused;
};

struct Block {
  const void* llr;
  const short* turns;  // When each place of [3][size + 4] is sent in a lap.
  float* harq_soft;    // These three are null without a HARQ buffer.
  unsigned char* harq_bits;
  bool* harq_passed;
  float* soft;  // These three are the decoder's.
  unsigned char* bits;
  Status* status;
  Tally* tally;
  unsigned char* payload;  // These two are the transport block's.
  Status* summary;         // Its own status, then that of each code block.
  long long kind, coded, lap, size, fillers, data_start, data_end, payload_bits, index;
};

constexpr int FILLER = -2;

// blockIdx.y shares a code block's places out.
extern "C" __global__ void dematch(const Block* blocks) {
  const Block b = blocks[blockIdx.x];
  const int first = blockIdx.y * blockDim.x + threadIdx.x, step = gridDim.y * blockDim.x;
  const bool passed = b.harq_passed && *b.harq_passed;
  if (first == 0) *b.status = {0, passed, true};
  for (int place = first; place < 3 * (b.size + 4); place += step) {
    const int turn = b.turns[place];
    float sum = turn == FILLER ? __int_as_float(0x7f800000) : 0;
    for (int at = turn; at >= 0 && at < b.coded; at += b.lap) {
      const float value = llr_at(b.llr, b.kind, at);
      if (value == value) sum += value;
      else b.tally->held_nan = 1;
    }
    if (passed) continue;
    if (b.harq_soft) sum += b.harq_soft[place];
    sum = sum == sum ? sum : 0;  // Certainties that contradict each other.
    b.soft[place] = sum;
    if (b.harq_soft) b.harq_soft[place] = sum;
  }
}

// powers[i] is D^i modulo the polynomial of CRC24A.
extern "C" __global__ void assemble(const Block* blocks, const unsigned* powers) {
  const Block b = blocks[blockIdx.x];
  const Status status = *b.status;
  const unsigned char* bits = status.iterations ? b.bits : b.harq_bits;
  unsigned syndrome = 0;
  for (int at = b.data_start + threadIdx.x; at < b.data_end; at += blockDim.x) {
    const int place = at - b.data_start + b.fillers;
    const unsigned char bit = bits[place];
    if (at < b.payload_bits) b.payload[at] = bit;
    if (b.harq_bits) b.harq_bits[place] = bit;
    syndrome ^= bit ? powers[b.payload_bits + 23 - at] : 0;
  }
  for (int step = 16; step > 0; step /= 2) syndrome ^= __shfl_xor_sync(WHOLE_WARP, syndrome, step);
  if (threadIdx.x % 32 == 0) atomicXor(&b.tally->syndrome, syndrome);
  __threadfence();
  __syncthreads();
  if (threadIdx.x) return;

  b.summary[1 + b.index] = status;
  if (b.harq_passed) *b.harq_passed = status.crc_ok;
  if (!status.crc_ok) atomicOr(&b.tally->failed, 1u);
  __threadfence();
  if (atomicAdd(&b.tally->arrived, 1u) + 1 < b.tally->blocks) return;
  __threadfence();
  const bool all_passed = !__ldcg(&b.tally->failed), agrees = !__ldcg(&b.tally->syndrome),
             valid = !b.tally->held_nan;
  b.summary[0] = {0, all_passed && agrees && valid, valid};
  if (b.harq_passed && all_passed &&
      !agrees)  // One passed by chance, and there is no telling which.
    for (int i = 0; i < b.tally->blocks; ++i) b.harq_passed[i - b.index] = false;
}
