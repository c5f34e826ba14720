#pragma once

// Slurm's way to write many hosts: "gpu[01-03,07],login".

#include <string>
#include <string_view>
#include <vector>

namespace ptxstep::vote {

/// Whether a host list can hold the name. With a comma or a bracket it would mean other hosts.
bool fits_in_host_list(std::string_view host);

/// Orders "node2" before "node10".
bool is_earlier_host(std::string_view a, std::string_view b);

/// Each host comes once, in order. All of them must fit in a list.
std::string to_host_list(std::vector<std::string> hosts);

/// Throws InputError if the list is malformed, or names more than a million hosts.
std::vector<std::string> hosts_in_list(std::string_view list);

}  // namespace ptxstep::vote
