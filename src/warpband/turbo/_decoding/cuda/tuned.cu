// The tuned turbo decoder: every iteration in one launch.
//
// A pair of threads has one subblock of PACKED code blocks, and a team of such pairs has the whole
// of them; small blocks share a launch's block among several teams. The pairs' first threads fill
// the lower half of the warps, and their second threads the upper half.
//
// Soft values lie in shared memory at [stage / 4][subblock][4], or if RAGGED at [subblock][stage]
// with an odd pitch.
//
// Macros: RAGGED, whether any segment is shorter than 8; SHARED_PARITY and SHARED_MIDDLES, whether
// those fit in shared memory too; STOP at a good CRC; SOFT output; INTEGERS, see metric.cuh;
// MOST_SUBBLOCKS, the pitch of the tables; MIXED, the most plans in a launch of mixed.py, or 0;
// LENGTH and STAGE_WORDS, those of the Layout if it is a usual one, or 0; ONE_TEAM, whether such
// a one has MOST_SUBBLOCKS.
#include "ends.cuh"

// Only the data-centre GPUs from Hopper on have the shared memory for two blocks.
constexpr int RESIDENT = __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1200 ? 2 : 1;

constexpr int LEAST_SAMPLED = 2048;  // The block size from which a sample gives the gain.

// Run the iterations from `first` up to `end`, counting from 0.
template <bool DOWN>
__device__ inline Metrics iterate(const Team& kept, int first, int end, Metrics seed) {
#pragma unroll 1
  for (int half = 2 * first; half < 2 * end; ++half) {
    Team team = EXACT ? Team(kept.layout, kept.places) : kept;  // Log-MAP is short of registers.
    team.down = DOWN;  // Now known to the compiler.
    Check check;
    const auto use = [&](int s, int segment, const Metrics& posteriors) {
      team.slot(POSTERIORS + SEGMENT_SLOTS * s) = posteriors;
      check.add(team, segment, posteriors);
    };
    seed = half_iteration<DOWN>(team, half, seed, use);
    if (STOP && half % 2) check.report(team);
    else if (STOP) Check::reset(team);
    __barrier_sync(0);
  }
  return seed;
}

// Find the gains of the blocks from `first` on, one in each half of the warps.
__device__ inline void find_gains(const Team& team, const Input& input, int first, int count) {
  const int subblocks = team.layout.subblocks, own = team.down % PACKED;
  const int block = min(first + own, count - 1);
  float4* scratch = (float4*)memory;
  const bool samples = !EXACT && input.size >= LEAST_SAMPLED;
  float gain = samples ? sampled_gain(input, block, team.member, subblocks, scratch) : 0;
  if (__syncthreads_or(gain == 0)) {
    bool valid;  // load_blocks() sees that too.
    const float sure =
        gain_of(input, block, team.layout.scale, team.member, subblocks, scratch, valid);
    gain = gain == 0 ? sure : gain;
  }
  if (team.member == 0) team.progress()[own] = {gain, true};
}

// Blocks draw their work, since those that share a multiprocessor do not get equal time. There is a
// draw after each round, so the last leaves the counter at zero for the next launch.
__device__ inline int next_round(unsigned* counter, int rounds) {
  __shared__ int next;
  if (threadIdx.x == 0) next = gridDim.x + atomicInc(counter, rounds - 1);
  __syncthreads();
  return __shfl_sync(WHOLE_WARP, next, 0);  // So the compiler knows it to be uniform.
}

// Multiprocessors that start together go on reading their inputs together, and memory cannot serve
// them all at once. So a long launch spreads their starts over about the time of one such read.
__device__ inline void stagger(int rounds) {
#if __CUDA_ARCH__ >= 900
  constexpr int CYCLES_A_BLOCK = 112, LEAST_ROUNDS_EACH = 8;
  if (rounds < LEAST_ROUNDS_EACH * gridDim.x) return;
  for (const long long end = clock64() + blockIdx.x * CYCLES_A_BLOCK; clock64() < end;)
    __nanosleep(200);
#endif
}

