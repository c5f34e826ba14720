#include "replay/vote/host_list.hpp"

#include <cctype>
#include <tuple>

#include "base/error.hpp"
#include "base/text.hpp"

namespace ptxstep::vote {
namespace {

constexpr std::size_t max_listed_hosts = 1'000'000;
constexpr std::size_t max_host_digits = 18;

/// A name, and the digits that end it.
struct NumberedHost {
  explicit NumberedHost(std::string_view host) {
    const std::size_t start = host.find_last_not_of("0123456789") + 1;
    const bool has_number = start != 0 && host.size() - start <= max_host_digits;
    prefix = host.substr(0, has_number ? start : host.size());
    digits = host.substr(prefix.size());
  }

  auto key() const { return std::tuple(prefix, digits.size(), digits); }
  bool follows(const NumberedHost& other) const {
    const std::uint64_t next = parse_unsigned(other.digits).value_or(0) + 1;
    return digits == fmt::format("{:0{}}", next, other.digits.size());
  }

  std::string_view prefix;
  std::string_view digits;
};

/// "01-03,07".
std::string number_ranges(const std::vector<NumberedHost>& hosts) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < hosts.size(); first = ++last) {
    while (last + 1 < hosts.size() && hosts[last + 1].follows(hosts[last])) {
      ++last;
    }
    ranges.push_back(first == last ? std::string(hosts[first].digits)
                                   : fmt::format("{}-{}", hosts[first].digits, hosts[last].digits));
  }
  return join(ranges, ",");
}

/// Returns each of `stems` with each number of "01-03,07" after it.
std::vector<std::string> with_numbers(const std::vector<std::string>& stems,
                                      std::string_view ranges) {
  std::vector<std::string> names;
  for (const std::string& stem : stems) {
    for (const std::string_view range : split(ranges, ',')) {
      const std::vector<std::string_view> ends = split(range, '-');
      const auto first = parse_unsigned(ends.front());
      const auto last = parse_unsigned(ends.back());
      if (ends.size() > 2 || !first || !last || *last < *first ||
          *last - *first >= max_listed_hosts - names.size()) {
        throw InputError("'{}' is not a range of hosts, or is too large", excerpt(range));
      }
      for (std::uint64_t step = 0; step <= *last - *first; ++step) {
        names.push_back(fmt::format("{}{:0{}}", stem, *first + step, ends.front().size()));
      }
    }
  }
  return names;
}

}  // namespace

bool fits_in_host_list(std::string_view host) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '-' || c == '_' || c == '.';
  };
  // To scontrol, ALL is every node.
  return !host.empty() && !host.starts_with('-') && to_lower(host) != "all" &&
         std::ranges::all_of(host, is_plain);
}

bool is_earlier_host(std::string_view a, std::string_view b) {
  return NumberedHost(a).key() < NumberedHost(b).key();
}

std::string to_host_list(std::vector<std::string> hosts) {
  std::ranges::sort(hosts, is_earlier_host);
  hosts.erase(std::ranges::unique(hosts).begin(), hosts.end());
  std::vector<std::string> parts;
  for (std::size_t next = 0; next < hosts.size();) {
    const std::string& name = hosts[next++];
    std::vector alike{NumberedHost(name)};
    while (next < hosts.size() && !alike.front().digits.empty() &&
           NumberedHost(hosts[next]).prefix == alike.front().prefix) {
      alike.emplace_back(hosts[next++]);
    }
    parts.push_back(alike.size() == 1
                        ? name
                        : fmt::format("{}[{}]", alike.front().prefix, number_ranges(alike)));
  }
  return join(parts, ",");
}

std::vector<std::string> hosts_in_list(std::string_view list) {
  std::vector<std::string> hosts;
  std::vector<std::string> stems{""};
  for (std::size_t at = 0; at <= list.size(); ++at) {
    if (at == list.size() || list[at] == ',') {
      std::ranges::copy_if(std::exchange(stems, {""}), std::back_inserter(hosts),
                           [](const std::string& name) { return !name.empty(); });
    } else if (list[at] == '[') {
      const std::size_t end = list.find(']', at);
      if (end == std::string_view::npos || hosts.size() > max_listed_hosts) {
        throw InputError("'{}' is not a list of hosts, or is too long", excerpt(list));
      }
      stems = with_numbers(stems, list.substr(at + 1, end - at - 1));
      at = end;
    } else {
      std::ranges::for_each(stems, [&](std::string& stem) { stem += list[at]; });
    }
  }
  return hosts;
}

}  // namespace ptxstep::vote
