// The detector for one occasion in one launch, by a team of blocks that share out ports and roots.
//
// Layout. Each block has its own copy of the cell, the state and all the rows, in shared memory.
// Blocks exchange data only through the mailbox. The grid has a block for each task: task t
// averages port t and searches the ROOTS roots from t * ROOTS on, and the last task reports.
//
// Steps.
// 1. Take a task. Average its port, post the row, and collect the other rows.
// 2. If the symbols show a CFO, do the same for the means that follow it.
// 3. Search the task's roots, while the reporting block sends the result so far to the host.
// 4. Find the highest peak of all tasks, by a grid-wide reduction.
// 5. Measure and cancel it. Every block does, with the same result to the last bit, so nothing
//    more is exchanged. Back to step 3, until no peak passes the threshold.
// 6. The reporting block marks the result as final, and the last to leave clears the mailbox.
#include "mailbox.cuh"
#include "paths.cuh"
#include "search.cuh"

static_assert(SHARED_ROWS && SHARED_MOMENTS && FUSED, "each block works on its own copy");

// Each thread posts the subcarriers that it has just written.
__device__ inline void post_row(const Occasion& o, Mailbox& mailbox, int row) {
#pragma unroll
  for (int i = 0, at = row * LENGTH + threadIdx.x; i < PER_THREAD; ++i, at += THREADS)
    if (exists(i)) post(mailbox.sums_and_rows[FIRST_ROW + at], ((const Word*)o.rows)[at]);
}

// Step 1: average the ports of this block's tasks, and get the rest from the other blocks.
__device__ inline void share_means(const Occasion& o, Mailbox& mailbox, Tasks& own,
                                   const void* input, Format format, PortSums* ports) {
#pragma unroll 1
  for (int i = 0; i < own.count; ++i) {
    const int port = own.list[i];
    if (port < PORTS) {
      const PortSums sums = average_port(input, format, port * SYMBOLS, o.rows + port * LENGTH);
      post_row(o, mailbox, port);
      if (threadIdx.x == IDLE_THREAD)
        for (int k = 0; k < SUM_WORDS; ++k)
          post(mailbox.sums_and_rows[port * SUM_WORDS + k], ((const Word*)&sums)[k]);
    }
    steal_late_task(mailbox, own);
  }
  // Blocks that come early poll only the sums, and leave the bandwidth to the others.
  const bool is_early = own.list[0] >= PORTS || PORTS > 8;
  if (is_early) collect<FIRST_ROW>(mailbox.sums_and_rows, [](int, Word) {});
  collect<FIRST_ROW + PORTS * LENGTH>(mailbox.sums_and_rows, [&](int place, Word word) {
    Word& target = place < FIRST_ROW ? ((Word*)ports)[place] : ((Word*)o.rows)[place - FIRST_ROW];
    target = word;
  });
}

// Step 2: the same for the means that follow a CFO of `angle` for each symbol.
__device__ inline void share_cfo_means(const Occasion& o, Mailbox* mailbox, const Tasks* own,
                                       const void* input, Format format, const PortSums* ports,
                                       float angle) {
#pragma unroll 1
  for (int i = 0; i < own->count; ++i)
    if (const int port = own->list[i], row = PORTS + port; port < PORTS) {
      cfo_mean(input, format, port * SYMBOLS, ports[port], angle, o.rows + row * LENGTH);
      post_row(o, *mailbox, row);
    }
  __syncthreads();
  constexpr int WORDS = PORTS * LENGTH;  // Of the plain means, and of these behind them.
  collect<WORDS>(mailbox->sums_and_rows + FIRST_ROW + WORDS,
                 [&](int place, Word word) { ((Word*)o.rows)[WORDS + place] = word; });
}

__device__ inline void send_report(const Occasion& o, Result* result) {
  report(o, result);
  flush_report();
}

// Steps 3 to 6.
__device__ inline void cancel_peaks(const Occasion& o, Mailbox& mailbox, const Tasks& own,
                                    Result* result) {
  const int reporting_task = gridDim.x - 1;
  const bool is_reporter = own.list[own.count - 1] == reporting_task;
  unsigned round = 0;
  int reports = 0;
  int reported = -1;  // After how many searches the host's report was made.
  const auto run_task = [&](int task) {
    if (task != reporting_task)
      return search(o, task * ROOTS, min((task + 1) * ROOTS, o.cell.root_count), ROW_LANES);
    reported = o.state.searches;
    apart<send_report>(o, result);
    ++reports;
    publish(result, -reports);
    return Key(0);
  };
  for (bool again = has_room(o); again;) {
    const bool settled = is_settled(o);
    const Key peak = highest_in_grid(mailbox, own, round, run_task);
    if (settled & !is_candidate(peak)) {
      if (is_reporter) publish(result, reports);
      return;
    }
    again = follow_search(o, peak);
  }
  if (!is_reporter) return;
  if (reported != o.state.searches) {
    apart<send_report>(o, result);
    ++reports;
  }
  publish(result, reports);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
    detect_as_team(const void* input, const Job* jobs, Workspace* global, Mailbox* mailbox,
                   Result* result) {
  __shared__ PortSums ports[PORTS];
  __shared__ Tasks own;
  const Job job = *jobs;
  take_ticket(*mailbox, own, 0);
  const Occasion o(*(Shared*)memory, *global, job.cell);
  make_twiddles(o.shared);
  reset(o.state);
  __syncthreads();
  if (own.count) {  // Else this block came so late that others took every task.
    // Each thread loads a word of the cell now and stores it later, so the samples hide its wait.
    constexpr int CELL_WORDS = sizeof(Cell) / sizeof(Word);
    static_assert(CELL_WORDS <= THREADS, "a thread carries one word");
    const Word cell = ((const Word*)job.cell)[min(threadIdx.x, CELL_WORDS - 1)];
    share_means(o, *mailbox, own, input, job.format, ports);
    if (threadIdx.x < CELL_WORDS) ((Word*)&o.shared.cell)[threadIdx.x] = cell;
    prepare(o, ports, [&](float angle) {
      apart<share_cfo_means>(o, mailbox, &own, input, job.format, &ports[0], angle);
    });
    cancel_peaks(o, *mailbox, own, result);
  }
  clear_if_last(*mailbox, *global);
}
