// The detector with one block of THREADS threads for each occasion, which makes every pass itself:
// for batches, and for one small occasion. reference/ describes the algorithm.
#include "paths.cuh"
#include "search.cuh"

// These two are functions of their own, so that they hold no registers during the search.
__device__ __attribute__((noinline)) void start(Workspace& global, Job job, const void* input,
                                                long long first) {
  const Occasion o(*(Shared*)memory, global, job.cell);
  __shared__ PortSums ports[PORTS];
  for (int port = 0; port < PORTS; ++port) {
    const PortSums sums =
        average_port(input, job.format, first + port * SYMBOLS, o.rows + port * LENGTH);
    if (threadIdx.x == 0) ports[port] = sums;
  }
  __syncthreads();
  prepare(o, ports, input, job.format, first);
}

__device__ __attribute__((noinline)) bool follow(Workspace& global, const Cell* cell, Key key) {
  return follow_search(Occasion(*(Shared*)memory, global, cell), key);
}

// Ask for the start of an occasion, of up to 128 bytes for each thread.
__device__ inline void prefetch_occasion(const void* input, Format format, long long index) {
  const int bytes = PORTS * SYMBOLS * LENGTH * (format.type == COMPLEX64 ? 8 : 4);
  if (format.type != FIRST_PACKING && 128 * threadIdx.x < bytes)
    prefetch((const char*)input + index * bytes + 128 * threadIdx.x);
}

// With job_stride 0, one job serves every occasion.
extern "C" __global__ void __launch_bounds__(THREADS, __CUDA_ARCH__ >= 900 ? 2 : 1)
    detect_whole(const void* input, const Job* jobs, int job_stride, int count,
                 Workspace* workspaces, Result* results, int row_lanes) {
  make_twiddles(*(Shared*)memory);
  for (int index = blockIdx.x; index < count; index += gridDim.x) {
    const Job job = jobs[index * job_stride];
    const Occasion o(*(Shared*)memory, workspaces[blockIdx.x], job.cell);
    if (job_stride || index == blockIdx.x) copy_words(o.shared.cell, *job.cell);
    start(o.global, job, input, (long long)index * (PORTS * SYMBOLS));
    if (index + gridDim.x < count) prefetch_occasion(input, job.format, index + gridDim.x);
    for (bool again = has_room(o); again;) {
      const Key peak = search(o, 0, o.cell.root_count, row_lanes);
      again = (is_candidate(peak) | !is_settled(o)) && follow(o.global, job.cell, peak);
    }
    report(o, results + index);
    if (count == 1) {  // The host may be polling.
      flush_report();
      publish(results);
    }
    __syncthreads();
  }
}
