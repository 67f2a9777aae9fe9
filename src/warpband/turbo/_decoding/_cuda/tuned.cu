// The tuned turbo decoder: every iteration in one launch.
//
// A thread has one subblock of PACKED code blocks, and a team of `subblocks` threads has the whole
// of them; small blocks share a launch's block among several teams. Soft values lie in shared
// memory at [thread][stage] with an odd pitch, where the QPP interleaver causes no bank conflict. A
// subblock is cut into segments of up to 8 stages. The forward pass keeps one checkpoint for each,
// and the backward pass recomputes the segment's forward metrics in registers.
//
// RAGGED: some segments are shorter than 8. SHARED_PARITY: the parities fit in shared memory too.
#include "trellis.cuh"

struct Layout {
  unsigned long long lengths;  // Each segment's stages less one, in three bits.
  int subblocks, length, pitch, segments;
  int training_segments, remember, iterations;
  unsigned reciprocal;  // 2^32 / length, rounded up.
  float factor, scale;

  __device__ int stages(int segment) const { return RAGGED ? (lengths >> 3 * segment & 7) + 1 : 8; }
  __device__ int place(int bit) const { return bit + __umulhi(bit, reciprocal) * (pitch - length); }
};

// One thread's view of its team's memory.
struct Team {
  Layout layout;
  int member;
  Metric *given, *systematic, *parity;  // The second parity lies `array` after the first.
  int array;
  const uint4* order;  // [segment][member]: the interleaved stages' byte offsets, 16 bits each.
  Saved* saved;        // [decoder][slot][thread]: the checkpoints, then BETA and FINAL.

  enum { BETA = 1, FINAL, SLOTS_PAST_SEGMENTS };
  __device__ Saved& slot(int decoder, int index, int neighbour = 0) const {
    return saved[(decoder * (layout.segments + SLOTS_PAST_SEGMENTS) + index) * int(blockDim.x) +
                 neighbour];
  }
  template <bool SECOND>
  __device__ uint4 offsets(int segment, int neighbour = 0) const {
    return SECOND ? __ldg(order + segment * layout.subblocks + member + neighbour) : uint4{};
  }
};

struct Segment {
  Metric x[8], y[8];
  Metric* at[8];
  int stages;
};

template <bool SECOND>
__device__ inline Segment fetch(const Team& team, int stage, int stages, uint4 offsets,
                                int neighbour = 0) {
  const int first = (team.member + neighbour) * team.layout.pitch + stage;
  const unsigned words[] = {offsets.x, offsets.y, offsets.z, offsets.w};
  Segment segment;
  segment.stages = stages;
#pragma unroll
  for (int i = 0; i < 8; ++i) {
    const unsigned offset = i % 2 ? words[i / 2] >> 16 : words[i / 2] & 0xffff;
    segment.at[i] = SECOND ? (Metric*)((char*)team.given + offset) : team.given + first + i;
    segment.x[i] = i < stages ? *segment.at[i] : spread(0);
    segment.y[i] = i < stages ? team.parity[SECOND * team.array + first + i] : spread(0);
  }
  return segment;
}

__device__ inline Metrics forward(Metrics alpha, const Segment& segment) {
#pragma unroll
  for (int i = 0; i < 8; ++i)
    if (i < segment.stages) alpha = forward(alpha, segment.x[i], segment.y[i]);
  return levelled(alpha);
}

__device__ inline Metrics backward(Metrics beta, const Segment& segment) {
#pragma unroll
  for (int i = 7; i >= 0; --i)
    if (i < segment.stages) beta = backward(beta, segment.x[i], segment.y[i]);
  return levelled(beta);
}

