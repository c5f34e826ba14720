#include "capture/guest/marks.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

// A mark takes about 1.3 µs of the host's time and 2 µs of the GPU's, and a backup about three
// times that. These rates hold the two to about 2% and 0.5%, unless launches come more often than
// one in 25 µs.
constexpr std::size_t most_launches_in_a_batch = 4;
constexpr double marks_per_second = 10'000;
constexpr double backups_per_second = 1'000;

/// The numbers wrap around.
bool has_reached(std::uint32_t mark, std::uint32_t number) {
  return static_cast<std::int32_t>(mark - number) >= 0;
}

bool can_be_replayed(const Submission& submission) {
  return submission.call.function && submission.call.function->id != 0;
}

const std::vector<Allocation>& variable_spans_of(const Submission& submission) {
  static const std::vector<Allocation>& none = *new std::vector<Allocation>;
  if (submission.is_chosen && submission.graph) {
    return submission.graph->variable_spans;
  }
  return submission.call.function ? submission.call.function->variable_spans : none;
}

}  // namespace

/// The numbers of the last batch that began, and of the last that is marked as ended.
struct MarkWords {
  std::atomic<std::uint32_t> started = 0;
  std::atomic<std::uint32_t> finished = 0;
};

/// A whole number of pages, so that pinning it pins nothing of the program's.
struct alignas(64 * kib) MarkPage {
  std::array<MarkWords, 64 * kib / sizeof(MarkWords)> words;
};

/// The page is the guest's own memory, so it can still be read once the context has gone. For the
/// same reason none of this is ever destroyed.
struct Marks::ContextMarks {
  std::unique_ptr<MarkPage> page = std::make_unique<MarkPage>();
  Owned<void*> registration = register_host_memory(std::as_writable_bytes(std::span(page->words)));
  CUdeviceptr page_on_device = device_address_of(page.get());
  std::size_t words_used = 0;
  std::vector<std::size_t> free_words;
  /// Nothing is ever recorded in it, so asking about it tells only of a fault.
  Owned<CUevent> probe = make_event(CU_EVENT_DISABLE_TIMING);
  std::optional<CopyKernel> copier;
  std::unique_ptr<BackupArena> arena;

  explicit ContextMarks(CUdevice device) {
    try {
      copier.emplace();
      arena = std::make_unique<BackupArena>(device);
    } catch (const DriverError&) {
      // The GPU may be full. A snapshot then says what it lacks.
      arena.reset();
    }
  }
};

struct Marks::StreamMarks {
  std::shared_ptr<GpuStream> stream;
  ContextMarks* context = nullptr;
  std::size_t word = 0;

  std::deque<MarkedBatch> batches;  ///< Those that are not known to have finished.
  std::uint32_t last_number = 0;
  std::uint64_t changes = 0;
  int calls = 0;  ///< The program's launches in this stream that have not returned.
  int users = 0;  ///< The threads that hold it while they do not hold the lock.
  std::uint64_t other_work_at_launch = 0;

  // The watchdog's.
  std::optional<std::uint32_t> waited_for;
  GuestClock::time_point running_since;
  bool is_overdue = false;

  const MarkWords& words() const { return context->page->words.at(word); }
  CUdeviceptr words_on_device() const { return context->page_on_device + word * sizeof(MarkWords); }

  void drop_finished() {
    const std::uint32_t started = words().started;
    const std::uint32_t finished = words().finished;
    while (!batches.empty() && (batches.size() > 1 || calls == 0) &&
           (has_reached(finished, batches.front().number) ||
            has_reached(started, batches.front().number + 1))) {
      batches.pop_front();
    }
  }

  const MarkedBatch* running() {
    drop_finished();
    return !batches.empty() && has_reached(words().started, batches.front().number)
               ? &batches.front()
               : nullptr;
  }
};

Marks::Marks(Streams& streams, const MemoryMap& memory)
    : streams_(streams),
      memory_(memory),
      mark_allowance_(4096, marks_per_second, 256),
      backup_allowance_(1024, backups_per_second, 16) {}

Marks::~Marks() = default;

Marks::ContextMarks& Marks::marks_of(const GpuContext& context,
                                     std::unique_lock<std::mutex>& lock) {
  if (!contexts_.contains(&context)) {
    // No kernel of this context is running yet, so loading code here waits for none.
    lock.unlock();
    const std::lock_guard setting_up(setup_mutex_);
    lock.lock();
    if (!contexts_.contains(&context)) {
      lock.unlock();
      const RelaxedCapture relaxed;
      const ContextScope scope(context.handle);
      auto made = std::make_unique<ContextMarks>(context.device);
      lock.lock();
      contexts_[&context] = std::move(made);
    }
  }
  return *contexts_.at(&context);
}

