#pragma once

#include <deque>

#include "tests/stand_in/driver/context.hpp"
#include "tests/stand_in/driver/work.hpp"

namespace ptxstep::stand_in {

struct Capture;

/// The moment at which a stream has done so many of its steps.
struct Milestone {
  std::shared_ptr<Stream> stream;
  std::uint64_t steps = 0;

  bool is_reached() const;
};

using Milestones = std::vector<Milestone>;

/// A queue with a thread of its own.
class Stream : public std::enable_shared_from_this<Stream> {
 public:
  enum class Kind { Legacy, Blocking, NonBlocking };

  static std::shared_ptr<Stream> open(const std::shared_ptr<Context>& context, Kind kind);
  Stream(std::shared_ptr<Context> context, Kind kind);
  /// It still does what it was given.
  void close();

  Context& context() const { return *context_; }
  Kind kind() const { return kind_; }
  std::uint64_t id() const { return id_; }
  std::uint64_t steps_done() const { return steps_done_; }

  /// A GPU's queue is only so long, and a call that finds it full waits.
  void wait_for_room();
  /// A graph's launch is one step of several pieces of work.
  Milestone enqueue(std::vector<Work> work, Milestones after = {});
  Milestone enqueue(Work work) { return enqueue(std::vector{std::move(work)}); }
  Milestone end() { return {shared_from_this(), steps_done_ + steps_.size()}; }
  /// All that a step queued now would come after.
  Milestones earlier_work();

  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> captured_ends;  ///< What the next captured node depends on.

 private:
  struct Step {
    std::vector<Work> work;
    Milestones after;
  };

  void start_thread();
  void run_steps();

  std::shared_ptr<Context> context_;
  Kind kind_;
  std::uint64_t id_;
  std::deque<Step> steps_;
  std::uint64_t steps_done_ = 0;
  bool has_thread_ = false;
  bool is_closed_ = false;
};

using Streams = Handles<CUstream, Stream>;

/// Refuses the call after a fault.
std::shared_ptr<Stream> stream_named(CUstream handle);

/// Queues the work, or adds it to the graph that the stream is capturing.
void submit(CUstream handle, Work work);

Milestones all_work_in(const Context& context);
bool are_reached(const Milestones& milestones);
void wait_for(const Context& context, const Milestones& milestones);

}  // namespace ptxstep::stand_in