// One constituent decoder. It replaces `given` with the other's, and passes each of the second
// decoder's a-posteriori values to use(place, value).
template <bool SECOND, typename Use>
__device__ inline void half_iteration(const Team& team, bool remembers, Use use) {
  const Layout& layout = team.layout;
  const int segments = layout.segments, training = layout.training_segments;
  const int below = team.member > 0 ? -1 : 0, above = team.member < layout.subblocks - 1 ? 1 : 0;

  Metrics alpha = all_at(0, 0), beta = alpha;
  if (remembers)
    alpha = team.slot(SECOND, segments - training, below),
    beta = team.slot(SECOND, segments + Team::BETA, above);
  int trained = 0;
  for (int s = 0; s < training; ++s) trained += layout.stages(s);
#pragma unroll 1
  for (int s = 0, rising = layout.length - trained, falling = trained; s < training; ++s) {
    const int up = segments - training + s, down = training - 1 - s;
    falling -= layout.stages(down);
    alpha = forward(alpha, fetch<SECOND>(team, rising, layout.stages(up),
                                         team.offsets<SECOND>(up, below), below));
    beta = backward(beta, fetch<SECOND>(team, falling, layout.stages(down),
                                        team.offsets<SECOND>(down, above), above));
    rising += layout.stages(up);
  }
  if (!below) alpha = all_at(0, IMPOSSIBLE);
  if (!above) beta = team.slot(SECOND, segments + Team::FINAL);
  uint4 offsets = team.offsets<SECOND>(0);
  __syncthreads();

  int stage = 0;
#pragma unroll 1
  for (int s = 0; s < segments - 1; stage += layout.stages(s++)) {
    team.slot(SECOND, s) = alpha;
    const Segment segment = fetch<SECOND>(team, stage, layout.stages(s), offsets);
    offsets = team.offsets<SECOND>(s + 1);
    alpha = forward(alpha, segment);
  }
  team.slot(SECOND, segments - 1) = alpha;

  const Metric factor = spread(layout.factor), limit = spread(EXTRINSIC_CLIP / layout.factor);
#pragma unroll 1
  for (int s = segments - 1; s >= 0; --s) {
    if (s + 1 == training) team.slot(SECOND, segments + Team::BETA) = beta;
    const Segment segment = fetch<SECOND>(team, stage, layout.stages(s), offsets);
    const int next = max(s - 1, 0);
    Metrics alphas[8] = {alpha};
    offsets = team.offsets<SECOND>(next), alpha = team.slot(SECOND, next),
    stage -= layout.stages(next);
    Metric systematic[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      systematic[i] = i < segment.stages ? segment.at[i][team.array] : spread(0);
      if (i) alphas[i] = forward(alphas[i - 1], segment.x[i - 1], segment.y[i - 1]);
    }
    if (!training && s == segments - 1) team.slot(SECOND, segments) = forward(alphas[0], segment);
#pragma unroll
    for (int i = 7; i >= 0; --i) {
      if (i >= segment.stages) continue;
      const Metric found = extrinsic(alphas[i], beta, segment.y[i]),
                   posterior = found + segment.x[i];
      const Metric passed = clipped(found, limit) * factor + systematic[i];
      *segment.at[i] = SECOND ? with_decision(passed, posterior) : passed;
      use(int(segment.at[i] - team.given), posterior);
      beta = backward(beta, segment.x[i], segment.y[i]);
    }
    beta = levelled(beta);
  }
  if (!training) team.slot(SECOND, segments + Team::BETA) = beta;
  __syncthreads();
}

__device__ inline void load_blocks(const Team& team, const Input& input,
                                   const int (&blocks)[PACKED], const float (&gains)[PACKED]) {
  const Layout& layout = team.layout;
  const int in_stream = input.size / 4 + 1;
#pragma unroll 1
  for (int j = 0; j < PACKED; ++j) {
    const float gain = j ? gains[PACKED - 1] : gains[0];
    input.visit(
        j ? blocks[PACKED - 1] : blocks[0], team.member, layout.subblocks,
        [&](int quad, const float (&four)[4]) {
          const int stream = (quad >= in_stream) + (quad >= 2 * in_stream),
                    bit = 4 * (quad - stream * in_stream);
          if (bit == input.size) return;
          Metric* target = stream ? team.parity + (stream - 1) * team.array : team.systematic;
          const int first = layout.place(bit);
#pragma unroll
          for (int i = 0; i < 4; ++i)
            set_part(target[RAGGED ? layout.place(bit + i) : first + i], j, scaled(four[i], gain));
        });
  }
  for (int decoder = 0; decoder < 2 && team.member == layout.subblocks - 1; ++decoder) {
    Metric tail[6];
#pragma unroll
    for (int bit = 0; bit < 6; ++bit)
#pragma unroll
      for (int j = 0; j < PACKED; ++j)
        set_part(tail[bit], j, scaled(input.tail(blocks[j], 6 * decoder + bit), gains[j]));
    Metrics beta = all_at(0, IMPOSSIBLE);
#pragma unroll
    for (int bit = 4; bit >= 0; bit -= 2) beta = backward(beta, tail[bit], tail[bit + 1]);
    team.slot(decoder, layout.segments + Team::FINAL) = levelled(beta);
  }
  __syncthreads();
  for (int at = team.member * layout.pitch, end = at + layout.length; at < end; ++at)
    team.given[at] = team.systematic[at];
}

