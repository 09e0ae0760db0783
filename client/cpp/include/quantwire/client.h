// The client of quantwire, which works through servers or in this process. One client serves any
// number of threads.
//
//   absl::StatusOr<Client> client = Client::Connect("127.0.0.1:50051");  // or Client::Embedded()
//   absl::StatusOr<Tensor> q = client->Quantize(View(x, {4, 768}), {.dtype = "int8", .axis = 0});
//   absl::StatusOr<Tensor> y = client->Dequantize(*q);
//
// A failure has the gRPC status's code and message.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "quantwire/encoding.h"
#include "quantwire/statistics.h"
#include "quantwire/stream.h"
#include "quantwire/tensor.h"

namespace quantwire {

namespace internal {
class Backend;
}  // namespace internal

struct ClientOptions {
  // kAuto uses shared memory on a Unix socket for all but small tensors, where it can be had.
  Lane lane = Lane::kAuto;
  // How often to try the replicas again, with backoff, when all are away or busy.
  int retries = 4;
  // Use TLS with the system's roots. Any of the next four turns TLS on too.
  bool tls = false;
  // Paths of PEM files: the roots to trust, and this client's certificate and key.
  std::string tls_ca{};
  std::string tls_cert{};
  std::string tls_key{};
  // The name to expect in the server's certificate, if not the address's; "localhost" on a Unix
  // socket.
  std::string tls_server_name{};
  // The path of a bearer token, which is read for each call.
  std::string token_file{};
};

struct EmbeddedOptions {
  // By default $QUANTWIRE_THREADS, or else 0, which means the CPUs that this process may use,
  // within its container's quota.
  std::optional<int> threads{};
};

struct CallOptions {
  // For the whole call, retries included.
  absl::Duration timeout = absl::InfiniteDuration();
  // Cancels the call from another thread.
  std::stop_token stop{};
};

// What is done to the values of the slice before they are observed or encoded: (x - mean) / std in
// float32, and then unit length. An integer tensor needs no scale for it, as a frame has none.
// Cast and Dequantize refuse it.
struct Normalization {
  // One value for all, or one for each index of `channel_axis`, by default the last.
  std::vector<float> mean{};
  std::vector<float> std{};
  std::optional<int64_t> channel_axis{};
  // Bring each vector along the last axis to length 1. A zero vector stays zero.
  bool unit_length = false;

  bool operator==(const Normalization&) const = default;
};

struct ConvertOptions {
  // The slice to convert. Empty means from 0, and to the end.
  Shape begin{};
  Shape size{};
  // Fill in `Report::error`.
  bool measure_error = false;
  // Where to write the result, in place of new memory or the sink's `data`. It may be longer than
  // the result, and must not overlap the input.
  std::optional<MutableBytes> out{};
  absl::Duration timeout = absl::InfiniteDuration();
  std::stop_token stop{};
  // For the ggml types that search for their scales, how much each column's error counts: a weight
  // for each index of the result's last axis, or such a row for each of its matrices.
  std::vector<float> importance{};
  Normalization normalization{};
};

struct ManyOptions {
  // As in `ConvertOptions`. The timeout is for the whole list.
  bool measure_error = false;
  absl::Duration timeout = absl::InfiniteDuration();
  std::stop_token stop{};
};

struct ObserveOptions {
  // The groups to keep statistics for, as in `Encoding`.
  std::optional<int64_t> axis{};
  std::optional<int64_t> block_size{};
  Shape block_shape{};
  // Leave out the histogram, which only the "percentile" and "mse" methods need.
  bool range_only = false;
  Shape begin{};
  Shape size{};
  absl::Duration timeout = absl::InfiniteDuration();
  std::stop_token stop{};
  Normalization normalization{};
};

struct CalibrateOptions {
  // "minmax", "percentile" or "mse".
  std::string method = "minmax";
  // For "percentile": the share of values to keep in range. The default is 99.99.
  std::optional<double> percentile{};
  absl::Duration timeout = absl::InfiniteDuration();
  std::stop_token stop{};
};

// As `GetCapabilitiesResponse` in proto/quantwire/v1/quantizer.proto.
struct Capabilities {
  struct Type {
    std::string name;
    int unit_elements = 1;
    int unit_bytes = 1;
    bool padded_rows = false;
  };
  struct Profile {
    std::string name;
    std::string covers;
  };
  struct Limits {
    int64_t max_message_size = 0;
    int64_t max_parameters = 0;
    int64_t max_group_span = 0;
    int64_t max_region_size = 0;
  };

