#include "mantissa/train/interruption.h"

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

namespace mantissa::train {
namespace {

struct StopSignal {
  int number;
  const char* name;
  struct sigaction outer;
};

std::array<StopSignal, 3> stop_signals{{{SIGINT, "SIGINT"}, {SIGTERM, "SIGTERM"}, {SIGHUP, "SIGHUP"}}};
std::mutex guards_mutex;
int guards = 0;
std::atomic<int> noted_signal = 0;
std::atomic<bool> was_reported = false;

}  // namespace

InterruptionGuard::InterruptionGuard() {
  const std::lock_guard lock(guards_mutex);
  if (guards++ > 0) return;
  // A second signal must not force an exit, as timeout and mpirun send two.
  struct sigaction note {};
  note.sa_handler = [](int number) { noted_signal = number; };
  note.sa_flags = SA_RESTART;
  for (StopSignal& stop : stop_signals) {
    sigaction(stop.number, nullptr, &stop.outer);
    const bool is_under_nohup = stop.number == SIGHUP && stop.outer.sa_handler == SIG_IGN;
    if (!is_under_nohup) sigaction(stop.number, &note, nullptr);
  }
}

InterruptionGuard::~InterruptionGuard() {
  const std::lock_guard lock(guards_mutex);
  if (--guards > 0) return;
  for (const StopSignal& stop : stop_signals) sigaction(stop.number, &stop.outer, nullptr);
  const int number = noted_signal.exchange(0);
  if (!was_reported.exchange(false) && number != 0) std::raise(number);
}

bool is_interrupted() { return noted_signal != 0; }

void throw_if_interrupted() {
  for (const StopSignal& stop : stop_signals) {
    if (stop.number != noted_signal) continue;
    was_reported = true;
    throw Interrupted("stopped by ", stop.name);
  }
}

}  // namespace mantissa::train