// With `resume`, blocks whose status says that they have passed are left as they are.
extern "C" __global__ void __launch_bounds__(MAX_THREADS, 1)
    decode(const void* llr, int kind, int count, const Layout layout, const uint4* order,
           const unsigned* weights, char* workspace, int workspace_bytes, int resume,
           unsigned char* bits, Status* status, float* soft) {
  extern __shared__ __align__(16) Metric memory[];
  const int subblocks = layout.subblocks, size = subblocks * layout.length,
            array = blockDim.x * layout.pitch;
  const int member = threadIdx.x % subblocks, own = threadIdx.x / subblocks,
            teams = blockDim.x / subblocks;
  const int base = own * subblocks * layout.pitch;
  Saved* saved = (Saved*)(workspace + (long long)blockIdx.x * workspace_bytes);
  Metric* outside =
      (Metric*)(saved + 2 * (layout.segments + Team::SLOTS_PAST_SEGMENTS) * blockDim.x);
  unsigned* syndromes = (unsigned*)memory + (SHARED_PARITY ? 4 : 2) * array + own * PACKED;
  const Team team{layout,
                  member,
                  memory + base,
                  memory + array + base,
                  (SHARED_PARITY ? memory + 2 * array : outside) + base,
                  array,
                  order,
                  saved + threadIdx.x};
  const Input input{llr, kind, size};

  for (int first = blockIdx.x * teams * PACKED; first < count;
       first += gridDim.x * teams * PACKED) {
    int blocks[PACKED];
    float gains[PACKED];
    unsigned open = 0, invalid = 0;  // A bit for each of the packed blocks.
    for (int j = 0; j < PACKED; ++j) {
      blocks[j] = min(first + own * PACKED + j, count - 1);
      open |= (first + own * PACKED + j < count && !(resume && status[blocks[j]].crc_ok)) << j;
    }
    if (!__syncthreads_or(open)) continue;
#pragma unroll 1
    for (int j = 0; j < PACKED; ++j) {
      bool valid;
      gains[PACKED - 1] = gain_of(input, j ? blocks[PACKED - 1] : blocks[0], layout.scale, member,
                                  subblocks, (float4*)memory, valid);
      if (j == 0) gains[0] = gains[PACKED - 1];
      invalid |= !valid << j;
    }
    __syncthreads();
    load_blocks(team, input, blocks, gains);
    __syncthreads();

    for (int iteration = 1; iteration <= layout.iterations; ++iteration) {
      const bool remembers = layout.remember && iteration > 1,
                 last = iteration == layout.iterations;
      half_iteration<false>(team, remembers, [](int, Metric) {});
      if (STOP && member == 0)
        for (int j = 0; j < PACKED; ++j) syndromes[j] = invalid >> j & 1 ? 1u << 31 : 0;
      Metric least = spread(1);
      half_iteration<true>(team, remembers, [&](int place, Metric posterior) {
        if (STOP) least = nearer_zero(least, posterior);
        if (SOFT && (STOP || last))
          for (int j = 0; j < PACKED; ++j)
            if (open >> j & 1)
              soft[(long long)blocks[j] * size + place -
                   place / layout.pitch * (layout.pitch - layout.length)] =
                  part(posterior, j) / gains[j];
      });

      if (STOP) {
        unsigned syndrome[PACKED] = {};
#pragma unroll 8
        for (int stage = 0; stage < layout.length; ++stage) {
          const unsigned weight = __ldg(weights + stage * subblocks + member);
          for (int j = 0; j < PACKED; ++j)
            if (decision(team.given[member * layout.pitch + stage], j)) syndrome[j] ^= weight;
        }
        for (int j = 0; j < PACKED; ++j) {
          atomicXor(syndromes + j, syndrome[j]);
          if (part(least, j) == 0) atomicOr(syndromes + j, 1u << 31);
        }
        __syncthreads();
      }
      for (int j = 0; j < PACKED; ++j) {
        const bool passed = STOP && syndromes[j] == 0;
        if (!(open >> j & 1) || !(passed || last)) continue;
        open ^= 1 << j;
        if (member == 0) status[blocks[j]] = {short(iteration), passed, !(invalid >> j & 1)};
        for (int bit = 4 * member; bit < size; bit += 4 * subblocks) {
          unsigned four = 0;
#pragma unroll
          for (int i = 0; i < 4; ++i)
            four |= decision(team.given[RAGGED ? layout.place(bit + i) : layout.place(bit) + i], j)
                    << 8 * i;
          *(unsigned*)(bits + (long long)blocks[j] * size + bit) = four;
        }
      }
      if (STOP && !__syncthreads_or(open)) break;
    }
  }
}
