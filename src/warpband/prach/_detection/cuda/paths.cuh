// What is done with a search's peak, and the result. Every thread follows the same decisions, and
// one records them. Conditions on the way of a first UE use & and |, so their loads go together.
#include "blanking.cuh"
#include "keys.cuh"
#include "rows.cuh"

__device__ inline bool has_room(const Occasion& o) {
  const State& state = o.state;
  return (state.subcarriers >= MIN_FREEDOM + 2 * state.path_count) &
         (state.path_count < MAX_PATHS) & (state.searches < MAX_SEARCHES) &
         (state.residual > o.cell.floor * state.strongest);
}

// Whether a path's first images lie among its side lobes, where they tell no CFO.
__device__ inline bool images_overlap(const Cell& cell, int root) {
  return distance(cell.doppler_lag[root]) < SIDE_LOBE;
}

// What a peak is to the earlier paths.
struct Relation {
  int owner = -1;  // The path whose `k`-th image it is, or else the first that explains it.
  int k = 0;
  bool is_stale = false;   // It is what a stale fit of one has left.
  bool is_mirror = false;  // It is a receiver's I/Q image of one.
};

__device__ inline Relation relate(const Occasion& o, int root, Peak peak) {
  const State& state = o.state;
  Relation found;
  bool blanked = false;
#pragma unroll 1
  for (int i = 0; i < state.path_count; ++i) {
    const Path& path = state.paths[i];
    found.is_mirror |= is_mirror(o.cell, root, peak, path);
    if (path.root != root) continue;
    blanked |= path.blanked;
    found.is_stale |= state.ues > 1 && distance(peak.lag - path.lag) < SAME_LAG;
  }
#pragma unroll 1
  for (int i = 0; i < state.path_count && !found.k && !found.is_stale; ++i) {
    const Path& path = state.paths[i];
    if (path.root != root) continue;
    found.k = image_number(o, peak, path, blanked);
    const float least = excess(peak.power, peak.metric);
    if (found.k || (found.owner < 0 && explains(o, i, peak.lag, least))) found.owner = i;
  }
  __syncthreads();  // The paths may change now.
  return found;
}

// One warp records the peak as the path at `index`.
__device__ inline void record_path(const Occasion& o, int index, int root, Peak peak,
                                   Relation relation) {
  State& state = o.state;
  Path path = {peak.lag, peak.power, peak.metric};
  path.root = root;
  path.width = IMAGE_WIDTH;
  find_window(o.cell, path);
  if (lane() != 0) return;
  bool known = relation.owner >= 0;
  Path& owner = state.paths[max(relation.owner, 0)];
  if (known && owner.preamble != path.preamble) {
    path.preamble = owner.preamble;
    path.delay = not_a_number();
  } else if (relation.is_mirror) {
    path.preamble = -1;
  }
#pragma unroll 1
  for (int i = 0; i < index; ++i)
    known |= path.preamble >= 0 && state.paths[i].preamble == path.preamble;
  const float debt = fmaxf(state.debt + 1 - peak.metric, 0);
  const float ghost = rsqrtf(o.visible(root)) - 1;
  path.ghosts = path.power * ghost * ghost;
  const float taken = state.taken[root] + DEGREE;
  if (known) {
    const bool overlap = images_overlap(o.cell, root);
    const int alone = o.cell.shift_step && overlap ? OVERLAP_DIMENSIONS : 0;
    path.blanked = debt == 0 && taken >= (state.ues > 1 ? SHARED_DIMENSIONS : alone);
    path.skirt = SKIRT * path.power;
    const float level = overlap ? 0 : peak.power * relation.k * relation.k;
    owner.images = fmaxf(owner.images, fminf(level, IMAGE_RATIO * owner.power));
  }
  state.paths[index] = path;
  state.path_count = index + 1;
  state.strongest = fmaxf(state.strongest, peak.power);
  state.on_trial |= peak.metric < 1;
  state.debt = debt;
  if (debt == 0) state.trusted = index + 1;
  state.taken[root] = taken;
  state.ues += !known;
}

// Cancel the peak as the path at `index`. One warp records it while another fits it.
__device__ inline void cancel_path(const Occasion& o, int index, int root, Peak peak,
                                   Relation relation) {
  if (warp() == IDLE_THREAD / 32) record_path(o, index, root, peak, relation);
  Shape shape = {};
  if (32 * warp() < LENGTH) own_template(o, root, peak.lag, shape);
  Fit fitted = {};
  if (ROW_THREADS > 32 || warp() == 0) fitted = fit(o, o.state.cholesky, peak.parts);
  if (threadIdx.x < o.row_count()) o.global.gains[index][0][threadIdx.x] = fitted.gain;
  cancel(o, shape, fitted, [&](float energy) {
    o.state.paths[index].energy = __fdividef(energy, o.visible(root));
  });
}

// Take the CFO that the `k`-th image of a path shows, and cancel all its images.
__device__ inline void cancel_cfo(const Occasion& o, int index, int k, float power) {
  Path& path = o.state.paths[index];
  const bool overlap = images_overlap(o.cell, path.root);
  const float ratio = quick_sqrt(__fdividef(power, path.power));
  const float cfo = overlap ? SMALL_CFO : __fdividef(k * ratio, 1 + ratio);
  apart<cancel_images>(o, index, cfo);
  if (threadIdx.x != 0) return;
  path.cfo = cfo;
  path.width = overlap ? IMAGE_WIDTH : CANCELLED_WIDTH;
  o.state.largest_cfo = fmaxf(o.state.largest_cfo, fabsf(cfo));
}

