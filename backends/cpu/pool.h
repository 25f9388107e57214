// Threads that outlive launches. The caller always works too, and never waits for a thread that has not joined in.
#pragma once

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace tritium {

using Clock = std::chrono::steady_clock;

class Pool {
 public:
  // Threads do not survive a fork, so the child abandons its parent's pool. No pool is ever destroyed.
  static Pool& get() {
    static Pool* pool = (pthread_atfork(nullptr, nullptr, [] { pool = new Pool; }), new Pool);
    return *pool;
  }

  // Calls `work` on this thread and on up to `helpers` others, or on none if another launch has the pool.
  void run(int helpers, const std::function<void()>& work) {
    std::unique_lock turn(turn_, std::try_to_lock);
    if (!turn) return work();
    {
      std::lock_guard lock(mutex_);
      for (; threads_ < helpers; ++threads_) std::thread([this] { serve(); }).detach();
      work_ = &work;
      vacancies_ = helpers;
      ++round_;
    }
    offered_.notify_all();
    work();
    std::unique_lock lock(mutex_);
    vacancies_ = 0;
    wait(lock, finished_, [this] { return busy_ == 0; });
  }

 private:
  // Long enough to bridge back-to-back launches, and short enough to leave the cores to whatever runs next.
  static constexpr std::chrono::microseconds kSpin{50};

  template <class Ready>
  static void wait(std::unique_lock<std::mutex>& lock, std::condition_variable& signal, Ready ready) {
    lock.unlock();
    for (auto end = Clock::now() + kSpin; !ready() && Clock::now() < end;) {
    }
    lock.lock();
    signal.wait(lock, ready);
  }

  void serve() {
    std::unique_lock lock(mutex_);
    for (uint64_t seen = 0;;) {
      wait(lock, offered_, [&] { return round_ != seen; });
      seen = round_;
      if (vacancies_ == 0) continue;
      --vacancies_;
      ++busy_;
      lock.unlock();
      (*work_)();
      lock.lock();
      if (--busy_ == 0) finished_.notify_one();
    }
  }

  std::mutex turn_, mutex_;
  std::condition_variable offered_, finished_;
  const std::function<void()>* work_ = nullptr;
  int threads_ = 0, vacancies_ = 0;
  std::atomic<int> busy_ = 0;
  std::atomic<uint64_t> round_ = 0;
};

}  // namespace tritium
