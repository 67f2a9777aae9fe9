// The detector's memory. Sizes and the algorithm's constants arrive as macros from plan.py.
#include <cuda_fp16.h>
#include "reductions.cuh"

constexpr int IMAGES = 2 * REACH + 1;
constexpr int MOMENTS = 8;
constexpr int PER_THREAD = (LENGTH + THREADS - 1) / THREADS;          // Subcarriers.
constexpr int PARTS = LENGTH < 256 || PORTS > 4 ? 1 : WARPS / PORTS;  // Warps that share a row.
constexpr int IDLE_THREAD = THREADS - 64;  // The last warps have the fewest subcarriers.
constexpr float PI = 3.14159265358979f;

// CELL and RESULT in plan.py say what these fields hold.
struct alignas(8) Cell {
  short root_count, shift_step;
  float window, floor, sample_s;
  short physical_root[PREAMBLES], doppler_lag[PREAMBLES], root[PREAMBLES], shift[PREAMBLES];
  float threshold[ROW_LIMIT];
};

struct Result {
  float delay_s[PREAMBLES], metric[PREAMBLES], power_db[PREAMBLES];
  bool detected[PREAMBLES];
  unsigned found[PREAMBLES / 32];
  float rssi_db;
  int reports;
};

// How samples are stored. The last three describe O-RAN resource blocks, if those are the type.
struct alignas(4) Format {
  unsigned char type, bits, has_exponent, first_subcarrier;
};

// What to look for in an occasion, and how its samples are stored. The roots follow the cell.
struct Job {
  const Cell* cell;
  Format format;
};

// The reference's _Path says what these hold.
struct Path {
  float lag, power, metric, delay, skirt, images, width, ghosts, cfo, energy, spread;
  short root, preamble;
  bool blanked, version;  // The last is that of its gains in the workspace.
};

// Coefficients of 1, f and f^2, or products with them, where f is the frequency.
struct Polynomial {
  float2 of[DEGREE];
};

// What makes a shape's three vectors v orthonormal: q0 = g0 v0, q1 = g1 (v1 - l10 q0) and
// q2 = g2 (v2 - l20 q0 - l21 q1). A dependent one has g = 0.
struct Cholesky {
  float g0, g1, g2, l10, l20, l21;
};

// Everything that lasts from one pass to the next, besides the rows and the paths' gains.
struct State {
  int done, rows, live_rows, live_ports, subcarriers, path_count;
  int searches;                      // Those that have changed anything.
  int trusted, ues, paths_at_refit;  // As in the reference...
  bool on_trial;                     // ...and so is this...
  float debt, blanked, largest_cfo;  // ...and these.
  float strongest, residual, noise;  // Powers are shares of the occasion's energy...
  float energy_db;                   // ...which is this.
  // Of the rows' summed spectrum: its highest value, its highest band, what either may reach
  // without being interference, and the values that are zero.
  float top, top_band, limit, band_limit, zeros;
  Cholesky cholesky;  // For any path under the mask.
  float scale[MAX_ROWS], energy[MAX_ROWS];
  float taken[PREAMBLES];  // The dimensions cancelled on each root.
  Path paths[MAX_PATHS];
  unsigned char mask[PER_THREAD * THREADS];
};

struct PortSums {
  double energy;
  float2 rotation;  // Of the symbols' deviations from their mean...
  float varying;    // ...and the deviations' energy.
  unsigned live;    // A bit for each symbol that is not all zero.
};

// Two complex numbers in half precision.
struct alignas(8) Twin {
  __half2 x, y;
};

using Moments = float2[IMAGES][MAX_ROWS][PARTS][MOMENTS];
using Rows = float2[MAX_ROWS * LENGTH];
constexpr bool SHARED_MOMENTS = sizeof(Moments) <= 12 * 1024;
constexpr bool SHARED_ROWS = sizeof(Rows) <= ROW_BUDGET;

// In global memory: one for each occasion in progress.
struct Workspace {
  unsigned long long best;
  unsigned arrived;
  State state;
  PortSums ports[PORTS];
  Rows rows;
  Polynomial gains[MAX_PATHS][2][MAX_ROWS];
  Moments moments;
};

struct Shared {
  State state;
  Cell cell;
  __half2 twiddles[FUSED ? SIZE / 256 : 1][256];  // The second pass's, then the third's.
  float2 rows[SHARED_ROWS ? MAX_ROWS * LENGTH : 1];
  union {
    Twin exchange[THREADS * 17];
    float2 lags[THREADS * 17];
    struct {
      union {
        float2 shape[LENGTH];
        ByWarp<float> energy[MAX_ROWS];
      };
      Polynomial gains[MAX_ROWS];
      alignas(16) float2
          moments[SHARED_MOMENTS ? IMAGES : 1][SHARED_MOMENTS ? MAX_ROWS : 1][PARTS][MOMENTS];
    } work;
  };
};

// One block's view of the occasion that it works on.
struct Occasion {
  Shared& shared;
  State& state;
  const Cell& cell;
  Workspace& global;
  const float2* roots;
  float2* rows;

  __device__ Occasion(Shared& s, Workspace& w, const Cell* source)
      : shared(s),
        state(s.state),
        cell(s.cell),
        global(w),
        roots((const float2*)(source + 1)),
        rows(SHARED_ROWS ? s.rows : w.rows) {}
  __device__ int row_count() const { return SYMBOLS > 1 ? state.rows : PORTS; }
  // The share of a path's power that shows, after other roots have been blanked.
  __device__ float visible(int root) const {
    const float lost = __fdividef(state.blanked - state.taken[root], state.subcarriers);
    const float kept = 1 - fminf(fmaxf(lost, 0), 0.5f);
    return kept * kept;
  }
  __device__ bool on_trial() const { return SYMBOLS > 1 && state.on_trial; }
  __device__ bool may_be_crowd() const {
    const float least = fmaxf(CROWD_POWER * state.noise, CROWD_SHARE * state.strongest);
    return SYMBOLS > 1 && (state.debt < CROWD_DEBT) & (state.residual > least);
  }
  __device__ float2* moments(int image, int row, int part = 0) const {
    return SHARED_MOMENTS ? shared.work.moments[image][row][part]
                          : global.moments[image][row][part];
  }
};