Marks::StreamMarks& Marks::marks_of(const std::shared_ptr<GpuStream>& stream,
                                    std::unique_lock<std::mutex>& lock) {
  if (open_ != nullptr && open_->stream == stream) {
    return *open_;
  }
  ContextMarks& context = marks_of(*stream->context, lock);
  if (!by_stream_.contains(stream.get())) {
    drop_finished_streams();
    if (context.free_words.empty() && context.words_used == context.page->words.size()) {
      throw UnsupportedError("the program launches on more than {} streams", context.words_used);
    }
    if (context.free_words.empty()) {
      context.free_words.push_back(context.words_used++);
    }
    auto made =
        std::make_unique<StreamMarks>(StreamMarks{stream, &context, context.free_words.back()});
    context.free_words.pop_back();
    made->last_number = made->words().started;
    by_stream_[stream.get()] = std::move(made);
  }
  return *by_stream_.at(stream.get());
}

void Marks::drop_finished_streams() {
  std::erase_if(by_stream_, [&](const auto& entry) {
    StreamMarks& marks = *entry.second;
    marks.drop_finished();
    const bool is_done = marks.stream->is_gone && marks.batches.empty() && marks.users == 0 &&
                         !marks.is_overdue && &marks != open_;
    if (is_done) {
      marks.context->free_words.push_back(marks.word);
    }
    return is_done;
  });
}

void Marks::close(StreamMarks& marks, std::unique_lock<std::mutex>& lock) {
  if (marks.batches.empty() || marks.calls != 0 || marks.batches.back().is_closed) {
    return;
  }
  marks.batches.back().is_closed = true;
  const std::uint32_t number = marks.batches.back().number;
  const GpuStream& stream = *marks.stream;
  ++marks.users;
  lock.unlock();
  if (const auto pinned = streams_.pin(); !stream.is_gone) {
    const ContextScope scope(stream.naming_context ? stream.naming_context
                                                   : stream.context->handle);
    if (!is_being_captured(stream.handle)) {
      driver().cuStreamWriteValue32.attempt(
          stream.handle, marks.words_on_device() + offsetof(MarkWords, finished), number, 0);
    }
  }
  lock.lock();
  --marks.users;
}

bool Marks::can_join(const StreamMarks& marks, const Submission& submission) {
  if (open_ != &marks || marks.batches.empty()) {
    return false;
  }
  const std::vector<Submission>& batch = marks.batches.back().submissions;
  // A module's variables cannot be read after a fault, so they need a backup, which is a mark too.
  return !batch.empty() && batch.size() < most_launches_in_a_batch && !submission.graph &&
         !batch.back().graph && can_be_replayed(submission) == can_be_replayed(batch.back()) &&
         variable_spans_of(submission).empty() && mark_allowance_.left() < 1;
}

void Marks::start_batch(StreamMarks& marks, Submission submission,
                        std::unique_lock<std::mutex>& lock) {
  mark_allowance_.spend(1);
  ContextMarks& context = *marks.context;
  BackupArena::Backup backup;
  if (submission.is_chosen && context.arena) {
    std::vector<Allocation> wanted;
    if (backup_allowance_.take_one()) {
      wanted = memory_.worth_backing_up(*submission.context,
                                        submission.graph
                                            ? submission.graph->targets
                                            : memory_.targets_of(submission.call.parameter_bytes),
                                        BackupArena::slot_size);
    }
    if (!wanted.empty() || !variable_spans_of(submission).empty()) {
      const auto last = std::find_if(marks.batches.rbegin(), marks.batches.rend(),
                                     [](const MarkedBatch& each) { return each.backup.region; });
      backup = context.arena->plan(last == marks.batches.rend() ? nullptr : last->backup.region,
                                   variable_spans_of(submission), wanted);
    }
  }
  if (!marks.batches.empty()) {
    marks.batches.back().is_closed = true;
  }
  const std::uint32_t number = ++marks.last_number;
  MarkedBatch& batch = marks.batches.emplace_back(
      MarkedBatch{.number = number, .backup = backup, .arena = context.arena.get()});
  batch.submissions.reserve(most_launches_in_a_batch);
  batch.submissions.push_back(std::move(submission));
  const BackupArena* arena = context.arena.get();

  // A stream that is full takes no more until the GPU has made room.
  lock.unlock();
  CUstream stream = marks.stream->handle;
  const bool is_backed_up =
      backup.region &&
      arena->copy(*context.copier, backup, stream, marks.words_on_device(), number) == CUDA_SUCCESS;
  if (!is_backed_up) {
    driver().cuStreamWriteValue32(stream, marks.words_on_device(), number, 0);
  }
  if (backup.region && !is_backed_up) {
    lock.lock();
    marks.batches.back().backup = {};
  }
}