// What has come of a search.
enum Outcome { NOTHING, BUSY_BANDS, STALE_FIT, IMAGE, PATH };

// All that may follow an outcome, besides cancelling a path. Returns whether to search again.
__device__ inline bool finish_step(const Occasion& o, Outcome outcome, Relation relation,
                                   float power) {
  State& state = o.state;
  if (outcome == IMAGE) cancel_cfo(o, relation.owner, relation.k, power);
  if (const int index = state.path_count - 1; outcome == PATH) {
    const float cfo = relation.owner < 0 ? 0 : state.paths[relation.owner].cfo;
    if (cfo != 0 && o.cell.shift_step) apart<cancel_images>(o, index, cfo);
#pragma unroll 1
    for (int pass = 0; state.paths[index].blanked && pass < BLANKINGS; ++pass) {
      const float before = state.residual;
      apart<blank>(o, index);
      if (state.residual > BLANKING_GAIN * before) break;
    }
  } else {
    __syncthreads();
  }
  const bool grown = state.ues > 1 && state.path_count > REFIT_GROWTH * state.paths_at_refit;
  if (grown || outcome == STALE_FIT || outcome == NOTHING) apart<refit>(o, false);
  if (outcome != NOTHING) {
    if (outcome == BUSY_BANDS || has_tones_or_gaps(state)) apart<drop>(o, outcome == BUSY_BANDS);
    if (has_room(o)) return true;
  }
  if (o.on_trial()) apart<refit>(o, true);
  return false;
}

// Whether the occasion is over unless a search finds a candidate.
__device__ inline bool is_settled(const Occasion& o) {
  return !has_busy_bands(o.state) & !o.on_trial();
}

// Cancel a search's peak, or else drop busy bands. Returns whether to search again.
__device__ inline bool follow_search(const Occasion& o, Key key) {
  State& state = o.state;
  const int root = root_of(key), index = state.path_count;
  const float lowest = o.may_be_crowd() ? CROWD_METRIC : 1;
  const float floor = o.cell.floor * state.strongest;
  const bool busy = has_busy_bands(state), on_trial = o.on_trial();
  Peak peak = {};
  if (is_candidate(key)) peak = apart<measure<REACH>>(o, root, lag_of(key));
  Outcome outcome = (peak.metric >= lowest) & (peak.power >= floor) ? PATH : NOTHING;
  if (busy & (peak.metric < CLEAR)) outcome = BUSY_BANDS;
  if ((outcome == NOTHING) & !on_trial) return false;
  if (threadIdx.x == 0) ++state.searches;  // A barrier follows before it is read.

  Relation relation;
  if ((outcome == PATH) & (index > 0)) {
    relation = apart<relate>(o, root, peak);
    if (relation.is_stale) outcome = STALE_FIT;
    else if (relation.k && state.paths[relation.owner].cfo == 0 &&
             (o.cell.shift_step || !images_overlap(o.cell, root)))
      outcome = IMAGE;
  }
  if (outcome == PATH) cancel_path(o, index, root, peak, relation);
  if ((outcome == PATH) & (index == 0) && !has_tones_or_gaps(state) & has_room(o)) return true;
  return apart<finish_step>(o, outcome, relation, peak.power);
}

__device__ inline void report(const Occasion& o, Result* result) {
  const State& state = o.state;
  if (threadIdx.x >= PREAMBLES) return;
  const int i = threadIdx.x;
  float energy = 0, strongest = 0, metric = 0, delay = not_a_number();
#pragma unroll 1
  for (int index = 0; index < state.path_count; ++index) {
    const Path& path = state.paths[index];
    if (path.preamble != i) continue;
    energy += path.energy + path.spread;
    if (path.power >= strongest && path.metric >= 1 && path.delay == path.delay) {
      strongest = path.power;
      metric = path.metric;
      delay = path.delay;
    }
  }
  const float power = __fdividef(energy, state.subcarriers * state.live_ports);
  result->delay_s[i] = delay * o.cell.sample_s;
  result->metric[i] = metric;
  result->detected[i] = metric > 0;
  result->power_db[i] =
      metric > 0 ? 3.0103f * __log2f(power) + state.energy_db : __int_as_float(0xff800000);
  const unsigned bits = __ballot_sync(WHOLE_WARP, metric > 0);
  if (lane() == 0) result->found[warp()] = bits;
  if (i == 0) result->rssi_db = state.energy_db - 10 * log10f(PORTS * SYMBOLS * LENGTH);
}

// A host may poll the result, and not wait for the stream. This sees the report through to it...
__device__ inline void flush_report() {
  if (threadIdx.x < PREAMBLES) __threadfence_system();
  __syncthreads();
}

// ...and this then tells it how many there have been: a negative count if another may follow.
__device__ inline void publish(Result* result, int reports = 1) {
  if (threadIdx.x == 0) *(volatile int*)&result->reports = reports;
}
