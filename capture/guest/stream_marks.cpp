#include "capture/guest/stream_marks.hpp"

namespace ptxstep {
namespace {

/// Compares batch numbers, which wrap around.
bool has_reached(std::uint32_t mark, std::uint32_t number) {
  return static_cast<std::int32_t>(mark - number) >= 0;
}

template <typename T>
T take_spare(std::vector<T>& spares) {
  if (spares.empty()) {
    return {};
  }
  T spare = std::move(spares.back());
  spares.pop_back();
  return spare;
}

}  // namespace

ContextMarks::ContextMarks(CUdevice device) {
  try {
    copier.emplace();
    arena = std::make_unique<BackupArena>(device);
  } catch (const DriverError&) {
    // The GPU may be full. A snapshot then says what it lacks.
    arena.reset();
  }
}

std::size_t ContextMarks::take_words() {
  if (!free_words.empty()) {
    return take_spare(free_words);
  }
  if (words_used == page->words.size()) {
    throw UnsupportedError("the program launches on more than {} streams", words_used);
  }
  return words_used++;
}

StreamMarks::StreamMarks(std::shared_ptr<GpuStream> marked, ContextMarks& owner)
    : stream(std::move(marked)),
      context(owner),
      word(owner.take_words()),
      last_number(owner.page->words.at(word).started) {}

MarkedBatch& StreamMarks::add_batch() {
  return batches.emplace_back(MarkedBatch{.number = ++last_number,
                                          .submissions = take_spare(spare_lists),
                                          .arena = context.arena.get()});
}

[[gnu::hot]] void StreamMarks::keep_parameters(KernelCall& kernel, const LaunchCall* call) {
  if (kernel.function != nullptr) {
    kernel.parameter_bytes = take_spare(spare_parameters);
    call->copy_parameters(kernel.function->layout, kernel.parameter_bytes);
  }
}

void StreamMarks::finish_up_to(std::uint32_t number) {
  // A launch call that has not returned still belongs to the last batch.
  while (batches.size() > (calls == 0 ? 0U : 1U) && has_reached(number, batches.front().number)) {
    MarkedBatch& batch = batches.front();
    for (Submission& submission : batch.submissions) {
      if (submission.call.function != nullptr) {
        spare_parameters.push_back(std::move(submission.call.parameter_bytes));
      }
    }
    batch.submissions.clear();
    spare_lists.push_back(std::move(batch.submissions));
    if (batch.ended != nullptr) {
      context.free_events.push_back(batch.ended);
    }
    batches.pop_front();
  }
}

void StreamMarks::drop_finished() {
  const MarkWords& words = context.page->words.at(word);
  const std::uint32_t before_started = words.started - 1;
  const std::uint32_t finished = words.finished;
  // `finished` may be too stale to compare across a wrap, and is at most `before_started` + 1.
  finish_up_to(finished == before_started + 1 ? finished : before_started);
}

const MarkedBatch* StreamMarks::running() {
  drop_finished();
  return !batches.empty() &&
                 has_reached(context.page->words.at(word).started, batches.front().number)
             ? &batches.front()
             : nullptr;
}

}  // namespace ptxstep
