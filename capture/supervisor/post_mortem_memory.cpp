#include "capture/supervisor/post_mortem_memory.hpp"

#include <algorithm>

namespace ptxstep {
namespace {

bool is_read_on_host(const Allocation& piece) {
  return piece.kind != MemoryKind::Device && piece.source != MemorySource::Mapping;
}

}  // namespace

PostMortemReader::PostMortemReader(GuestChannel& guest, int device, const Environment& environment)
    : guest_(guest) {
  try {
    worker_.emplace(device, false, environment);
    worker_->call({{"op", "open window"}}, {}, guest.window_file().descriptor());
  } catch (const Error& error) {
    worker_.reset();
    worker_problem_ = fmt::format("no other process could use the GPU ({})", error.what());
  }
}

PostMortemReader::Opened PostMortemReader::import(const Allocation& piece) {
  if (!worker_) {
    return {.problem = worker_problem_};
  }
  try {
    guest_.send({{"ask", "export"}, {"id", piece.id}});
    Message exported = guest_.receive();
    if (exported.header.contains("refused")) {
      return {.problem = exported.header.at("refused")};
    }
    exported.header["op"] = "import";
    const Json reply =
        worker_->call(exported.header, exported.payload, exported.file.descriptor()).header;
    return reply.contains("refused") ? Opened{.problem = reply.at("reason")}
                                     : Opened{{reply.at("address")}};
  } catch (const GuestGoneError& error) {
    return {.problem = error.what()};
  }
}

void PostMortemReader::open(const Allocation& piece) {
  if (!is_read_on_host(piece) && !opened_.contains(piece.id)) {
    opened_[piece.id] = import(piece);
  }
}

std::string PostMortemReader::read_on_host(const Allocation& piece, std::uint64_t offset,
                                           std::uint64_t size, const PageSink& sink) {
  for (std::uint64_t done = 0; done < size; done += PageWindow::size) {
    const ByteSpan part = guest_.window().bytes().first(std::min(PageWindow::size, size - done));
    try {
      guest_.send({{"ask", "read host"},
                   {"id", piece.id},
                   {"offset", offset + done},
                   {"size", part.size()}});
      if (const Json reply = guest_.receive().header; reply.contains("refused")) {
        return reply.at("refused");
      }
    } catch (const GuestGoneError& error) {
      return error.what();
    }
    std::vector<PageView> pages;
    for (std::uint64_t at = 0; at < part.size(); at += page_size) {
      pages.push_back(
          {(done + at) / page_size, part.subspan(at, std::min(page_size, part.size() - at))});
    }
    sink(pages);
  }
  return {};
}

std::string PostMortemReader::read(const Allocation& piece, std::uint64_t offset,
                                   std::uint64_t size, const PageSink& sink) {
  if (is_read_on_host(piece)) {
    return read_on_host(piece, offset, size, sink);
  }
  open(piece);
  const Opened& opened = opened_.at(piece.id);
  if (!opened.problem.empty()) {
    return opened.problem;
  }
  worker_->send(
      {{"op", "read to window"}, {"address", opened.address.value + offset}, {"size", size}});
  guest_.window().take_pages(*worker_, size, [&](std::span<const PageView> pages) {
    sink(pages);
    guest_.keep_waiting();
  });
  return {};
}

const BackedUpRange* PostMortemMemory::backup_of(DeviceAddress address, std::uint64_t size) const {
  const auto found = std::ranges::find_if(backup_, [&](const BackedUpRange& range) {
    return fits_within(address - range.address, size, range.size);
  });
  return found == backup_.end() ? nullptr : &*found;
}

std::string PostMortemMemory::read_changed(const Allocation& allocation, bool is_first,
                                           const PageSink& sink) {
  // What a graph allocates holds nothing when the graph begins.
  if (!is_first || allocation.source == MemorySource::GraphScratch) {
    return {};
  }
  if (const BackedUpRange* range = backup_of(allocation.address, allocation.size)) {
    return reader_.read(arena_, range->offset + (allocation.address - range->address),
                        allocation.size, sink);
  }
  if (const auto known = known_.find(allocation.address);
      known != known_.end() && known->second.size() == allocation.size) {
    const PageView page{0, known->second};
    sink({&page, 1});
    return {};
  }
  if (allocation.source == MemorySource::Variable) {
    return "a module's variable cannot be read after a fault";
  }
  return read_pieces(allocation, sink);
}

/// A pool's block may start anywhere in a mapping, so one of its pages may lie in two mappings.
std::string PostMortemMemory::read_pieces(const Allocation& allocation, const PageSink& sink) {
  Bytes shared_page;
  for (const Allocation& piece : table_.pieces_of(allocation)) {
    std::uint64_t at = std::max(piece.address, allocation.address) - allocation.address;
    const std::uint64_t end = std::min(piece.end(), allocation.end()) - allocation.address;
    const std::uint64_t end_of_pages = end == allocation.size ? end : align_down(end, page_size);
    while (at < end) {
      const std::uint64_t first_page = at / page_size;
      const bool is_shared = at % page_size != 0 || at >= end_of_pages;
      const std::uint64_t stop =
          is_shared ? std::min(end, (first_page + 1) * page_size) : end_of_pages;
      if (is_shared) {
        shared_page.resize(stop - first_page * page_size);
      }
      const auto take = [&](std::span<const PageView> pages) {
        std::vector<PageView> moved(pages.begin(), pages.end());
        for (PageView& page : moved) {
          page.index += first_page;
        }
        if (!is_shared) {
          sink(moved);
        } else if (!pages.empty()) {
          std::ranges::copy(pages.front().bytes, &shared_page[at % page_size]);
        }
      };
      std::string problem =
          reader_.read(piece, allocation.address + at - piece.address, stop - at, take);
      if (!problem.empty()) {
        return problem;
      }
      if (is_shared && (stop % page_size == 0 || stop == allocation.size)) {
        const PageView page{first_page, shared_page};
        sink({&page, 1});
        shared_page.clear();
      }
      at = stop;
    }
  }
  return {};
}

}  // namespace ptxstep
