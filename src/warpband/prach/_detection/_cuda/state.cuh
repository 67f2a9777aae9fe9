// The detector's memory. Sizes and the algorithm's constants arrive as macros from _plan.py.
#include "common.cuh"

constexpr int WARPS = THREADS / 32;
constexpr int IMAGES = 2 * REACH + 1;
constexpr int MOMENTS = 8;
constexpr int PER_THREAD = (LENGTH + THREADS - 1) / THREADS;  // Subcarriers.
constexpr float PI = 3.14159265358979f;

struct Cell {
  int root_count;
  float window, floor, sample_s;
  int doppler_lag[64], root[64], shift[64];
  float threshold[THRESHOLDS];
};

// What to look for in an occasion, and how its samples are stored. The roots follow the cell.
struct Job {
  const Cell* cell;
  long long kind;
};

struct Path {
  float lag, power;
  short root, preamble;
  int offset_removed;
};

// Everything that lasts from one pass to the next, besides the rows and the basis.
struct State {
  int done, rows, live_rows, live_ports, subcarriers, dimensions, path_count;
  float strongest, residual;  // Powers are shares of the occasion's energy...
  float energy_db;            // ...which is this.
  float scale[MAX_ROWS], energy[MAX_ROWS];
  float delay[64], metric[64], removed[64];
  Path paths[MAX_PATHS];
  unsigned char mask[(LENGTH + 3) / 4 * 4];
};

struct PortSums {
  double energy;
  float2 turn;    // Of the symbols' deviations from their mean...
  float varying;  // ...and the deviations' energy.
  unsigned live;  // A bit for each symbol that is not all zero.
};

using Moments = float2[IMAGES][MAX_ROWS][MOMENTS];
using Rows = float2[MAX_ROWS * LENGTH];
constexpr bool SHARED_MOMENTS = sizeof(Moments) <= 24 * 1024;
constexpr bool SHARED_ROWS = sizeof(Rows) <= ROW_BUDGET;

// In global memory: one for each occasion in progress.
struct Workspace {
  unsigned long long best;
  unsigned arrived;
  State state;
  PortSums ports[PORTS];
  Rows rows;
  float2 basis[MAX_BASIS][LENGTH];
  Moments moments;
};

struct Shared {
  State state;
  Cell cell;
  float2 twiddles[16][16];
  double partial[WARPS][16];
  float2 rows[SHARED_ROWS ? MAX_ROWS * LENGTH : 1];
  union {
    float2 exchange[THREADS * 17];
    struct {
      float2 shape[LENGTH];
      float2 dots[DEGREE + (MAX_ROWS > MAX_BASIS ? MAX_ROWS : MAX_BASIS)][DEGREE];
      union {
        float2 vectors[DEGREE][LENGTH];
        float2 moments[SHARED_MOMENTS ? IMAGES : 1][SHARED_MOMENTS ? MAX_ROWS : 1][MOMENTS];
      };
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
  __device__ int freedom() const { return state.subcarriers - state.dimensions; }
  __device__ float2* moments(int image, int row) const {
    return SHARED_MOMENTS ? shared.work.moments[image][row] : global.moments[image][row];
  }
};

__device__ inline int lane() { return threadIdx.x % 32; }
__device__ inline int warp() { return threadIdx.x / 32; }
__device__ inline float frequency(int n) { return (n + 0.5f) * (1.0f / LENGTH) - 0.5f; }

template <typename T>
__device__ inline void copy_words(T& target, const T& source) {
#pragma unroll 4
  for (int i = threadIdx.x; i < sizeof(T) / 4; i += THREADS)
    ((unsigned*)&target)[i] = ((const unsigned*)&source)[i];
}

// Combine each warp's values, which its lanes agree on, over the block. Every thread gets them.
template <typename T, int N, typename Combine>
__device__ inline void across_warps(Shared& shared, T (&values)[N], Combine combine) {
  static_assert(sizeof(T) * N <= sizeof(shared.partial[0]), "too many values");
  if (lane() == 0)
    for (int i = 0; i < N; ++i) ((T*)shared.partial[warp()])[i] = values[i];
  __syncthreads();
  for (int i = 0; i < N; ++i) {
    values[i] = ((T*)shared.partial[0])[i];
    for (int w = 1; w < WARPS; ++w) values[i] = combine(values[i], ((T*)shared.partial[w])[i], i);
  }
  __syncthreads();
}

template <typename T, int N>
__device__ inline void block_sum(Shared& shared, T (&values)[N]) {
  for (int i = 0; i < N; ++i) values[i] = warp_sum(values[i]);
  across_warps(shared, values, [](T a, T b, int) { return a + b; });
}

// Work on each row as a whole goes to one thread. With few rows, every warp does all of it, which
// spares the barriers.
constexpr int ROW_THREADS = MAX_ROWS > 32  ? THREADS
                            : MAX_ROWS > 8 ? 32
                            : MAX_ROWS > 2 ? 8
                                           : MAX_ROWS;

__device__ inline int own_row() { return threadIdx.x % ROW_THREADS; }

template <int N>
__device__ inline void row_sum(Shared& shared, float (&values)[N]) {
  if constexpr (ROW_THREADS > 32) block_sum(shared, values);
  else
    for (int i = 0; i < N; ++i) values[i] = warp_sum<ROW_THREADS>(values[i]);
}

// The count and the true energy of the live rows.
__device__ inline float2 survey_rows(const Occasion& o, int rows) {
  const int row = own_row();
  const bool live = row < rows && o.state.energy[row] > DEAD;
  float sums[] = {float(live), live ? o.state.energy[row] * o.state.scale[row] : 0};
  row_sum(o.shared, sums);
  return {sums[0], sums[1]};
}

// Put a root at a lag into the shared shape.
__device__ inline void make_template(const Occasion& o, int root, float lag) {
  const int whole = int(floorf(lag));
  for (int n = threadIdx.x; n < LENGTH; n += THREADS) {
    // The whole part of the phase is reduced in integers, where it is exact.
    const int turns = (n - LENGTH / 2) * whole % LENGTH;
    float2 ramp;
    sincospif(-2 * (turns * (1.0f / LENGTH) + (lag - whole) * frequency(n)), &ramp.y, &ramp.x);
    o.shared.work.shape[n] = __ldg(o.roots + root * LENGTH + n) * ramp;
  }
}

extern __shared__ __align__(16) char memory[];

__device__ inline Occasion open(Workspace& global, const Job& job) {
  Shared& shared = *(Shared*)memory;
  copy_words(shared.cell, *job.cell);
  return Occasion(shared, global, job.cell);
}

extern "C" __global__ void sizes(int* bytes) {
  bytes[0] = sizeof(Shared), bytes[1] = sizeof(Workspace);
}
