#include "server/net/address.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "common/status_macros.h"

namespace quantwire::server {
namespace {

absl::Status LastError(const Address& address) {
  return CannotListen(address, std::generic_category().message(errno));
}

absl::StatusOr<sockaddr_un> UnixName(const Address& address) {
  sockaddr_un name{.sun_family = AF_UNIX, .sun_path = {}};
  if (address.path.size() >= sizeof(name.sun_path)) {
    return CannotListen(address, absl::StrCat("the path has ", address.path.size(),
                                              " bytes, but a socket's may have at most ",
                                              sizeof(name.sun_path) - 1));
  }
  address.path.copy(name.sun_path, address.path.size());
  return name;
}

OwnedFd NewSocket(int family) {
  return OwnedFd(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

absl::StatusOr<OwnedFd> ListenOn(const Address& address, const sockaddr* name, socklen_t size) {
  OwnedFd fd = NewSocket(name->sa_family);
  const int on = 1;
  if (!fd.valid() || setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      bind(fd.get(), name, size) != 0 || listen(fd.get(), SOMAXCONN) != 0) {
    return LastError(address);
  }
  return fd;
}

}  // namespace

absl::StatusOr<Address> Address::Parse(const std::string& text) {
  absl::string_view rest = absl::StripAsciiWhitespace(text);
  if (absl::ConsumePrefix(&rest, "unix://") || absl::ConsumePrefix(&rest, "unix:")) {
    if (!rest.empty()) return Address{.path = std::string(rest)};
  } else if (const size_t colon = rest.rfind(':'); colon != absl::string_view::npos) {
    absl::string_view host = rest.substr(0, colon);
    const bool bracketed = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
    int port = 0;
    if (!host.empty() && (bracketed || !absl::StrContains(host, ":")) &&
        absl::SimpleAtoi(rest.substr(colon + 1), &port) && port >= 0 && port <= 65535) {
      return Address{.host = std::string(host), .port = port};
    }
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "cannot listen on \"", text,
      "\": an address is HOST:PORT, such as 0.0.0.0:50051 or [::1]:50051, or unix:PATH"));
}

bool Address::is_local() const {
  const bool numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  return is_unix() || host == "localhost" || host == "::1" ||
         (numeric && absl::StartsWith(host, "127."));
}

std::string Address::ToString() const {
  if (is_unix()) return absl::StrCat("unix:", path);
  return absl::StrContains(host, ":") ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

absl::Status CannotListen(const Address& address, const std::string& cause) {
  return absl::FailedPreconditionError(
      absl::StrCat("cannot listen on ", address.ToString(), ": ", cause));
}

absl::Status ClearSocketPath(const Address& address) {
  ASSIGN_OR_RETURN(const sockaddr_un name, UnixName(address));
  struct stat file{};
  if (lstat(address.path.c_str(), &file) != 0) {
    if (errno != ENOENT) return LastError(address);
    const std::string folder = std::filesystem::path(address.path).parent_path();
    if (folder.empty() || access(folder.c_str(), F_OK) == 0) return absl::OkStatus();
    return CannotListen(address, absl::StrCat("the folder ", folder, " does not exist"));
  }
  if (!S_ISSOCK(file.st_mode)) return CannotListen(address, "a file that is not a socket is there");
  const OwnedFd probe = NewSocket(AF_UNIX);
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&name), sizeof(name)) == 0 ||
      errno == EAGAIN) {
    return CannotListen(address, "Address already in use");
  }
  if (errno != ECONNREFUSED || unlink(address.path.c_str()) != 0) return LastError(address);
  return absl::OkStatus();
}

absl::Status SetSocketMode(const Address& address, unsigned mode) {
  return chmod(address.path.c_str(), mode) == 0 ? absl::OkStatus() : LastError(address);
}

absl::StatusOr<OwnedFd> Listen(Address& address) {
  if (address.is_unix()) {
    RETURN_IF_ERROR(ClearSocketPath(address));
    ASSIGN_OR_RETURN(const sockaddr_un name, UnixName(address));
    return ListenOn(address, reinterpret_cast<const sockaddr*>(&name), sizeof(name));
  }
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const int error =
      getaddrinfo(address.host.c_str(), absl::StrCat(address.port).c_str(), &hints, &found);
  if (error != 0) return CannotListen(address, gai_strerror(error));
  const Owned<addrinfo, freeaddrinfo> name(found);
  ASSIGN_OR_RETURN(OwnedFd fd, ListenOn(address, name->ai_addr, name->ai_addrlen));

  // The port has the same place in an IPv4 address.
  sockaddr_in6 bound{};
  socklen_t size = sizeof(bound);
  if (getsockname(fd.get(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    return LastError(address);
  }
  address.port = ntohs(bound.sin6_port);
  return fd;
}

}  // namespace quantwire::server
