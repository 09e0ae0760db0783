#include "server/net/side_socket.h"

#include <event2/event_struct.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <string>
#include <utility>

#include "common/status_macros.h"
#include "server/core/out_of_memory.h"

namespace quantwire::server {
namespace {

// Sends all of `bytes` at once, with `file` attached if it is valid.
bool SendWithFile(int socket, std::string bytes, const OwnedFd& file) {
  iovec part{.iov_base = bytes.data(), .iov_len = bytes.size()};
  msghdr message{};
  message.msg_iov = &part;
  message.msg_iovlen = 1;
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  if (file.valid()) {
    message.msg_control = control;
    message.msg_controllen = sizeof(control);
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof(int));
    const int fd = file.get();
    std::memcpy(CMSG_DATA(header), &fd, sizeof(fd));
  }
  return sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT) == std::ssize(bytes);
}

}  // namespace

class SideSocket::Connection {
 public:
  Connection(SideSocket& owner, OwnedFd socket)
      : owner_(owner), regions_(owner.state_.regions), socket_(std::move(socket)) {
    ticket_.reserve(Regions::kSecretSize);
    event_assign(&event_, owner_.loop_.base(), -1, 0, nullptr, nullptr);
  }

  ~Connection() {
    event_del(&event_);
    regions_.Retire(token_);
  }

  void Start(std::list<Connection>::iterator self) {
    self_ = self;
    WaitForBytes();
  }

 private:
  void Wait(short events, const timeval* timeout, event_callback_fn then) {
    event_del(&event_);
    event_assign(&event_, owner_.loop_.base(), socket_.get(), events, then, this);
    event_add(&event_, timeout);
  }

  void WaitForBytes() {
    const timeval ticket_life = ToTimeval(Regions::kTicketLife);
    Wait(EV_READ, region_ ? nullptr : &ticket_life, [](evutil_socket_t, short what, void* self) {
      static_cast<Connection*>(self)->Read(/*timed_out=*/(what & EV_READ) == 0);
    });
  }

  void Read(bool timed_out) {
    char bytes[Regions::kSecretSize];
    const size_t wanted = region_ ? 1 : sizeof(bytes) - ticket_.size();
    const ssize_t count = timed_out ? 0 : recv(socket_.get(), bytes, wanted, MSG_DONTWAIT);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return WaitForBytes();
    closing_ = count <= 0;
    if (!region_ && !closing_) {
      ticket_.append(bytes, count);
      if (ticket_.size() < sizeof(bytes)) return WaitForBytes();
      region_ = regions_.Redeem(ticket_);
    }
    RetireAndAnswer();
  }

  // A new token and the end of the connection both tell the client that the region is its own, so
  // both wait until no call uses it.
  void RetireAndAnswer() {
    regions_.Retire(token_);
    if (region_ && region_->in_use()) {
      const timeval soon = ToTimeval(std::chrono::milliseconds(1));
      return Wait(0, &soon, [](evutil_socket_t, short, void* self) {
        static_cast<Connection*>(self)->RetireAndAnswer();
      });
    }
    if (!region_ || closing_) {
      owner_.connections_.erase(self_);
      return;
    }
    closing_ = true;
    IfMemoryAllows([this] {
      token_ = regions_.Publish(*region_);
      closing_ = !SendWithFile(socket_.get(), token_, region_->TakeFile());
    });
    return closing_ ? RetireAndAnswer() : WaitForBytes();
  }

  SideSocket& owner_;
  Regions& regions_;
  std::list<Connection>::iterator self_;
  OwnedFd socket_;
  event event_{};
  std::string ticket_;
  std::unique_ptr<Region> region_;
  std::string token_;
  bool closing_ = false;
};

absl::StatusOr<std::unique_ptr<SideSocket>> SideSocket::Open(EventLoop& loop, State& state,
                                                             const Address& service) {
  Address address{.path = service.path + ".shm"};
  ASSIGN_OR_RETURN(OwnedFd socket, Listen(address));
  std::unique_ptr<SideSocket> side(new SideSocket(loop, state, address));
  RETURN_IF_ERROR(SetSocketMode(address, state.config.socket_mode));
  const auto accept = [](evconnlistener*, evutil_socket_t fd, sockaddr*, int, void* self) {
    static_cast<SideSocket*>(self)->Accept(OwnedFd(fd));
  };
  side->listener_.reset(evconnlistener_new(loop.base(), accept, side.get(),
                                           LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC,
                                           /*backlog=*/0, socket.release()));
  return side;
}

SideSocket::SideSocket(EventLoop& loop, State& state, Address address)
    : loop_(loop), state_(state), address_(std::move(address)) {}

SideSocket::~SideSocket() { StopListening(); }

void SideSocket::StopListening() {
  if (std::exchange(has_path_, false)) unlink(address_.path.c_str());
}

void SideSocket::Accept(OwnedFd socket) {
  // One connection for each region, and some that have yet to show a ticket.
  if (std::ssize(connections_) >= state_.config.max_regions + 256) return;
  if (!IfMemoryAllows([&] { connections_.emplace_front(*this, std::move(socket)); })) return;
  connections_.front().Start(connections_.begin());
}

}  // namespace quantwire::server