// With `resume`, blocks whose status says that they have passed are left as they are.
__device__ __forceinline__ void decode_rounds(const void* llr, int kind, int count,
                                              const Layout& layout, const Memory& places, int resume,
                                              unsigned char* bits, Status* status, float* soft) {
  const auto team = [&] { return Team(layout, places); };
  if (team().number >= layout.teams) return;  // The thread only fills a warp.
  const Input input{llr, kind, layout.subblocks * layout.length};

  const int share = layout.teams * PACKED, rounds = (count + share - 1) / share;
  const bool is_batch = !MIXED && rounds > gridDim.x;
  if (is_batch) stagger(rounds);
  for (int round = blockIdx.x; round < rounds;
       round = MIXED ? rounds : next_round(places.counter, rounds)) {
    const auto first = [&] { return round * share + team().number * PACKED; };
    unsigned open = 0;  // A bit for each of the packed blocks.
    for (int j = 0, block = first(); j < PACKED; ++j, ++block)
      open |= (block < count && !(resume && status[block].crc_ok)) << j;
    if (!__syncthreads_or(open)) continue;
    if (is_batch && threadIdx.x == 0)
      input.prefetch(round * share, min(share, count - round * share));
    find_gains(team(), input, first(), count);
    __syncthreads();
    load_blocks(team(), input, first(), count);
    Metrics seed = team().slot(SEEDS);
    __syncthreads();
    keep_systematic(team());

    const int at_once = STOP ? 1 : layout.iterations;
    for (int iteration = at_once; iteration <= layout.iterations; iteration += at_once) {
      const bool last = iteration == layout.iterations;
      // The vote tells the compiler that a warp goes one way.
      const bool down = __any_sync(WHOLE_WARP, team().down);
      seed = down ? iterate<true>(team(), iteration - at_once, iteration, seed)
                  : iterate<false>(team(), iteration - at_once, iteration, seed);

      const unsigned passed = STOP ? Check::passed(team()) : 0, done = last ? open : open & passed;
      if (STOP && !__syncthreads_or(done)) continue;
      if (STOP) deinterleave(team(), done);
      open ^= done;
      const bool going = STOP && __syncthreads_or(open);
      const long long start = (long long)first() * input.size;
      if (done) store_blocks(team(), done, bits + start, soft + start);
      for (int j = 0; j < PACKED; ++j)
        if (done >> j & 1 && team().member == 0)
          status[first() + j] = {short(iteration), bool(passed >> j & 1),
                                 bool(team().progress()[j].valid)};
      if (!going) break;
    }
  }
}

#if MIXED

// Blocks of one plan, in float32.
struct Group {
  Layout layout;
  Memory places;
  const float* llr;
  unsigned char* bits;
  Status* status;
  int count;
};

struct Groups {
  Group of[MIXED];
};

// blockIdx.y is a group, and blockIdx.x one of its rounds.
extern "C" __global__ void __launch_bounds__(2 * MOST_SUBBLOCKS, 1)
    decode(const __grid_constant__ Groups groups) {
  const Group& g = groups.of[blockIdx.y];
  decode_rounds(g.llr, 0, g.count, g.layout, g.places, true, g.bits, g.status, nullptr);
}

#else

extern "C" __global__ void __launch_bounds__(2 * MOST_SUBBLOCKS, RESIDENT)
    decode(const void* llr, int kind, int count, Layout layout,
           const __grid_constant__ Memory places, int resume, unsigned char* bits, Status* status,
           float* soft) {
#if LENGTH  // As constants, these fold into the addresses.
  layout.length = LENGTH, layout.segments = LENGTH / 8, layout.training_segments = 2;
  layout.row_words = 4, layout.stage_words = STAGE_WORDS, layout.array_words = LENGTH * STAGE_WORDS;
  layout.slots = CHECKPOINT + SEGMENT_SLOTS * LENGTH / 16, layout.remember = true;
  layout.reciprocal = 0xffffffffu / LENGTH + 1;
  if (ONE_TEAM) layout.teams = 1, layout.subblocks = MOST_SUBBLOCKS;
#endif
  decode_rounds(llr, kind, count, layout, places, resume, bits, status, soft);
}

#endif
