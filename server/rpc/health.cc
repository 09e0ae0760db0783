// gRPC's standard health service. The library's own would start a second set of polling threads,
// which then pick up other calls' bytes and have to hand them over.

#include <memory>
#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "server/proto/health.pb.h"
#include "server/rpc/methods.h"
#include "server/rpc/simple_session.h"

namespace quantwire::server {
namespace {

using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;

HealthCheckResponse::ServingStatus StatusOf(const State& state, const std::string& service) {
  if (!service.empty() && service != kQuantizerService) return HealthCheckResponse::SERVICE_UNKNOWN;
  return state.ready() ? HealthCheckResponse::SERVING : HealthCheckResponse::NOT_SERVING;
}

class WatchSession : public Session {
 public:
  explicit WatchSession(const State& state) : state_(state) {}

  absl::Status Accept(const Pieces& message) override {
    return ParseSmall(message, request_.emplace());
  }

  bool busy() const override {
    return request_ && StatusOf(state_, request_->service()) != sent_.status();
  }

  absl::StatusOr<std::optional<Reply>> Advance() override {
    sent_.set_status(StatusOf(state_, request_->service()));
    return Serialize(sent_);
  }

 private:
  const State& state_;
  std::optional<HealthCheckRequest> request_;
  HealthCheckResponse sent_;
};

}  // namespace

std::unique_ptr<Session> OpenHealthCheck(State& state) {
  return AnswerWith<HealthCheckRequest, HealthCheckResponse>(
      [&state](const HealthCheckRequest& request, HealthCheckResponse& response) {
        response.set_status(StatusOf(state, request.service()));
        if (response.status() != HealthCheckResponse::SERVICE_UNKNOWN) return absl::OkStatus();
        return absl::NotFoundError(absl::StrCat("service is \"", request.service(),
                                                "\", but must be empty or ", kQuantizerService));
      });
}

std::unique_ptr<Session> OpenHealthWatch(State& state) {
  return std::make_unique<WatchSession>(state);
}

}  // namespace quantwire::server
