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
  for (const Allocation& piece : table_.pieces_of(allocation)) {
    const DeviceAddress start = std::max(piece.address, allocation.address);
    // Mappings begin at whole pages.
    const std::uint64_t first_page = (start - allocation.address) / page_size;
    std::string problem =
        reader_.read(piece, start - piece.address, std::min(piece.end(), allocation.end()) - start,
                     [&](std::span<const PageView> pages) {
                       std::vector<PageView> moved(pages.begin(), pages.end());
                       for (PageView& page : moved) {
                         page.index += first_page;
                       }
                       sink(moved);
                     });
    if (!problem.empty()) {
      return problem;
    }
  }
  return {};
}

std::optional<Blob> PostMortemMemory::read_whole(const Allocation& allocation) {
  std::vector<Blob::Page> pages;
  const std::string problem = read_changed(allocation, true, [&](std::span<const PageView> views) {
    for (const PageView& view : views) {
      pages.push_back(make_page(view.index, view.bytes));
    }
  });
  return problem.empty() ? std::optional(Blob(allocation.size, std::move(pages))) : std::nullopt;
}

}  // namespace ptxstep