  std::string version;
  std::string isa;
  int threads = 0;
  std::vector<Type> types;
  std::vector<Profile> profiles;
  Limits limits;
};

// Copies share their connections or threads. A forked child cannot use its parent's client.
class Client {
 public:
  // `address` is "HOST:PORT" or "unix:PATH", or several of those with commas between. Calls take
  // turns over them, and over the addresses of a host name. No server is reached until a call.
  static absl::StatusOr<Client> Connect(const std::string& address,
                                        const ClientOptions& options = {});

  // Converts in this process, with no server and no socket. Its bytes, errors and limits are those
  // of a server with default flags.
  static absl::StatusOr<Client> Embedded(const EmbeddedOptions& options = {});

  // A target without parameters has them computed.
  absl::StatusOr<Tensor> Quantize(const Tensor& x, const Encoding& target,
                                  const ConvertOptions& options = {}) const;
  // Follows the profile in `q.encoding`.
  absl::StatusOr<Tensor> Dequantize(const Tensor& q, const std::string& dtype = "float32",
                                    const ConvertOptions& options = {}) const;
  absl::StatusOr<Tensor> Requantize(const Tensor& q, const Encoding& target,
                                    const ConvertOptions& options = {}) const;
  // Rounds values to a float type as they are, with no scale.
  absl::StatusOr<Tensor> Cast(const Tensor& x, const Encoding& target,
                              const ConvertOptions& options = {}) const;

  // Quantize and Dequantize for each tensor of a list, with one target for all or one for each.
  // Small tensors share a round trip. An error names the position of the tensor at fault.
  absl::StatusOr<std::vector<Tensor>> QuantizeMany(const std::vector<Tensor>& xs,
                                                   const std::vector<Encoding>& targets,
                                                   const ManyOptions& options = {}) const;
  absl::StatusOr<std::vector<Tensor>> DequantizeMany(
      const std::vector<Tensor>& qs, const std::vector<std::string>& dtypes = {"float32"},
      const ManyOptions& options = {}) const;

  // Any of the first four, from a source to a sink in fixed memory. The result has all but the
  // bytes and parameters that came from a source or went to a sink. Without `sink.data` it has the
  // bytes too.
  absl::StatusOr<Tensor> Convert(const TensorSource& input, const Target& target,
                                 const TensorSink& sink, const ConvertOptions& options = {}) const;
  absl::StatusOr<Tensor> Convert(const Tensor& input, const Target& target, const TensorSink& sink,
                                 const ConvertOptions& options = {}) const;

  absl::StatusOr<Statistics> Observe(const Tensor& x, const ObserveOptions& options = {}) const;
  absl::StatusOr<Statistics> Observe(const TensorSource& input,
                                     const ObserveOptions& options = {}) const;

  // Completes `target` with parameters. Its groups are those of the statistics, and it may name no
  // others.
  absl::StatusOr<Encoding> Calibrate(const Statistics& statistics, const Encoding& target,
                                     const CalibrateOptions& options = {}) const;

  // `size` bytes of unspecified contents: shared memory where that lane can be had, so that an
  // input or an `out` inside them is never copied, and ordinary memory otherwise.
  absl::StatusOr<Buffer> Empty(int64_t size, const CallOptions& options = {}) const;

  absl::StatusOr<Capabilities> GetCapabilities(const CallOptions& options = {}) const;

  // OK if the standard health service says that the server is serving, and when embedded.
  absl::Status Health(const CallOptions& options = {}) const;

 private:
  explicit Client(std::shared_ptr<internal::Backend> backend) : backend_(std::move(backend)) {}

  std::shared_ptr<internal::Backend> backend_;
};

}  // namespace quantwire
