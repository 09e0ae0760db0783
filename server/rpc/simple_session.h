// The session of a method that answers each request with one reply.

#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "quantwire/kernels/limits.h"
#include "server/rpc/session.h"

namespace quantwire::server {

// Parses a request that holds no more than a few names. These are not charged to the memory quota,
// so that health and capabilities answer when it is spent.
inline absl::Status ParseSmall(const Pieces& message, google::protobuf::Message& request) {
  constexpr int64_t kMaxSize = 4 * kKiB;
  if (SizeOf(message) <= kMaxSize) return Parse(message, request);
  return kernels::LimitError("max_message_size",
                             absl::StrCat("the request has ", SizeOf(message),
                                          " bytes, but this method takes at most ", kMaxSize));
}

// A session that calls `absl::Status answer(const Request&, Response&)` on small requests.
template <class Request, class Response, class Function>
std::unique_ptr<Session> AnswerWith(Function answer) {
  class Answering : public Session {
   public:
    explicit Answering(Function answer) : answer_(std::move(answer)) {}

    absl::Status Accept(const Pieces& message) override {
      Request request;
      Response response;
      RETURN_IF_ERROR(ParseSmall(message, request));
      RETURN_IF_ERROR(answer_(request, response));
      reply_ = Serialize(response);
      return absl::OkStatus();
    }

    bool busy() const override { return reply_.has_value(); }

    absl::StatusOr<std::optional<Reply>> Advance() override { return std::exchange(reply_, {}); }

   private:
    std::optional<Reply> reply_;
    Function answer_;
  };
  return std::make_unique<Answering>(std::move(answer));
}

}  // namespace quantwire::server
