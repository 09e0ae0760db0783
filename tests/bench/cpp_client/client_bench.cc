// Times float32 -> int8 through the C++ client, and bare gRPC against quantwire-null-server. For
// each line "WORK ADDRESS BYTES CALLS" on standard input it prints the median seconds of a call.
//
//   stream        ordinary memory in and out, on the stream lane
//   ring          the same on the shared lane
//   shared        shared buffers in and out
//   null-CHUNK    the same bytes to the null server, in requests of CHUNK bytes
//   null-unary    an empty unary call

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/client_unary_call.h>
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <stdexcept>

#include "quantwire/client.h"
#include "tests/bench/cpp_client/framing.h"

namespace quantwire::bench {
namespace {

using Work = std::function<void()>;

constexpr int kRequestDataField = 5;
// Clips 1% of Gaussian values.
constexpr float kScale = 2.576F / 127.5F;

void Require(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error(what);
}

template <class T>
T Value(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

void FillGaussian(std::span<float> values) {
  constexpr size_t kPeriod = 100003;
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = i < kPeriod ? normal(random) : values[i - kPeriod];
  }
}

// One input for every work that uses ordinary memory.
Buffer HeapInput(int64_t size) {
  static std::map<int64_t, Buffer> inputs;
  if (!inputs.contains(size)) {
    inputs[size] = Value(Value(Client::Connect("unused:1", {.lane = Lane::kStream})).Empty(size));
    FillGaussian(inputs[size].values<float>());
  }
  return inputs[size];
}

Work Quantize(const std::string& kind, const std::string& address, int64_t size) {
  const Lane lane = kind == "stream" ? Lane::kStream : Lane::kShared;
  const Client client = Value(Client::Connect(address, {.lane = lane}));
  const Client owner =
      kind == "shared" ? client : Value(Client::Connect(address, {.lane = Lane::kStream}));
  const Buffer in = kind == "shared" ? Value(client.Empty(size)) : HeapInput(size);
  if (in.shared) FillGaussian(in.values<float>());
  const Buffer out = Value(owner.Empty(size / 4));
  return [=] {
    const std::span<float> x = in.values<float>();
    const Tensor q = Value(client.Quantize(
        View(x, {size / 4}), {.dtype = "int8", .scale = {kScale}}, {.out = out.data}));
    const float last = std::clamp(std::nearbyint(x.back() / kScale), -128.0F, 127.0F);
    Require(q.report.count == size / 4 && q.values<int8_t>().back() == last, "a wrong result");
  };
}

std::shared_ptr<grpc::Channel> Channel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
}

// One thread keeps a read and a write outstanding. Nothing is copied, and replies are dropped.
Work NullStream(const std::string& address, int64_t size, int64_t chunk) {
  return [channel = Channel(address), in = HeapInput(size), size, chunk] {
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    const auto stream = grpc::GenericStub(channel).PrepareCall(
        &context, "/quantwire.v1.Quantizer/ConvertStream", &queue);
    int64_t sent = 0;
    int64_t received = 0;
    grpc::ByteBuffer reply;
    grpc::Status status;
    stream->StartCall(&sent);
    void* tag = nullptr;
    for (bool ok = false; queue.Next(&tag, &ok) && tag != &status;) {
      if (tag == &reply && !ok) {
        stream->Finish(&status, &status);
      } else if (tag == &reply) {
        received += static_cast<int64_t>(reply.Length());
        stream->Read(&reply, &reply);
      } else if (sent < size) {
        if (sent == 0) stream->Read(&reply, &reply);
        const int64_t next = std::min(chunk, size - sent);
        const grpc::ByteBuffer request = Frame(kRequestDataField, &in.data[sent], next);
        sent += next;
        stream->Write(request,
                      sent < size ? grpc::WriteOptions() : grpc::WriteOptions().set_last_message(),
                      &sent);
      }
    }
    Require(status.ok() && received >= size / 4, "the null stream failed");
    queue.Shutdown();
    for (bool ok = false; queue.Next(&tag, &ok);) continue;
  };
}

// What a generated blocking stub does.
Work NullUnary(const std::string& address) {
  const std::shared_ptr<grpc::Channel> channel = Channel(address);
  const grpc::internal::RpcMethod method("/quantwire.v1.Quantizer/Convert",
                                         grpc::internal::RpcMethod::NORMAL_RPC, channel);
  return [=] {
    grpc::ClientContext context;
    grpc::ByteBuffer reply;
    const grpc::Status status = grpc::internal::BlockingUnaryCall(
        channel.get(), method, &context, Frame(kRequestDataField, "", 0), &reply);
    Require(status.ok(), "the empty call failed");
  };
}

Work Prepare(const std::string& kind, const std::string& address, int64_t size) {
  if (kind == "null-unary") return NullUnary(address);
  if (kind.starts_with("null-")) return NullStream(address, size, std::stoll(kind.substr(5)));
  return Quantize(kind, address, size);
}

double MedianSeconds(const Work& work, int calls) {
  std::vector<double> seconds(calls);
  for (double& sample : seconds) {
    const auto start = std::chrono::steady_clock::now();
    work();
    sample = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(seconds.begin(), seconds.end());
  return seconds[seconds.size() / 2];
}

}  // namespace
}  // namespace quantwire::bench

int main() {
  // As the null server does, and for both sides alike.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  std::map<std::tuple<std::string, std::string, int64_t>, quantwire::bench::Work> works;
  std::string kind;
  std::string address;
  int64_t size = 0;
  for (int calls = 0; std::cin >> kind >> address >> size >> calls;) {
    quantwire::bench::Work& work = works[{kind, address, size}];
    if (!work) (work = quantwire::bench::Prepare(kind, address, size))();
    std::cout << quantwire::bench::MedianSeconds(work, calls) << '\n' << std::flush;
  }
}
