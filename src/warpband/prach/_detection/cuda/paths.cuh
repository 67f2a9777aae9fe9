// What is done with a search's peak, and the result. Every thread follows the same decisions, and
// thread 0 records them.
#include "blanking.cuh"
#include "keys.cuh"
#include "rows.cuh"

__device__ inline bool has_room(const Occasion& o) {
  const State& state = o.state;
  return state.subcarriers >= MIN_FREEDOM + 2 * state.path_count && state.path_count < MAX_PATHS &&
         state.searches < MAX_SEARCHES && state.residual > o.cell.floor * state.strongest;
}

// The path whose `k`-th image the peak is, or else the first that explains it, with k = 0; or -1.
__device__ inline int find_owner(const Occasion& o, int root, Peak peak, int& k) {
  const State& state = o.state;
  bool blanked = false;
#pragma unroll 1
  for (int i = 0; i < state.path_count; ++i)
    blanked |= state.paths[i].root == root && state.paths[i].blanked;
  int owner = -1;
#pragma unroll 1
  for (int i = 0; i < state.path_count && !k; ++i) {
    const Path& path = state.paths[i];
    if (path.root != root) continue;
    k = image_number(o, peak, path, blanked);
    if (k || (owner < 0 && explains(o.cell, path, peak.lag, excess(peak.power, peak.metric))))
      owner = i;
  }
  return owner;
}

// Record the peak as the last path, and as its owner's `k`-th image unless that is 0. Returns
// whether its root is to be blanked.
__device__ inline bool add_path(const Occasion& o, int root, Peak peak, int owner, int k) {
  State& state = o.state;
  const int count = state.path_count;
  Path path = {peak.lag, peak.power, peak.metric};
  path.root = root;
  path.width = IMAGE_WIDTH;
  find_window(o.cell, path);
  bool mirror = false, known = owner >= 0;
#pragma unroll 1
  for (int i = 0; i < count; ++i) mirror |= is_mirror(o.cell, root, peak, state.paths[i]);
  if (known && state.paths[owner].preamble != path.preamble) {
    path.preamble = state.paths[owner].preamble;
    path.delay = not_a_number();
  } else if (mirror) {
    path.preamble = -1;
  }
#pragma unroll 1
  for (int i = 0; i < count; ++i)
    known |= path.preamble >= 0 && state.paths[i].preamble == path.preamble;
  const float debt = fmaxf(state.debt + 1 - peak.metric, 0);
  const bool waits = o.cell.shift_step && distance(o.cell.doppler_lag[root]) < SIDE_LOBE;
  const int needed = state.ues > 1 ? SHARED_DIMENSIONS : waits ? OVERLAP_DIMENSIONS : 0;
  const bool is_spread = known && debt == 0 && state.taken[root] + DEGREE >= needed;
  const float ghost = rsqrtf(o.visible(root)) - 1;
  path.ghosts = path.power * ghost * ghost;
  path.skirt = known ? SKIRT * path.power : 0;
  path.blanked = is_spread;
  __syncthreads();
  if (threadIdx.x == IDLE_THREAD) {
    if (Path& source = state.paths[max(owner, 0)]; k)
      source.images = fmaxf(source.images, fminf(peak.power * k * k, IMAGE_RATIO * source.power));
    state.paths[count] = path;
    state.path_count = count + 1;
    state.strongest = fmaxf(state.strongest, peak.power);
    state.on_trial |= peak.metric < 1;
    state.debt = debt;
    if (debt == 0) state.trusted = count + 1;
    state.taken[root] += DEGREE;
    state.ues += !known;
  }
  return is_spread;
}

