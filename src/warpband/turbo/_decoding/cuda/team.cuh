// Where a thread of the tuned kernel finds its data. The Python side fills Layout and Memory.
#include "trellis.cuh"

// Each decoder's a-priori plus systematic values, in its own order. Then its parities, if they fit.
extern __shared__ __align__(16) Metric memory[];

struct Layout {
  unsigned long long lengths;  // Each segment's stages less one, in three bits.
  int teams, subblocks, length, segments;
  int row_words, stage_words, array_words;  // From one subblock, stage and array to the next.
  int slots, training_segments, remember, iterations, workspace_fours;
  int team_reciprocal;  // 2^16 / subblocks, rounded up.
  unsigned reciprocal;  // 2^32 / length, rounded up.
  float scale;
  int first_factor, rise;  // As in plan.py, the latter times 2^16 and rounded up.

  __device__ int stages(int segment) const { return RAGGED ? (lengths >> 3 * segment & 7) + 1 : 8; }
  __device__ int start(int segment) const {
    int stage = RAGGED ? 0 : 8 * segment;
    for (int s = 0; RAGGED && s < segment; ++s) stage += stages(s);
    return stage;
  }
  __device__ float factor(int half) const {
    return min(first_factor + (half * rise >> 16), FACTOR_STEPS) * (1.f / FACTOR_STEPS);
  }
  // In an array. Unless RAGGED, only of the first of four bits.
  __device__ int place(int bit) const {
    return bit * stage_words + __umulhi(bit, reciprocal) * (row_words - length * stage_words);
  }
};

struct Memory {
  // [decoder][segment][subblock]: the stages' byte offsets in the other's input, 16 bits each.
  const uint4* order;
  const uint4* weights;  // [segment][2][subblock]: the second decoder's stages' shares of the CRC.
  Four* workspace;
  unsigned* counter;  // Of the rounds drawn.
};

// A thread's slots in global memory. Those from CHECKPOINT on repeat for each of its segments.
// SEEDS and SYSTEMATIC have one for each decoder.
enum Slot { SEEDS = 0, MIDDLE = 2, CHECKPOINT, SYSTEMATIC, POSTERIORS = 6 };
constexpr int SEGMENT_SLOTS = 4;

// What a team knows of each of its blocks, in shared memory.
struct Progress {
  float gain;
  unsigned valid, tie, syndrome;
};

// The same value, which the compiler then keeps in a register. It would rather work an address out
// again in every turn of a loop, at a cost to the integer pipe that bounds the kernel. With STOP,
// only a fixed LENGTH leaves the registers.
__device__ inline unsigned pinned(unsigned value) {
#if __CUDA_ARCH__ >= 750 && (LENGTH || !STOP)
  return __shfl_xor_sync(WHOLE_WARP, value, 0);
#else
  return value;
#endif
}

// One thread's view of its team's memory. Each phase makes its own from the thread's number, which
// the compiler is not told is the same: it would keep more addresses than there are registers.
struct Team {
  const Layout& layout;
  const Memory& places;
  unsigned thread;
  bool down;
  int row, number, member;  // Of the subblock among all, of the team, and of the subblock in that.

  __device__ Team(const Layout& layout, const Memory& places)
      : layout(layout), places(places), thread(threadIdx.x) {
#if __CUDA_ARCH__ >= 750
    asm volatile("" : "+r"(thread));
#endif
    if (ONE_TEAM) thread %= 2 * MOST_SUBBLOCKS;  // So the compiler knows its range.
    down = thread >= rows();
    row = ONE_TEAM ? thread % MOST_SUBBLOCKS : thread - down * rows();
    number = ONE_TEAM ? 0 : row * layout.team_reciprocal >> 16;
    member = row - number * layout.subblocks;
  }

  __device__ static unsigned rows() { return ONE_TEAM ? MOST_SUBBLOCKS : blockDim.x / 2; }
  __device__ unsigned first_saved() const { return blockIdx.x * layout.workspace_fours; }
  __device__ int origin(int decoder) const {
    return decoder * layout.array_words + (row - member) * layout.row_words;
  }
  __device__ Metric* given(int decoder) const { return memory + origin(decoder); }
  __device__ Metric* parity(int decoder) const {
    if (SHARED_PARITY) return given(decoder) + 2 * layout.array_words;
    return (Metric*)(places.workspace + first_saved() + 2 * layout.slots * blockDim.x) + origin(decoder);
  }
  __device__ Four* middles() const {
    return (Four*)(memory + (SHARED_PARITY ? 4 : 2) * layout.array_words);
  }
  __device__ Progress* progress() const {
    return (Progress*)(middles() + SHARED_MIDDLES * 2 * blockDim.x) + number * PACKED;
  }

  __device__ unsigned partner() const { return thread + (down ? -1 : 1) * int(rows()); }
  __device__ bool at_border() const { return member == (down ? layout.subblocks - 1 : 0); }
  __device__ int own_segments() const { return (layout.segments + !down) / 2; }
  __device__ Saved slot(int index) const { return slot(index, thread); }
  __device__ Saved slot(int index, unsigned owner) const {
    const unsigned warps_first = first_saved() + owner / 32 * layout.slots * Saved::FOURS;
    return Saved{places.workspace, warps_first + owner % 32}.further(index);
  }
  __device__ Saved middle(unsigned owner) const {
    if (!SHARED_MIDDLES) return slot(MIDDLE, owner);
    return {middles(), owner / 32 * Saved::FOURS + owner % 32};
  }
  // Whether a neighbour's training in the next iteration starts from metrics that go this way.
  __device__ bool has_heir(bool downward) const {
    return layout.remember && member != (downward ? 0 : layout.subblocks - 1);
  }
  __device__ Saved heirs_seed(int decoder, bool downward) const {
    return slot(SEEDS + decoder, (downward == down ? thread : partner()) + (downward ? -1 : 1));
  }
};
