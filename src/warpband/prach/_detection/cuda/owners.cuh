// Whose a peak or a lag is. reference/paths.py gives the reasons.
#include "peak.cuh"

// From zero, around the circle of L_RA lags.
__device__ inline float distance(float lag) {
  return fabsf(lag - LENGTH * rintf(lag * (1.0f / LENGTH)));
}

// The least power that, with noise up to the threshold, makes a peak of this power.
__device__ inline float excess(float power, float metric) {
  const float share = 1 - rsqrtf(fmaxf(metric, 1));
  return power * share * share;
}

// Whether a lag is in a path's window, or this much power there is under its side lobes and images.
__device__ inline bool covers(const Occasion& o, int index, float lag, float power) {
  const Cell& cell = o.cell;
  const Path& path = o.state.paths[index];
  const float late = path.delay + lag - path.lag + EARLY;
  if (late - LENGTH * floorf(late * (1.0f / LENGTH)) < cell.window + EARLY) return true;
  const float apart = distance(lag - path.lag);
  if (apart < (power < SIDE_LOBE_RATIO * path.power ? SIDE_LOBE : SAME_PATH)) return true;
  const float falling = __fdividef(1, path.width * path.width);
  const float u = cell.physical_root[path.root], nearest = rintf(lag - path.lag);
  float lowest = 1e30f;  // Of what the first images' power is divided by.
#pragma unroll 5
  for (int away = -IMAGE_REACH; away <= IMAGE_REACH; ++away)
    if (const float k = distance((nearest + away) * u); k > 0)
      lowest = fminf(lowest, k * k * fmaxf(away * away * falling, 1));
  const float images = __fdividef(IMAGE_MARGIN * path.images, lowest);
  return power < path.ghosts + __fdividef(path.skirt, apart * apart) + images;
}

// Whether this much power at a lag of a path's root may come from the path's UE.
__device__ inline bool explains(const Occasion& o, int index, float lag, float power) {
  const bool has_root = o.state.paths[index].preamble >= 0 && o.cell.shift_step == 0;
  return has_root || apart<covers>(o, index, lag, power);
}

// Whether the peak is a receiver's I/Q image of the path: on root L_RA - u, d_u later.
__device__ inline bool is_mirror(const Cell& cell, int root, Peak peak, const Path& path) {
  const int u = cell.physical_root[path.root];
  return u + cell.physical_root[root] == LENGTH && peak.power < MIRROR_RATIO * path.power &&
         distance(rintf(peak.lag - path.lag) * u - 1) <= MIRROR_REACH;
}

// Which of a path's nearest Doppler images the peak is; 0 if it may be another UE.
__device__ inline int image_number(const Occasion& o, Peak peak, const Path& path, bool blanked) {
  const int step = o.cell.doppler_lag[path.root];
  const float ratio = __fdividef(peak.power, path.power);
  if (ratio > IMAGE_RATIO || peak.metric < 1) return 0;
  if (SYMBOLS > 1 && o.row_count() == PORTS && peak.power * SYMBOLS > o.state.noise) return 0;
  const bool certain = path.cfo != 0 || distance(step) < SIDE_LOBE;
  int nearest = 0;
  float offset = certain ? SIDE_LOBE : SAME_PATH;
#pragma unroll 1
  for (int i = 0; i < (certain && !blanked ? 4 : 2); ++i) {
    const int k = (1 + i / 2) * (1 - i % 2 * 2);
    if (const float own = distance(peak.lag - path.lag - k * step); own < offset) {
      nearest = k;
      offset = own;
    }
  }
  if (certain || !nearest) return nearest;
  if (o.state.ues == 1 && path.images > 0 && peak.power > IMAGE_LIMIT * path.images) return 0;
  const int rows = o.state.live_rows;
  const float expected = __fdividef(1, 1 + 4 * (ratio + quick_sqrt(ratio)));
  const bool noisy = expected * peak.snr < SIGMAS * SIGMAS * quick_sqrt(rows);
  if (ratio < 0.8f && (noisy || blanked || distance(2 * step) < SIDE_LOBE)) return nearest;
  const Peak opposite = apart<measure<0>>(o, int(path.root), path.lag - nearest * step);
  return opposite.power > (expected / 4 + __fdividef(rows, peak.snr)) * peak.power ? nearest : 0;
}

// Give a path the preamble whose window holds its lag, and its delay in it; or -1 and NaN.
__device__ inline void find_window(const Cell& cell, Path& path) {
  path.preamble = -1;
  path.delay = not_a_number();
  for (int first = 0; first < PREAMBLES; first += 32) {
    const int preamble = first + lane();
    float delay = LENGTH;
    for (int image = -REACH; image <= REACH; ++image) {
      const float late =
          path.lag + (cell.shift[preamble] - image * cell.doppler_lag[path.root]) % LENGTH;
      delay = fminf(delay, late - LENGTH * floorf((late + EARLY) * (1.0f / LENGTH)));
    }
    const bool holds = cell.root[preamble] == path.root && delay < cell.window;
    if (const int holder = __ffs(__ballot_sync(WHOLE_WARP, holds)) - 1; holder >= 0) {
      path.preamble = first + holder;
      path.delay = __shfl_sync(WHOLE_WARP, delay, holder);
      return;
    }
  }
}
