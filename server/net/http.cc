#include "server/net/http.h"

#include <event2/buffer.h>

#include <string>
#include <string_view>

#include "common/status_macros.h"
#include "server/core/out_of_memory.h"

namespace quantwire::server {
namespace {

constexpr int kTimeoutSeconds = 5;
constexpr int kMaxHeaderSize = 16 * kKiB;

void SendPage(evhttp_request* request, int code, const std::string& body,
              const char* type = "text/plain; charset=utf-8") {
  evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", type);
  if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD) {
    evbuffer_add(evhttp_request_get_output_buffer(request), body.data(), body.size());
  }
  evhttp_send_reply(request, code, /*reason=*/nullptr, /*databuf=*/nullptr);
}

void SendAnswer(evhttp_request* request, const State& state) {
  const char* given = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
  const std::string_view path = given == nullptr ? "" : given;
  if ((path == "/livez" || path == "/readyz") && state.stalled) {
    SendPage(request, HTTP_SERVUNAVAIL, "the threads that serve calls have stalled\n");
  } else if (path == "/livez" || (path == "/readyz" && state.ready())) {
    SendPage(request, HTTP_OK, "ok\n");
  } else if (path == "/readyz") {
    SendPage(request, HTTP_SERVUNAVAIL, "shutting down\n");
  } else if (path == "/metrics") {
    SendPage(request, HTTP_OK, state.metrics.Render(), "text/plain; version=0.0.4; charset=utf-8");
  } else {
    SendPage(request, HTTP_NOTFOUND, "the paths are /livez, /readyz and /metrics\n");
  }
}

void AnswerHttp(evhttp_request* request, void* state) {
  if (!IfMemoryAllows([&] { SendAnswer(request, *static_cast<State*>(state)); })) {
    evhttp_send_error(request, HTTP_SERVUNAVAIL, /*reason=*/nullptr);
  }
}

}  // namespace

absl::StatusOr<HttpServer> ServeHttp(EventLoop& loop, State& state, Address& address) {
  if (address.is_unix()) return CannotListen(address, "HTTP needs HOST:PORT");
  ASSIGN_OR_RETURN(OwnedFd socket, Listen(address));
  HttpServer http(evhttp_new(loop.base()));
  evhttp_set_allowed_methods(http.get(), EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
  evhttp_set_timeout(http.get(), kTimeoutSeconds);
  evhttp_set_max_headers_size(http.get(), kMaxHeaderSize);
  evhttp_set_max_body_size(http.get(), 0);
  evhttp_set_gencb(http.get(), AnswerHttp, &state);
  if (evhttp_accept_socket(http.get(), socket.release()) != 0) {
    return CannotListen(address, "the event loop refused the socket");
  }
  return http;
}

}  // namespace quantwire::server
