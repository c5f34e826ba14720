#include "tests/stand_in/driver/streams.hpp"

#include <algorithm>
#include <csignal>
#include <thread>

#include "tests/stand_in/driver/entry.hpp"
#include "tests/stand_in/driver/kernel_runner.hpp"
#include "tests/stand_in/driver/stream_capture.hpp"

namespace ptxstep::stand_in {
namespace {

constexpr std::size_t max_queued_steps = 1024;

struct Performer {
  Context& context;
  KernelRunner runner;

  void operator()(const NoWork& /*nothing*/) const {}
  void operator()(const KernelWork& kernel) { runner.run(kernel, context); }
  void operator()(const CopyWork& copy) const { perform(copy); }
  void operator()(const CUDA_MEMSET_NODE_PARAMS& fill) const { perform(fill); }
  void operator()(const MemoryOperations& batch) const { perform(batch, context); }
  void operator()(const Bookkeeping& bookkeeping) const { bookkeeping.change(); }
  void operator()(const CUDA_HOST_NODE_PARAMS& host) const {
    const Unlocked unlocked;
    host.fn(host.userData);
  }
};

std::shared_ptr<Stream> own_stream_of_thread(const std::shared_ptr<Context>& context) {
  // A number, since a thread may call the driver after its objects have been destroyed.
  thread_local std::uint64_t own_id = 0;
  const auto found = std::ranges::find(context->streams, own_id, &Stream::id);
  auto stream =
      found != context->streams.end() ? *found : Stream::open(context, Stream::Kind::Blocking);
  own_id = stream->id();
  return stream;
}

std::uint64_t next_stream_id() {
  static std::uint64_t last = 0;
  return ++last;
}

}  // namespace

bool Milestone::is_reached() const { return stream->steps_done() >= steps; }

std::shared_ptr<Stream> Stream::open(const std::shared_ptr<Context>& context, Kind kind) {
  std::erase_if(context->streams,
                [](const auto& stream) { return stream->is_closed_ && stream->steps_.empty(); });
  return context->streams.emplace_back(std::make_shared<Stream>(context, kind));
}

Stream::Stream(std::shared_ptr<Context> context, Kind kind)
    : context_(std::move(context)), kind_(kind), id_(next_stream_id()) {}

void Stream::close() {
  is_closed_ = true;
  announce_change();
}

void Stream::wait_for_room() {
  if (steps_.size() >= max_queued_steps) {
    context_->wait_for([&] { return steps_.size() < max_queued_steps; });
  }
}

Milestones Stream::earlier_work() {
  Milestones earlier;
  for (const auto& other : context_->streams) {
    const bool is_tied = (kind_ == Kind::Legacy && other->kind_ == Kind::Blocking) ||
                         (kind_ == Kind::Blocking && other->kind_ == Kind::Legacy);
    if ((is_tied || other.get() == this) && !other->steps_.empty()) {
      earlier.push_back(other->end());
    }
  }
  return earlier;
}

Milestone Stream::enqueue(std::vector<Work> work, Milestones after) {
  std::ranges::move(earlier_work(), std::back_inserter(after));
  steps_.push_back({std::move(work), std::move(after)});
  if (!std::exchange(has_thread_, true)) {
    start_thread();
  }
  announce_change();
  return end();
}

void Stream::start_thread() {
  // Signals are for the program's own threads.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread([self = shared_from_this()]() mutable {
    const Locked lock;
    self->run_steps();
    self.reset();
  }).detach();
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Stream::run_steps() {
  Performer performer{*context_};
  try {
    while (true) {
      wait_until([&] {
        return context_->has_failed() ||
               (steps_.empty() ? is_closed_ : are_reached(steps_.front().after));
      });
      if (steps_.empty() || context_->has_failed()) {
        return;
      }
      for (const Work& work : steps_.front().work) {
        std::visit(performer, work);
        if (context_->has_failed()) {
          return;
        }
      }
      steps_.pop_front();
      ++steps_done_;
      announce_change();
    }
  } catch (const Refusal& fault) {
    context_->fail(fault.result);
  } catch (const std::exception& error) {
    give_up(error.what());
  }
}

std::shared_ptr<Stream> stream_named(CUstream handle) {
  if (handle == CU_STREAM_PER_THREAD || (handle == nullptr && uses_per_thread_stream())) {
    return own_stream_of_thread(working_context());
  }
  if (handle == CU_STREAM_LEGACY || handle == nullptr) {
    return working_context()->legacy_stream;
  }
  auto stream = the<Streams>().at(handle);
  stream->context().check();
  return stream;
}

void submit(CUstream handle, Work work) {
  const auto stream = stream_named(handle);
  if (stream->capture) {
    add_captured_node(*stream, std::move(work));
    return;
  }
  refuse_if_tied_to_capture(*stream);
  stream->wait_for_room();
  stream->enqueue(std::move(work));
}

Milestones all_work_in(const Context& context) {
  Milestones ends(context.streams.size());
  std::ranges::transform(context.streams, ends.begin(), &Stream::end);
  return ends;
}

bool are_reached(const Milestones& milestones) {
  return std::ranges::all_of(milestones, &Milestone::is_reached);
}

void wait_for(const Context& context, const Milestones& milestones) {
  context.wait_for([&] { return are_reached(milestones); });
}

}  // namespace ptxstep::stand_in