__device__ inline float not_a_number() { return __int_as_float(0x7fc00000); }

// Without the rounding and the special cases of sqrtf, which take a subroutine.
__device__ inline float quick_sqrt(float x) { return x * rsqrtf(fmaxf(x, 1e-30f)); }

__device__ inline float frequency(int n) { return (n + 0.5f) * (1.0f / LENGTH) - 0.5f; }

// This thread's subcarriers. The last ones may lie past the end, where the mask is zero...
__device__ inline int subcarrier(int i) { return threadIdx.x + i * THREADS; }
__device__ inline bool exists(int i) { return i < PER_THREAD - 1 || subcarrier(i) < LENGTH; }
// ...and the last that exists is read in their place.
__device__ inline int readable(int i) { return exists(i) ? subcarrier(i) : LENGTH - 1; }

// Give each part of `count` rows to a warp: work(row, part).
template <typename Work>
__device__ inline void each_part(int count, Work work) {
#pragma unroll 1
  for (int job = warp(); job < count * PARTS; job += WARPS) work(job / PARTS, job % PARTS);
}

// Visit this thread's share of COUNT subcarriers, which SHARERS warps go through, with no branch:
// visit(n, weight), where a weight of 0 marks one past the end.
template <int COUNT, int SHARERS, typename Visit>
__device__ inline void along(int part, Visit visit) {
  constexpr int STRIDE = 32 * SHARERS, WHOLE = COUNT / STRIDE;
  constexpr int UNROLLED = WHOLE > 7 ? 4 : 7;
  const int first = part * 32 + lane(), last = first + WHOLE * STRIDE;
#pragma unroll UNROLLED
  for (int step = 0; step < WHOLE; ++step) visit(first + step * STRIDE, 1.0f);
  visit(min(last, COUNT - 1), float(last < COUNT));
}

// Work on each row as a whole goes to one thread. With few rows, every warp does all of it, which
// spares the barriers.
constexpr int ROW_THREADS = MAX_ROWS > 32  ? THREADS
                            : MAX_ROWS > 8 ? 32
                            : MAX_ROWS > 4 ? 8
                            : MAX_ROWS > 2 ? 4
                                           : MAX_ROWS;

__device__ inline int own_row() { return threadIdx.x % ROW_THREADS; }

template <int N>
__device__ inline void row_sum(float (&values)[N]) {
  if constexpr (ROW_THREADS > 32) block_sum(values);
  else
    for (int i = 0; i < N; ++i) values[i] = warp_sum<ROW_THREADS>(values[i]);
}

// This thread's subcarriers of a root at a lag.
__device__ inline void own_template(const Occasion& o, int root, float lag, float2* shape) {
  const int whole = int(floorf(lag));
  // The whole part of the phase is reduced in integers, where it is exact.
  const int first = (int(threadIdx.x) - LENGTH / 2) * whole % LENGTH;
  const int step = THREADS * whole % LENGTH;
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i) {
    const float cycles =
        (first + i * step) * (1.0f / LENGTH) + (lag - whole) * frequency(subcarrier(i));
    float2 ramp;
    __sincosf(2 * PI * (rintf(cycles) - cycles), &ramp.y, &ramp.x);
    shape[i] = __ldg(o.roots + root * LENGTH + readable(i)) * ramp;
  }
}

// Put each thread's subcarriers into the shared shape.
__device__ inline void share_shape(const Occasion& o, const float2* shape) {
#pragma unroll
  for (int i = 0; i < PER_THREAD; ++i)
    if (exists(i)) o.shared.work.shape[subcarrier(i)] = shape[i];
  __syncthreads();
}

// Whether every other block of the launch has finished, and its writes can be read.
__device__ inline bool is_last(Workspace& global) {
  __threadfence();
  __syncthreads();
  const bool last = __syncthreads_or(threadIdx.x == 0 &&
                                     atomicInc(&global.arrived, gridDim.x - 1) == gridDim.x - 1);
  if (last) __threadfence();
  return last;
}

extern __shared__ __align__(16) char memory[];

__device__ inline Occasion open(Workspace& global, const Job& job) {
  Shared& shared = *(Shared*)memory;
  copy_words(shared.cell, *job.cell);
  return Occasion(shared, global, job.cell);
}

template <auto step, typename... Arguments>
__device__ __attribute__((noinline)) auto compiled_apart(Workspace& global, const Cell* cell,
                                                         Arguments... arguments) {
  return step(Occasion(*(Shared*)memory, global, cell), arguments...);
}

// step(o, arguments...), as a function of its own that all its callers share. It then holds none of
// their registers, compiles faster, and leaves what most occasions run in one straight stretch. The
// occasion is made anew, so it is known to be shared.
template <auto step, typename... Arguments>
__device__ inline auto apart(const Occasion& o, Arguments... arguments) {
  return compiled_apart<step>(o.global, (const Cell*)o.roots - 1, arguments...);
}

struct Sizes {
  int shared, workspace;
};

extern "C" __global__ void sizes(Sizes* bytes) { *bytes = {sizeof(Shared), sizeof(Workspace)}; }
