// The yardstick for gRPC itself: a service that moves the bytes of float32 -> int8 and computes
// nothing.
//
//   quantwire-null-server --listen=127.0.0.1:0
//
// It prints its address and serves until its standard input closes. On any method, unary or
// streaming, it answers each request of n bytes with a ConvertResponse whose `data` has n / 4
// bytes, rounded down to a multiple of 16. It parses nothing, so an empty request to any method is
// the empty call.

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <malloc.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <thread>

#include "absl/synchronization/mutex.h"
#include "server/net/local_transport.h"
#include "tests/bench/cpp_client/framing.h"

namespace {

constexpr int kMaxRequestSize = 16 << 20;
constexpr int kResponseDataField = 4;

const std::string kReply(kMaxRequestSize / 4, 'q');

// Deletes itself when its call ends.
class Stream {
 public:
  Stream(grpc::AsyncGenericService& service, grpc::ServerCompletionQueue& queue)
      : service_(service), queue_(queue) {
    service.RequestCall(&context_, &stream_, &queue, &queue, this);
  }

  void Proceed(bool ok) {
    if (last_ == kAccept) new Stream(service_, queue_);
    if (last_ == kFinish) {
      delete this;
    } else if (!ok) {
      last_ = kFinish;
      stream_.Finish(grpc::Status::OK, this);
    } else if (last_ != kRead) {
      last_ = kRead;
      stream_.Read(&request_, this);
    } else {
      Answer();
    }
  }

 private:
  void Answer() {
    const grpc::ByteBuffer reply =
        quantwire::bench::Frame(kResponseDataField, kReply.data(), request_.Length() / 64 * 16);
    request_.Clear();
    if (context_.method().ends_with("Stream")) {
      last_ = kWrite;
      stream_.Write(reply, this);
    } else {
      last_ = kFinish;
      stream_.WriteAndFinish(reply, {}, grpc::Status::OK, this);
    }
  }

  grpc::AsyncGenericService& service_;
  grpc::ServerCompletionQueue& queue_;
  grpc::GenericServerContext context_;
  grpc::GenericServerAsyncReaderWriter stream_{&context_};
  grpc::ByteBuffer request_;
  enum { kAccept, kRead, kWrite, kFinish } last_ = kAccept;
};

}  // namespace

int main(int argc, char** argv) {
  const std::string flag = "--listen=";
  if (argc != 2 || !std::string(argv[1]).starts_with(flag)) {
    std::fputs("usage: quantwire-null-server --listen=HOST:PORT|unix:PATH\n", stderr);
    return 2;
  }
  // Otherwise glibc gives gRPC's buffers back to the system after each message.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);

  std::string address = argv[1] + flag.size();
  int port = 0;
  grpc::AsyncGenericService service;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port);
  builder.SetMaxReceiveMessageSize(kMaxRequestSize);
  quantwire::server::TuneForLocalClients(builder);
  builder.RegisterAsyncGenericService(&service);
  const std::unique_ptr<grpc::ServerCompletionQueue> queue = builder.AddCompletionQueue();
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) std::_Exit(1);
  if (address.ends_with(":0")) address.replace(address.size() - 1, 1, std::to_string(port));
  std::puts(address.c_str());
  std::fflush(stdout);

  std::thread([] {
    while (std::getchar() != EOF) continue;
    std::_Exit(0);
  }).detach();
  new Stream(service, *queue);
  void* tag = nullptr;
  for (bool ok = false; queue->Next(&tag, &ok);) static_cast<Stream*>(tag)->Proceed(ok);
}
