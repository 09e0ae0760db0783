// Times float32 -> int8 through the C++ client, and bare gRPC against quantwire-null-server. For
// each line "WORK ADDRESS BYTES CALLS" on standard input it prints the median seconds of a call.
//
//   stream        ordinary memory in and out, on the stream lane
//   ring          the same on the shared lane
//   shared        shared buffers in and out
//   streams-N     as "stream", shared out over N threads with a connection each
//   source        one stream from a source to a sink, which may be larger than memory
//   health        a health check
//   busy-WORK     WORK beside a bulk stream; prints the 99th percentile in place of the median
//   null-CHUNK    the same bytes to the null server, in requests of CHUNK bytes
//   null-unary    a unary call of that many bytes to the null server

#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/client_unary_call.h>
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <stdexcept>
#include <thread>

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

// `part` says which `size` bytes of the ordinary input, of `parts` times that, to convert.
Work Quantize(const std::string& kind, const std::string& address, int64_t size, int part = 0,
              int parts = 1) {
  const Lane lane = kind == "stream" ? Lane::kStream : Lane::kShared;
  const Client client = Value(Client::Connect(address, {.lane = lane}));
  const Client owner =
      kind == "shared" ? client : Value(Client::Connect(address, {.lane = Lane::kStream}));
  const Buffer in = kind == "shared" ? Value(client.Empty(size)) : HeapInput(size * parts);
  if (in.shared) FillGaussian(in.values<float>());
  const Buffer out = Value(owner.Empty(size / 4));
  return [=] {
    const std::span<float> x = in.values<float>().subspan(part * size / 4, size / 4);
    const Tensor q = Value(client.Quantize(
        View(x, {size / 4}), {.dtype = "int8", .scale = {kScale}}, {.out = out.data}));
    const float last = std::clamp(std::nearbyint(x.back() / kScale), -128.0F, 127.0F);
    Require(q.report.count == size / 4 && q.values<int8_t>().back() == last, "a wrong result");
  };
}

Work Concurrent(const std::string& address, int64_t size, int streams) {
  std::vector<Work> works(streams);
  for (int i = 0; i < streams; ++i)
    works[i] = Quantize("stream", address, size / streams, i, streams);
  return [works] { const std::vector<std::jthread> threads(works.begin(), works.end()); };
}

Work FromSource(const std::string& address, int64_t size) {
  const Client client = Value(Client::Connect(address, {.lane = Lane::kStream}));
  return [client, size, values = HeapInput(4 << 20)] {
    const auto read = [&](int64_t /*offset*/, MutableBytes into) {
      Require(into.size() <= values.data.size(), "a larger read than expected");
      std::memcpy(into.data(), values.data.data(), into.size());
      return absl::OkStatus();
    };
    const TensorSource input{{size / 4}, {.dtype = "float32"}, {.size = size, .read = read}};
    const Tensor q = Value(client.Convert(input, {{.dtype = "int8", .scale = {kScale}}},
                                          {.data = [](Bytes) { return absl::OkStatus(); }}));
    Require(q.report.count == size / 4, "a wrong count");
  };
}

Work Health(const std::string& address) {
  return
      [client = Value(Client::Connect(address))] { Require(client.Health().ok(), "not healthy"); };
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
Work NullUnary(const std::string& address, int64_t size) {
  const std::shared_ptr<grpc::Channel> channel = Channel(address);
  const grpc::internal::RpcMethod method("/quantwire.v1.Quantizer/Convert",
                                         grpc::internal::RpcMethod::NORMAL_RPC, channel);
  return [=, in = HeapInput(size)] {
    grpc::ClientContext context;
    grpc::ByteBuffer reply;
    const grpc::Status status = grpc::internal::BlockingUnaryCall(
        channel.get(), method, &context, Frame(kRequestDataField, in.data.data(), size), &reply);
    Require(status.ok(), "the empty call failed");
  };
}

Work Prepare(const std::string& kind, const std::string& address, int64_t size) {
  if (kind == "null-unary") return NullUnary(address, size);
  if (kind.starts_with("null-")) return NullStream(address, size, std::stoll(kind.substr(5)));
  if (kind.starts_with("streams-")) return Concurrent(address, size, std::stoi(kind.substr(8)));
  if (kind == "source") return FromSource(address, size);
  if (kind == "health") return Health(address);
  return Quantize(kind, address, size);
}

// Prepared and run once, the first time that it is asked for.
const Work& WarmWork(const std::string& kind, const std::string& address, int64_t size) {
  static std::map<std::tuple<std::string, std::string, int64_t>, Work> works;
  Work& work = works[{kind, address, size}];
  if (!work) {
    work = Prepare(kind, address, size);
    if (kind != "source") work();
  }
  return work;
}

double Seconds(const Work& work, int calls, int percentile) {
  std::vector<double> seconds(calls);
  for (double& sample : seconds) {
    const auto start = std::chrono::steady_clock::now();
    work();
    sample = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::sort(seconds.begin(), seconds.end());
  return seconds[seconds.size() * percentile / 100];
}

double Measure(const std::string& kind, const std::string& address, int64_t size, int calls) {
  if (!kind.starts_with("busy-")) return Seconds(WarmWork(kind, address, size), calls, 50);
  const Work& work = WarmWork(kind.substr(5), address, size);
  const Work& bulk = WarmWork("stream", address, 256 << 20);
  const std::jthread load([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) bulk();
  });
  return Seconds(work, calls, 99);
}

}  // namespace
}  // namespace quantwire::bench

int main() {
  // As the null server does, and for both sides alike.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  std::string kind;
  std::string address;
  int64_t size = 0;
  for (int calls = 0; std::cin >> kind >> address >> size >> calls;) {
    std::cout << quantwire::bench::Measure(kind, address, size, calls) << '\n' << std::flush;
  }
}
