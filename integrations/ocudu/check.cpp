// Checks and times a deployment: OCUDU's generator and buffers drive the adapter, as in a gNB.
// SPDX-License-Identifier: Apache-2.0

#include "faded_ues.h"
#include "ocudu/ocudulog/ocudulog.h"
#include "ocudu/support/error_handling.h"
#include "warpband_ocudu.h"
#include <algorithm>
#include <map>
#include <spawn.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace ocudu;
using steady = std::chrono::steady_clock;

namespace {

constexpr const char* usage = R"(Usage: warpband_ocudu_check [options of `warpband prach serve`] ...
  Those describe the cells. Default: --format B4 --spacing 30e3 --root 0 --zcz 0 --ports 1
  --occasions 1000   For each cell
  --period-us 0      From one to the next
  --sleep 1          0 polls between them)";
constexpr const char* default_cell =
    "format=B4 spacing=30kHz length=139 root=0 zcz=0 set=unrestricted preambles=0-63 ports=1";

struct options {
  unsigned occasions = 1000, period_us = 0, sleeps = 1;
  std::vector<std::string> of_the_server;
};

options read_options(int count, char** words) {
  options chosen;
  for (int i = 1; i < count; ++i) {
    std::string word = words[i], name = word.substr(0, word.find('='));
    auto value = [&] {
      if (name == word && ++i == count) report_error("{} needs a value", name);
      return name == word ? std::string(words[i]) : word.substr(name.size() + 1);
    };
    auto number = [&](long low, long high) {
      std::string text = value();
      char* end;
      long parsed = std::strtol(text.c_str(), &end, 10);
      if (text.empty() || *end != '\0' || parsed < low || parsed > high) {
        report_error("{} must be an integer from {} to {}, got '{}'", name, low, high, text);
      }
      return static_cast<unsigned>(parsed);
    };
    if (name == "--help" || name == "-h") {
      fmt::println("{}", usage);
      std::exit(0);
    } else if (name == "--occasions") {
      chosen.occasions = number(1, 100000000);
    } else if (name == "--period-us") {
      chosen.period_us = number(0, 1000000);
    } else if (name == "--sleep") {
      chosen.sleeps = number(0, 1);
    } else if (name == "--name") {
      setenv("WARPBAND_PRACH_NAME", value().c_str(), 1);
    } else if (name == "--deadline-us") {
      setenv("WARPBAND_PRACH_DEADLINE_US", value().c_str(), 1);
    } else if (name != "--json") {
      chosen.of_the_server.push_back(word);
    }
  }
  return chosen;
}

/// The lines of `warpband prach serve --dry-run`, so that the options mean what they mean there.
std::vector<std::string> read_cells(std::vector<std::string> words) {
  if (words.empty()) return {};
  words.insert(words.begin(), {"warpband", "prach", "serve", "--dry-run"});
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  int ends[2], status = 0;
  pid_t child;
  if (pipe(ends) != 0) report_error("no pipe: {}", strerror(errno));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  if (int error = posix_spawnp(&child, "warpband", &actions, nullptr, arguments.data(), environ)) {
    report_error("warpband reads the cells, and must be on PATH: {}", strerror(error));
  }
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  std::vector<std::string> cells;
  FILE* output = fdopen(ends[0], "r");
  for (char line[512]; fscanf(output, " %511[^\n]", line) == 1;) cells.emplace_back(line);
  fclose(output);
  if (waitpid(child, &status, 0) < 0 || status != 0) std::exit(2);  // It has said why.
  return cells;
}

