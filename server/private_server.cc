#include "quantwire/server/private_server.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "common/status_macros.h"
#include "server/server.h"

namespace quantwire::server {
namespace {

std::string TemporaryFolder() {
  // A socket's whole path must fit in 107 bytes.
  constexpr size_t kMaxLength = 70;
  std::error_code error;
  const std::string folder = std::filesystem::temp_directory_path(error);
  return error || folder.size() > kMaxLength ? "/tmp" : folder;
}

}  // namespace

struct PrivateServer::Impl {
  ~Impl() {
    server.reset();
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  std::string folder;
  std::string address;
  std::unique_ptr<Server> server;
};

absl::StatusOr<PrivateServer> PrivateServer::Start(const Options& options) {
  std::string folder = TemporaryFolder() + "/quantwire-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) {
    const std::string cause = std::generic_category().message(errno);
    return absl::FailedPreconditionError(absl::StrCat("cannot make ", folder, ": ", cause));
  }
  auto impl = std::make_unique<Impl>();
  impl->folder = folder;
  impl->address = absl::StrCat("unix:", folder, "/socket");
  ASSIGN_OR_RETURN(impl->server,
                   Server::Start({.listen = {impl->address},
                                  .http_listen = "",
                                  .engine = {.threads = options.threads, .isa = options.isa},
                                  .idle_timeout = 0}));
  return PrivateServer(std::move(impl));
}

PrivateServer::PrivateServer(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
PrivateServer::PrivateServer(PrivateServer&& other) noexcept = default;
PrivateServer& PrivateServer::operator=(PrivateServer&& other) noexcept = default;
PrivateServer::~PrivateServer() = default;

const std::string& PrivateServer::address() const { return impl_->address; }

}  // namespace quantwire::server
