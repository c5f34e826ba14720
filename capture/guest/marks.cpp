#include "capture/guest/marks.hpp"

#include <algorithm>
#include <ranges>

namespace ptxstep {
namespace {

// A mark costs about 2 µs on the host and as much on the GPU, and a backup three times that. These
// rates limit their overheads to about 0.5% and 0.1%, unless launches are less than 50 µs apart.
constexpr std::size_t max_launches_in_a_batch = 8;
constexpr double marks_per_second = 2'500;
constexpr double backups_per_second = 200;

/// Marks take room in a stream's queue of about 1,000 entries, and a program may fill the queue
/// before it lets the first launch end.
constexpr std::size_t max_optional_marks_in_a_queue = 64;
constexpr std::size_t max_backups_in_a_queue = 192;

bool can_be_replayed(const Submission& submission) {
  return submission.call.function != nullptr && submission.call.function->id != 0;
}

const std::vector<Allocation>& variable_spans_of(const Submission& submission) {
  static const std::vector<Allocation>& none = *new std::vector<Allocation>;
  if (submission.is_chosen && submission.graph) {
    const Graph& graph = *submission.graph;
    return std::ranges::any_of(graph.functions_with_variables, &LoadedFunction::needs_backup)
               ? graph.variable_spans
               : none;
  }
  const LoadedFunction* function = submission.call.function;
  return function && (function->needs_backup() || submission.is_new) ? function->variable_spans
                                                                     : none;
}

/// Whether the stream's last batch can take another launch.
inline bool has_room_for(const StreamMarks& marks, bool is_replayable) {
  if (marks.batches.empty()) {
    return false;
  }
  const std::vector<Submission>& batch = marks.batches.back().submissions;
  return !batch.empty() && batch.size() < max_launches_in_a_batch && !batch.back().graph &&
         !batch.back().is_new && can_be_replayed(batch.back()) == is_replayable;
}

CUcontext context_for(const GpuStream& stream) {
  return stream.naming_context ? stream.naming_context : stream.context->handle;
}

}  // namespace

Marks::Marks(Streams& streams, const MemoryMap& memory)
    : mark_tokens_(4096, marks_per_second, 32),
      backup_tokens_(1024, backups_per_second, 4),
      streams_(streams),
      memory_(memory) {}

ContextMarks& Marks::marks_of(const GpuContext& context, Lock& lock) {
  if (!contexts_.contains(&context)) {
    // No kernel of this context is running yet, so loading code here does not wait.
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

StreamMarks& Marks::marks_of(const std::shared_ptr<GpuStream>& stream, Lock& lock) {
  if (open_ != nullptr && open_->stream == stream) {
    return *open_;
  }
  ContextMarks& context = marks_of(*stream->context, lock);
  if (!by_stream_.contains(stream.get())) {
    drop_finished_streams();
    by_stream_.emplace(stream.get(), std::make_unique<StreamMarks>(stream, context));
  }
  return *by_stream_.at(stream.get());
}

void Marks::drop_finished_streams() {
  std::erase_if(by_stream_, [&](const auto& entry) {
    StreamMarks& marks = *entry.second;
    // Nothing reports the end of a per-thread stream, and its entry is cheap to recreate.
    const bool is_done = (marks.stream->is_gone || marks.stream->is_per_thread()) &&
                         marks.batches.empty() && marks.users == 0 && !marks.is_overdue &&
                         &marks != open_;
    if (is_done) {
      marks.context.free_words.push_back(marks.word);
    }
    return is_done;
  });
}

[[gnu::noinline]] void Marks::close(StreamMarks& marks, Lock& lock) {
  if (marks.batches.empty() || marks.calls != 0 || marks.batches.back().ended != nullptr) {
    return;
  }
  std::vector<CUevent>& free_events = marks.context.free_events;
  CUevent event = free_events.empty() ? nullptr : free_events.back();
  free_events.resize(free_events.size() - (event ? 1 : 0));
  const std::uint32_t number = marks.batches.back().number;
  const GpuStream& stream = *marks.stream;
  ++marks.users;
  lock.unlock();
  bool is_recorded = false;
  if (const auto pinned = streams_.pin(); !stream.is_gone) {
    const ContextScope scope(context_for(stream));
    is_recorded = !is_being_captured(stream.handle) &&
                  (event != nullptr || driver().cuEventCreate.attempt(
                                           &event, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS) &&
                  driver().cuEventRecord.attempt(event, stream.handle) == CUDA_SUCCESS;
  }
  lock.lock();
  --marks.users;
  const auto batch =
      std::ranges::find(std::views::reverse(marks.batches), number, &MarkedBatch::number);
  if (is_recorded && batch != marks.batches.rend() && batch->ended == nullptr) {
    batch->ended = event;
  } else if (event != nullptr) {
    free_events.push_back(event);
  }
}

inline bool Marks::is_worth_joining(const StreamMarks& marks) {
  // Read the clock only once for each batch.
  return marks.batches.back().submissions.size() > 1 ||
         marks.batches.size() > max_optional_marks_in_a_queue || mark_tokens_.left() < 2;
}

bool Marks::can_join(const StreamMarks& marks, const Submission& submission) {
  if (open_ != &marks || submission.graph || submission.is_new ||
      !has_room_for(marks, can_be_replayed(submission))) {
    return false;
  }
  // A module's variables cannot be read after a fault, so they need a backup, which starts a batch.
  // If the queue is too long for that, a backup from the start of this batch has to do.
  if (const auto& variables = variable_spans_of(submission); !variables.empty()) {
    return marks.batches.size() > max_backups_in_a_queue &&
           std::ranges::all_of(variables, [&](const Allocation& span) {
             return std::ranges::count(marks.batches.back().backup.ranges, span.address,
                                       &BackedUpRange::address) != 0;
           });
  }
  return is_worth_joining(marks);
}

BackupArena::Backup Marks::plan_backup(const StreamMarks& marks, const Submission& submission) {
  if (!submission.is_chosen || !marks.context.arena) {
    return {};
  }
  std::vector<Allocation> wanted;
  if (submission.is_new || backup_tokens_.take_one()) {
    wanted = memory_.worth_backing_up(*submission.context,
                                      submission.graph
                                          ? submission.graph->targets
                                          : memory_.targets_of(submission.call.parameter_bytes),
                                      BackupArena::slot_size);
  }
  if (wanted.empty() && variable_spans_of(submission).empty()) {
    return {};
  }
  const auto last =
      std::ranges::find_if(std::views::reverse(marks.batches),
                           [](const MarkedBatch& each) { return each.backup.region != nullptr; });
  return marks.context.arena->plan(last == marks.batches.rend() ? nullptr : last->backup.region,
                                   variable_spans_of(submission), wanted);
}

void Marks::mark(StreamMarks& marks, Lock& lock) {
  mark_tokens_.spend(1);
  // A batch is neither moved nor destroyed until its launch call returns.
  MarkedBatch& batch = marks.batches.back();
  batch.transfers_before = transfers_;
  batch.backup = plan_backup(marks, batch.submissions.front());
  const std::uint32_t number = batch.number;
  const BackupArena* arena = batch.backup.region ? batch.arena : nullptr;
  const BackupArena::Backup backup = batch.backup;

  // Enqueuing blocks while the stream's queue is full, so release the lock first.
  lock.unlock();
  CUstream stream = marks.stream->handle;
  if (arena != nullptr && arena->copy(*marks.context.copier, backup, stream,
                                      marks.words_on_device(), number) == CUDA_SUCCESS) {
    return;
  }
  driver().cuStreamWriteValue32(stream, marks.words_on_device(), number, 0);
  if (arena != nullptr) {
    lock.lock();
    marks.batches.back().backup = {};
  }
}

StreamMarks& Marks::before_launch(const std::shared_ptr<GpuStream>& stream, Submission submission,
                                  const LaunchCall* call) {
  Lock lock(mutex_);
  StreamMarks& marks = marks_of(stream, lock);
  ++marks.users;
  // Record the other stream's event before this launch can make that stream wait for anything new.
  if (open_ != nullptr && open_ != &marks) {
    close(*std::exchange(open_, nullptr), lock);
  }
  // The driver serialises launch calls too. A slow call may be waiting for the GPU, so time out.
  const bool is_alone =
      marks.calls == 0 ||
      call_ended_.wait_for(lock, std::chrono::milliseconds(20), [&] { return marks.calls == 0; });
  const bool joins = !is_alone || can_join(marks, submission);
  if (open_ == &marks) {
    open_ = nullptr;
  }
  if (!joins) {
    marks.drop_finished();
    marks.add_batch();
  }
  marks.begin_call(other_work_);
  marks.batches.back().is_unordered |= !is_alone;
  marks.keep_parameters(marks.batches.back().submissions.emplace_back(std::move(submission)).call,
                        call);
  if (!joins) {
    mark(marks, lock);
  }
  return marks;
}

[[gnu::hot]] StreamMarks* Marks::join_open_batch(const LaunchCall& call, CUcontext current,
                                                 const LoadedFunction& function, Caller& caller,
                                                 LaunchCounter& counter) {
  const std::lock_guard lock(mutex_);
  if (open_ == nullptr || open_->calls != 0 || !open_->stream->is_named_by(call.stream, current) ||
      open_->stream->context != function.context || !has_room_for(*open_, true) ||
      !is_worth_joining(*open_)) {
    return nullptr;
  }
  StreamMarks& marks = *std::exchange(open_, nullptr);
  ++marks.users;
  marks.begin_call(other_work_);
  Submission& submission = marks.batches.back().submissions.emplace_back(
      Submission{.call = {.handle = call.function,
                          .identity = {function.name, true},
                          .function = &function,
                          .shape = call.shape,
                          .has_preferred_cluster = call.has_preferred_cluster},
                 .caller = std::move(caller),
                 .context = function.context,
                 .stack_bytes = function.context->stack_bytes.load(std::memory_order_relaxed)});
  counter.count(submission);
  marks.keep_parameters(submission.call, &call);
  return &marks;
}

[[gnu::hot]] void Marks::after_launch(StreamMarks& marks, bool was_refused) {
  Lock lock(mutex_);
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

void Marks::before_other_work(bool can_fault) {
  Lock lock(mutex_);
  ++other_work_;
  transfers_ += can_fault ? 1 : 0;
  if (open_ != nullptr) {
    close(*std::exchange(open_, nullptr), lock);
  }
}

/// Drops the first batch if the driver says that it has ended. Returns the query's result.
CUresult Marks::ask_about(StreamMarks& marks, Lock& lock) {
  const GpuStream& stream = *marks.stream;
  const std::uint32_t number = marks.batches.front().number;
  const std::uint64_t changes = marks.changes;
  CUevent ended = marks.batches.front().ended;
  const bool is_last = marks.batches.size() == 1;
  lock.unlock();
  CUresult result = CUDA_ERROR_NOT_READY;
  if (const auto pinned = streams_.pin(); !stream.context->is_gone) {
    const bool can_ask_stream = ended == nullptr && is_last && !stream.is_gone &&
                                !stream.is_per_thread() && !streams_.has_captures();
    const ContextScope scope(can_ask_stream ? context_for(stream) : stream.context->handle);
    if (can_ask_stream && !is_being_captured(stream.handle)) {
      result = driver().cuStreamQuery.attempt(stream.handle);
    } else {
      result = driver().cuEventQuery.attempt(ended ? ended : marks.context.probe.get());
      result = ended == nullptr && result == CUDA_SUCCESS ? CUDA_ERROR_NOT_READY : result;
    }
  }
  lock.lock();
  if (result != CUDA_SUCCESS) {
    return result;
  }
  if (ended != nullptr || (marks.calls == 0 && marks.changes == changes)) {
    marks.finish_up_to(number);
    return result;
  }
  // A launch call can take long before it gives the GPU anything, as when it compiles PTX.
  marks.running_since = GuestClock::now();
  return CUDA_ERROR_NOT_READY;
}

std::optional<Finding> Marks::poll() {
  const RelaxedCapture relaxed;
  Lock lock(mutex_);
  std::optional<Finding> fault;
  // An entry with users stays in the map, so the iterator stays valid while the lock is released.
  for (auto each = by_stream_.begin(); each != by_stream_.end() && !fault; ++each) {
    StreamMarks& marks = *each->second;
    ++marks.users;
    marks.drop_finished();
    CUresult result = CUDA_SUCCESS;
    for (std::size_t left = marks.batches.size();
         left > 0 && result == CUDA_SUCCESS && !marks.batches.empty(); --left) {
      result = ask_about(marks, lock);
    }
    --marks.users;
    fault = fault_from(result);
  }
  return fault;
}

bool Marks::will_back_up(DeviceAddress address) {
  const std::lock_guard lock(mutex_);
  for (const auto& [stream, marks] : by_stream_) {
    for (const MarkedBatch& batch : marks->batches) {
      if (std::ranges::count(batch.backup.ranges, address, &BackedUpRange::address) != 0) {
        return true;
      }
    }
  }
  return false;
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
    // Only the driver can say whether a stream's last batch still runs.
    const bool is_certain =
        batch->ended != nullptr || marks->batches.size() > 1 ||
        (!stream->is_per_thread() && !stream->is_gone && !streams_.has_captures());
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
      running.emplace_back(*batch, marks->context.probe.get());
      running.back().first.is_followed_by_transfer =
          batch->transfers_before !=
          (marks->batches.size() > 1 ? marks->batches[1].transfers_before : transfers_);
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
      marks->drop_finished();
      has_lost_launches_ = has_lost_launches_ || !marks->batches.empty();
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
