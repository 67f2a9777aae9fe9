// The tuned kernel's way in and out: loading a team's blocks, their CRCs, and storing the results.
#include "constituent.cuh"

// Both threads of every subblock share the groups of four values.
__device__ inline int first_quad(const Team& team) {
  return team.member + team.down * team.layout.subblocks;
}

__device__ inline void load_blocks(const Team& team, const Input& input, int first, int count) {
  const Layout& layout = team.layout;
  int blocks[PACKED];
  float gains[PACKED];
  for (int j = 0; j < PACKED; ++j)
    blocks[j] = min(first + j, count - 1), gains[j] = team.progress()[j].gain;
  unsigned with_nan = 0;
  const auto metric = [&](const float (&values)[PACKED]) { return scaled(values, gains); };
  if (team.at_border()) {
    float tails[3][4][PACKED];
#pragma unroll
    for (int bit = 0; bit < 12; ++bit)
      for (int j = 0; j < PACKED; ++j) tails[bit / 4][bit % 4][j] = input.tail(blocks[j], bit);
    with_nan = remove_nan(tails);
    const auto tail = [&](int bit) { return metric(tails[bit / 4][bit % 4]); };
#pragma unroll
    for (int decoder = 0; decoder < 2; ++decoder) {
      Metrics border = all_at(0, UNREACHED);
#pragma unroll
      for (int bit = 6 * decoder + 4; bit >= 6 * decoder && team.down; bit -= 2)
        border = backward(border, tail(bit), tail(bit + 1));
      team.slot(SEEDS + decoder) = normalised(border);
    }
  } else {
    team.slot(SEEDS) = Metrics{}, team.slot(SEEDS + 1) = Metrics{};
  }

  const int quads = input.size / 4, step = 2 * layout.subblocks;
#pragma unroll 1
  for (int stream = 0; stream < 3; ++stream) {
    Metric* array = stream ? team.parity(stream - 1) : team.given(0);
    const Input own{input.at_quad(stream * (quads + 1)), input.kind, input.size};
    const auto put = [&](int quad, const float (&four)[4][PACKED]) {
      const int bit = 4 * quad;
      const Metric values[] = {metric(four[0]), metric(four[1]), metric(four[2]), metric(four[3])};
      if (bit >= input.size) return;
      if (RAGGED)
#pragma unroll
        for (int i = 0; i < 4; ++i) array[layout.place(bit + i)] = values[i];
      else *(Four*)(array + layout.place(bit)) = Four::of(values);
    };
    with_nan |= own.visit<6, true>(blocks, first_quad(team), quads, step, put);
  }
  for (int j = 0; j < PACKED; ++j)
    if (with_nan >> j & 1) atomicAnd(&team.progress()[j].valid, 0);
}

// Each thread keeps its stages' systematic values in both orders, before they are overwritten.
__device__ inline void keep_systematic(const Team& team) {
  const Scaling scaling(1, false);
  Cursor cursor(team, 0, team.member, team.down ? team.layout.segments - 1 : 0);
  Interleaved source(team, 1, cursor.segment);
#pragma unroll 3
  for (int s = 0; s < team.own_segments(); ++s, cursor.move(team.down)) {
    source.fetch(team.down);
    Metrics interleaved;
#pragma unroll
    for (int i = 0; i < 8; ++i) interleaved.of[i] = source[i];
    const Saved kept = team.slot(SYSTEMATIC + SEGMENT_SLOTS * s);
    kept = lowered(cursor.read(cursor.given), scaling);
    kept.further(1) = lowered(interleaved, scaling);
  }
}

// A thread's share of each block's CRC syndrome.
struct Check {
  unsigned sums[PACKED] = {};
  Metric least = spread(1);

  __device__ static void reset(const Team& team) {
    for (int j = 0; j < PACKED && team.member == 0; ++j)
      team.progress()[j].syndrome = team.progress()[j].tie = 0;
  }

  // A bit for each block, once all have reported.
  __device__ static unsigned passed(const Team& team) {
    unsigned flags = 0;
    for (int j = 0; j < PACKED; ++j) {
      const Progress& block = team.progress()[j];
      flags |= (block.valid && !block.tie && !block.syndrome) << j;
    }
    return flags;
  }

  __device__ void add(const Team& team, int segment, const Metrics& posteriors) {
    const uint4* table = team.places.weights + unsigned(2 * segment * MOST_SUBBLOCKS + team.member);
    const uint4 low = __ldg(table), high = __ldg(table + MOST_SUBBLOCKS);
    const unsigned weights[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      least = nearer_zero(least, posteriors[i]);
      for (int j = 0; j < PACKED; ++j) sums[j] ^= weights[i] & sign_mask(posteriors[i], j);
    }
  }

  __device__ void report(const Team& team) {
    Progress* progress = team.progress();
    const int lanes = team.layout.subblocks % 32 ? 1 : 32;
    for (int j = 0; j < PACKED; ++j) {
      if (lanes > 1)
#pragma unroll
        for (int lane = 1; lane < 32; lane *= 2)
          sums[j] ^= __shfl_xor_sync(WHOLE_WARP, sums[j], lane);
      if (team.member % lanes == 0) atomicXor(&progress[j].syndrome, sums[j]);
      if (part(least, j) == 0) progress[j].tie = true;
    }
  }
};

// Make the a-posteriori values of the blocks that are `done`, a bit for each, the first input.
__device__ inline void deinterleave(const Team& team, unsigned done) {
  Interleaved target(team, 1, team.down ? team.layout.segments - 1 : 0);
#pragma unroll 3
  for (int s = 0; s < team.own_segments(); ++s) {
    const int segment = team.down ? team.layout.segments - 1 - s : s;
    const Metrics posteriors = team.slot(POSTERIORS + SEGMENT_SLOTS * s);
    target.fetch(team.down);
    const int stages = team.layout.stages(segment);
    for (int j = 0; j < PACKED; ++j) {
      if (!(done >> j & 1)) continue;
#pragma unroll
      for (int i = 0; i < 8; ++i)
        if (i < stages)
          ((Part*)&target[i])[j] = same_bits<unsigned>(posteriors[i]) >> j * PART_BITS;
    }
  }
}

__device__ inline void store_blocks(const Team& team, unsigned done,
                                    unsigned char* bits, float* soft) {
  const Layout& layout = team.layout;
  const int size = layout.subblocks * layout.length;
#pragma unroll 3
  for (int bit = 4 * first_quad(team); bit < size; bit += 8 * layout.subblocks) {
    Metric values[4];
    if (RAGGED)
#pragma unroll
      for (int i = 0; i < 4; ++i) values[i] = team.given(0)[layout.place(bit + i)];
    else ((const Four*)(team.given(0) + layout.place(bit)))->to(values);
    for (int j = 0; j < PACKED; ++j) {
      if (!(done >> j & 1)) continue;
      __stcs((unsigned*)(bits + (j * size + bit)), signs(values, j));
      const auto llr = [&](int i) { return part(values[i], j) / team.progress()[j].gain; };
      if (SOFT) *(float4*)(soft + (j * size + bit)) = {llr(0), llr(1), llr(2), llr(3)};
    }
  }
}
