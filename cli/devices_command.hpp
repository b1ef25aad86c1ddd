#pragma once

namespace gpuferry::cli {

struct DevicesOptions {
  bool json = false;
};

/// `gpuferry devices`: what is here, what each can do, and why a back end is missing.
void run_devices(const DevicesOptions& options);

}  // namespace gpuferry::cli