Marks::StreamMarks& Marks::before_launch(const std::shared_ptr<GpuStream>& stream,
                                         Submission submission) {
  std::unique_lock lock(mutex_);
  StreamMarks& marks = marks_of(stream, lock);
  ++marks.users;
  // The mark goes in before this launch can make the other stream wait for anything new.
  if (open_ != nullptr && open_ != &marks) {
    close(*std::exchange(open_, nullptr), lock);
  }
  // The driver takes one launch at a time too. One that is slow may be waiting for the GPU.
  const bool is_alone =
      marks.calls == 0 ||
      call_ended_.wait_for(lock, std::chrono::milliseconds(20), [&] { return marks.calls == 0; });
  const bool joins = !is_alone || can_join(marks, submission);
  if (open_ == &marks) {
    open_ = nullptr;
  }
  if (!joins) {
    marks.drop_finished();
  }
  ++marks.calls;
  ++marks.changes;
  marks.other_work_at_launch = other_work_;
  if (joins) {
    marks.batches.back().is_unordered |= !is_alone;
    marks.batches.back().submissions.push_back(std::move(submission));
  } else {
    start_batch(marks, std::move(submission), lock);
  }
  return marks;
}

void Marks::after_launch(StreamMarks& marks, bool was_refused) {
  std::unique_lock lock(mutex_);
  if (was_refused && !marks.batches.empty() && !marks.batches.back().is_unordered) {
    marks.batches.back().submissions.pop_back();
  }
  ++marks.changes;
  if (--marks.calls == 0) {
    call_ended_.notify_one();
    // No other thread could close a per-thread stream's batch.
    if (marks.stream->is_per_thread() || marks.other_work_at_launch != other_work_ ||
        open_ != nullptr) {
      close(marks, lock);
    } else {
      open_ = &marks;
    }
  }
  --marks.users;
}

void Marks::before_other_work() {
  std::unique_lock lock(mutex_);
  ++other_work_;
  if (open_ != nullptr) {
    close(*std::exchange(open_, nullptr), lock);
  }
}

std::optional<Finding> Marks::poll() {
  struct Question {
    StreamMarks* marks = nullptr;
    std::uint64_t changes = 0;
    bool is_idle = false;
  };
  std::vector<Question> questions;
  std::unique_lock lock(mutex_);
  for (const auto& [stream, marks] : by_stream_) {
    marks->drop_finished();
    if (!marks->batches.empty()) {
      ++marks->users;
      questions.push_back({marks.get(), marks->changes});
    }
  }
  lock.unlock();

  const RelaxedCapture relaxed;
  std::optional<Finding> fault;
  for (Question& question : questions) {
    const GpuStream& stream = *question.marks->stream;
    const auto pinned = streams_.pin();
    if (stream.context->is_gone || fault) {
      continue;
    }
    const bool can_ask = !stream.is_gone && !stream.is_per_thread() && !streams_.has_captures();
    const ContextScope scope(can_ask && stream.naming_context ? stream.naming_context
                                                              : stream.context->handle);
    const CUresult result =
        can_ask && !is_being_captured(stream.handle)
            ? driver().cuStreamQuery.attempt(stream.handle)
            : driver().cuEventQuery.attempt(question.marks->context->probe.get());
    question.is_idle = can_ask && result == CUDA_SUCCESS && !is_being_captured(stream.handle);
    fault = fault_from(result);
  }

  lock.lock();
  for (const auto& [marks, changes, is_idle] : questions) {
    --marks->users;
    if (is_idle && marks->calls == 0 && marks->changes == changes) {
      marks->batches.clear();
    } else if (is_idle) {
      // A launch call can take long before it gives the GPU anything, as when it compiles PTX.
      marks->running_since = GuestClock::now();
    }
  }
  return fault;
}