// Cancel a known path's Doppler images, or else the peak as a new path, and perhaps its images too.
__device__ inline void cancel_peak(const Occasion& o, int root, Peak peak) {
  State& state = o.state;
  int k = 0;
  const int owner = find_owner(o, root, peak, k);
  const bool overlap = distance(o.cell.doppler_lag[root]) < SIDE_LOBE;
  float cfo = owner < 0 ? 0 : state.paths[owner].cfo;
  const bool shows_cfo = k && cfo == 0 && (o.cell.shift_step || !overlap);
  const int index = shows_cfo ? owner : state.path_count;
  Path& path = state.paths[index];
  Shape shape;
  own_template(o, root, shows_cfo ? path.lag : peak.lag, shape);
  bool is_spread = false;
  if (shows_cfo) {
    const float ratio = sqrtf(__fdividef(peak.power, path.power));
    cfo = overlap ? SMALL_CFO : __fdividef(k * ratio, 1 + ratio);
  } else {
    is_spread = add_path(o, root, peak, owner, overlap ? 0 : k);
  }
  // The path and then its images, as a loop so that the code is there once.
#pragma unroll 1
  for (bool images = shows_cfo;; images = true) {
    Cholesky cholesky = state.cholesky;
    if (images) {
      cholesky = spread_shape(o, shape, cfo);
      peak.parts = parts_at(o, 0, 0);
    }
    const Polynomial gain = cancel(o, shape, cholesky, peak.parts, [&](float energy) {
      if (images) path.spread += energy;
      else path.energy = __fdividef(energy, o.visible(root));
      if (shows_cfo) path.cfo = cfo;
      if (shows_cfo && !overlap) path.width = CANCELLED_WIDTH;
      state.largest_cfo = fmaxf(state.largest_cfo, fabsf(cfo));
    });
    if (images) break;
    if (threadIdx.x < o.row_count()) o.global.gains[index][0][threadIdx.x] = gain;
    if (cfo == 0 || !o.cell.shift_step) break;
  }
#pragma unroll 1
  for (int pass = 0; is_spread && pass < BLANKINGS; ++pass) {
    const float before = state.residual;
    apart<blank>(o, index);
    if (state.residual > BLANKING_GAIN * before) break;
  }
}

// Whether the peak is what a stale fit of an earlier path has left.
__device__ inline bool is_stale(const State& state, int root, float lag) {
  bool any = false;
#pragma unroll 1
  for (int i = 0; state.ues > 1 && i < state.path_count; ++i)
    any |= state.paths[i].root == root && distance(lag - state.paths[i].lag) < SAME_LAG;
  return any;
}

// Cancel a search's peak, or else drop busy bands. Returns whether to search again.
__device__ inline bool follow_search(const Occasion& o, Key key) {
  State& state = o.state;
  const float lowest = o.may_be_crowd() ? CROWD_METRIC : 1;
  const float floor = o.cell.floor * state.strongest;
  Peak peak = {};
  if (is_candidate(key)) peak = apart<measure<REACH>>(o, root_of(key), lag_of(key));
  const bool busy = peak.metric < CLEAR && state.top_band > state.band_limit;
  const bool taken = !busy && peak.metric >= lowest && peak.power >= floor;
  if (!busy && !taken && !o.on_trial()) return false;
  if (threadIdx.x == 0) ++state.searches;  // A barrier follows before it is read.
  const bool stale = taken && is_stale(state, root_of(key), peak.lag);
  if (taken && !stale) cancel_peak(o, root_of(key), peak);
  else __syncthreads();

  // Two steps that may each refit, as a loop so that the code is there once.
#pragma unroll 1
  for (int last = 0; last < 2; ++last) {
    const bool grown = state.ues > 1 && state.path_count > REFIT_GROWTH * state.paths_at_refit;
    if (last ? o.on_trial() : stale || grown || (SYMBOLS > 1 && !busy && !taken)) {
      apart<refit>(o, bool(last));
      if (threadIdx.x == 0) state.paths_at_refit = state.path_count;
      __syncthreads();
    }
    if (last) break;
    if (!busy && !taken) continue;
    drop_interference(o, busy);
    if (has_room(o)) return true;
  }
  return false;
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
