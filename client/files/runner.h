// Runs plans into containers, through a client, in fixed memory.

#pragma once

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "client/files/container.h"
#include "quantwire/client.h"

namespace quantwire::files {

// What became of each tensor, in the order of the plans.
struct Record {
  struct Converted {
    std::string name{};
    std::string dtype{};
    Shape shape{};
    Report report{};
  };
  struct LeftAlone {
    std::string name;
    std::string reason;
  };

  std::vector<Converted> converted{};
  std::vector<LeftAlone> left_alone{};
};

class Runner {
 public:
  struct Options {
    // For every conversion. Its `stop` ends copies too.
    ConvertOptions convert{};
    // Whether the client is Client::Embedded(), whose calls cost nothing but their work.
    bool embedded = false;
    // Is given each source of input bytes, and returns the one to read.
    std::function<Source(const Source&)> track{};
  };

  Runner(Client client, Options options)
      : client_(std::move(client)), options_(std::move(options)) {}

  // Fills a slot for each step, several at once where the writer allows it, and finishes the file.
  absl::Status Run(const Plan& plan, Writer& writer);

  const std::stop_token& stop() const { return options_.convert.stop; }
  const auto& track() const { return options_.track; }
  const Record& record() const { return record_; }

 private:
  Client client_;
  Options options_;
  Record record_;
};

}  // namespace quantwire::files