std::optional<std::uint64_t> Marks::oldest_unfinished(const GpuContext* context) {
  const std::lock_guard lock(mutex_);
  std::optional<std::uint64_t> oldest;
  for (const auto& [stream, marks] : by_stream_) {
    marks->drop_finished();
    const auto first = std::ranges::find_if(
        marks->batches, [](const MarkedBatch& batch) { return !batch.submissions.empty(); });
    if (first != marks->batches.end() && (context == nullptr || stream->context == context)) {
      oldest = std::min(oldest.value_or(UINT64_MAX), first->submissions.front().sequence);
    }
  }
  return oldest;
}

bool Marks::has_stalled() {
  const std::lock_guard lock(mutex_);
  bool has_stalled = false;
  for (const auto& [stream, marks] : by_stream_) {
    const bool is_running = marks->running() != nullptr;
    const auto oldest =
        marks->batches.empty() ? std::nullopt : std::optional(marks->batches.front().number);
    const bool is_unmoved = std::exchange(marks->waited_for, oldest) == oldest;
    has_stalled = has_stalled || (oldest && is_unmoved);
    if (!is_running || !is_unmoved) {
      marks->running_since = GuestClock::now();
      marks->is_overdue = false;
    }
  }
  return has_stalled;
}

std::vector<MarkedBatch> Marks::take_overdue(double seconds) {
  const std::lock_guard lock(mutex_);
  std::vector<StreamMarks*> slow;
  bool is_any_overdue = false;
  for (const auto& [stream, marks] : by_stream_) {
    const MarkedBatch* batch = marks->running();
    if (batch == nullptr || batch->number != marks->waited_for || batch->submissions.empty()) {
      continue;
    }
    // Only the driver can say whether a batch with no mark after it still runs.
    const bool is_certain = batch->is_closed || (!stream->is_per_thread() && !stream->is_gone &&
                                                 !streams_.has_captures());
    const double taken = is_certain ? seconds_since(marks->running_since) : 0;
    if (taken > seconds / 2) {
      slow.push_back(marks.get());
    }
    const double allowed = seconds * static_cast<double>(batch->submissions.size());
    is_any_overdue = is_any_overdue || (taken > allowed && !marks->is_overdue);
  }
  std::vector<MarkedBatch> batches;
  for (StreamMarks* marks : is_any_overdue ? slow : std::vector<StreamMarks*>()) {
    overdue_ += std::exchange(marks->is_overdue, true) ? 0 : 1;
    batches.push_back(marks->batches.front());
  }
  return batches;
}

bool Marks::has_overdue_ended() {
  const std::lock_guard lock(mutex_);
  const auto still_overdue =
      std::ranges::count_if(by_stream_, [](const auto& entry) { return entry.second->is_overdue; });
  if (std::cmp_equal(still_overdue, overdue_)) {
    return false;
  }
  overdue_ = 0;
  for (const auto& [stream, marks] : by_stream_) {
    if (std::exchange(marks->is_overdue, false)) {
      marks->running_since = GuestClock::now();
    }
  }
  return true;
}

std::vector<MarkedBatch> Marks::in_flight() {
  std::vector<std::pair<MarkedBatch, CUevent>> running;
  std::unique_lock lock(mutex_);
  for (const auto& [stream, marks] : by_stream_) {
    if (const MarkedBatch* batch = marks->running(); batch && !batch->submissions.empty()) {
      running.emplace_back(*batch, marks->context->probe.get());
    }
  }
  lock.unlock();
  std::vector<MarkedBatch> batches;
  for (auto& [batch, probe] : running) {
    const auto pinned = streams_.pin();
    if (!batch.submissions.front().context->is_gone &&
        driver().cuEventQuery.attempt(probe) != CUDA_SUCCESS) {
      batches.push_back(std::move(batch));
    }
  }
  return batches;
}

void Marks::forget_context(const GpuContext& context) {
  const std::lock_guard lock(mutex_);
  for (const auto& [stream, marks] : by_stream_) {
    if (stream->context == &context) {
      marks->batches.clear();
    }
  }
  if (const auto found = contexts_.find(&context); found != contexts_.end()) {
    forgotten_.push_back(std::move(found->second->arena));
  }
}

void Marks::free_forgotten() {
  std::unique_lock lock(mutex_);
  const auto arenas = std::exchange(forgotten_, {});
  lock.unlock();
}

}  // namespace ptxstep