prach_detector::configuration config_of(const std::string& cell) {
  prach_detector::configuration config = {};
  char format[3], set[13], preambles[256];
  double spacing_khz;
  unsigned length, last;
  if (sscanf(cell.c_str(),
             "format=%2s spacing=%lfkHz length=%u root=%u zcz=%u set=%12s preambles=%255s ports=%u",
             format, &spacing_khz, &length, &config.root_sequence_index,
             &config.zero_correlation_zone, set, preambles, &config.nof_rx_ports) != 8) {
    report_error("this is no cell: {}", cell);
  }
  config.format = to_prach_format_type(format);
  config.ra_scs = spacing_khz < 5    ? prach_subcarrier_spacing::kHz1_25
                  : spacing_khz < 15 ? prach_subcarrier_spacing::kHz5
                                     : to_ra_subcarrier_spacing(unsigned(1e3 * spacing_khz));
  config.restricted_set = restricted_set_config::UNRESTRICTED;
  if (sscanf(preambles, "%u-%u", &config.start_preamble_index, &last) == 1) {
    last = config.start_preamble_index;
  }
  config.nof_preamble_indices = last + 1 - config.start_preamble_index;
  if (config.format == prach_format_type::invalid || !is_scs_valid(config.ra_scs) ||
      (length != 139 && length != 839) || std::string(set) != "unrestricted" ||
      strchr(preambles, ',') != nullptr) {
    report_error("OCUDU takes an unrestricted set of length 139 or 839, up to 120 kHz, and one "
                 "range of preambles, but got: {}",
                 cell);
  }
  config.slot = slot_point(0, 0);
  return config;
}

/// Prints a cell's line, and tells whether the service gave every answer, and the right one.
bool check(const std::string& cell, const options& chosen, prach_detector_factory& ocudu,
           prach_detector& detector, const warpband::prach_counters& counters) {
  prach_detector::configuration config = config_of(cell);
  if (auto valid = ocudu.create_validator()->is_valid(config); !valid) {
    report_error("{}", valid.error());
  }
  // OCUDU's window is the shorter one.
  double reach_s =
      ocudu.create()->detect(*warpband::buffer_for(config), config).time_advance_max.to_seconds();
  std::vector<warpband::occasion> occasions = warpband::faded_ues(config, 0.9 * reach_s);
  // A running gNB's occasions keep the server awake, so the one that wakes it is not counted.
  detector.detect(*occasions.front().buffer, config);
  std::this_thread::sleep_for(std::chrono::milliseconds(10));

  std::vector<double> times_us(chosen.occasions);
  uint64_t offloaded = counters.offloaded, fallbacks = counters.fallbacks();
  unsigned wrong = 0;
  steady::time_point due = steady::now();
  for (size_t i = 0; i != times_us.size(); ++i, ++config.slot) {
    const warpband::occasion& sent = occasions[i % occasions.size()];
    due += std::chrono::microseconds(chosen.period_us);
    while (steady::now() < due) {
      if (chosen.sleeps) std::this_thread::sleep_until(due);
    }
    steady::time_point start = steady::now();
    prach_detection_result result = detector.detect(*sent.buffer, config);
    times_us[i] = std::chrono::duration<double, std::micro>(steady::now() - start).count();
    const auto& ues = result.preambles;
    wrong += ues.size() != 1 || ues[0].preamble_index != sent.preamble ||
             ues[0].time_advance.to_seconds() < sent.earliest_s ||
             ues[0].time_advance.to_seconds() > sent.latest_s;
  }

  ocudulog::flush();
  std::sort(times_us.begin(), times_us.end());
  auto quantile = [&](double share) { return times_us[std::ceil(share * times_us.size()) - 1]; };
  fmt::println("{}\n  occasions={} wrong={} offloaded={} fallbacks={} "
               "median={:.1f}us p99={:.1f}us p99.9={:.1f}us max={:.1f}us",
               cell, times_us.size(), wrong, counters.offloaded - offloaded,
               counters.fallbacks() - fallbacks, quantile(0.5), quantile(0.99), quantile(0.999),
               times_us.back());
  return wrong == 0 && counters.fallbacks() == fallbacks;
}

}  // namespace

int main(int count, char** words) {
  options chosen = read_options(count, words);
  std::vector<std::string> cells = read_cells(chosen.of_the_server);
  if (cells.empty()) cells.emplace_back(default_cell);

  ocudulog::fetch_basic_logger("PHY", true).set_level(ocudulog::basic_levels::warning);
  ocudulog::init();
  std::shared_ptr<prach_detector_factory> ocudu = create_prach_detector_factory_sw(
      create_dft_processor_factory(), create_prach_generator_factory_sw());
  warpband::prach_options settings;
  std::unique_ptr<prach_detector> detector =
      warpband::select_prach_detector_factory(ocudu, settings)->create();
  bool passed = true;
  for (const std::string& cell : cells) {
    passed &= check(cell, chosen, *ocudu, *detector, *settings.counters);
  }
  return !passed;
}
