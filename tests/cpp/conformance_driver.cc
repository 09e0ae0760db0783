// The C++ client's driver for tests/conformance, whose README.md has the protocol.

#include <cstring>
#include <fstream>
#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "absl/strings/escaping.h"
#include "client/cpp/src/encodings.h"
#include "quantwire/client.h"

namespace quantwire {
namespace {

using Json = nlohmann::json;

const std::map<std::string, Lane> kLanes = {{"auto", Lane::kAuto},
                                            {"stream", Lane::kStream},
                                            {"shared", Lane::kShared},
                                            {"embedded", Lane::kEmbedded}};

std::string Load(const Json& path) {
  std::ostringstream text;
  text << std::ifstream(path.get<std::string>(), std::ios::binary).rdbuf();
  return std::move(text).str();
}

template <class Values>
std::string Raw(const Values& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(values[0])};
}

template <class Values>
Json Save(const Json& request, const Values& values) {
  std::ofstream(request.at("out").get<std::string>(), std::ios::binary) << Raw(values);
  return Json::object();
}

// Each leaves `to` alone if the key is absent.
template <class T>
void Read(const Json& from, const char* key, T& to) {
  if (from.contains(key)) from[key].get_to(to);
}

template <class T>
void Read(const Json& from, const char* key, std::optional<T>& to) {
  if (from.contains(key)) from[key].get_to(to.emplace());
}

void Read(const Json& from, const char* key, std::vector<float>& to) {
  if (!from.contains(key)) return;
  const std::string hex = from[key];
  for (size_t at = 0; at < hex.size(); at += 8) {
    const uint32_t bits = __builtin_bswap32(std::stoul(hex.substr(at, 8), nullptr, 16));
    std::memcpy(&to.emplace_back(), &bits, sizeof bits);
  }
}

Normalization NormalizationIn(const Json& request) {
  Normalization normalization;
  Read(request, "mean", normalization.mean);
  Read(request, "std", normalization.std);
  Read(request, "channel_axis", normalization.channel_axis);
  Read(request, "unit_length", normalization.unit_length);
  return normalization;
}

template <class T>
Json Write(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}
Json Write(const std::vector<float>& values) { return absl::BytesToHexString(Raw(values)); }
Json Write(const std::vector<int32_t>& values) { return values; }

Encoding EncodingIn(const Json& from) {
  Encoding to;
  Read(from, "dtype", to.dtype);
  Read(from, "profile", to.profile);
  Read(from, "axis", to.axis);
  Read(from, "block_size", to.block_size);
  Read(from, "block_shape", to.block_shape);
  Read(from, "symmetric", to.symmetric);
  Read(from, "saturate", to.saturate);
  Read(from, "scale_dtype", to.scale_dtype);
  if (from.contains("clamp")) to.clamp = Clamp{from["clamp"][0], from["clamp"][1]};
  internal::ForEachArray([&](int i, auto& array) { Read(from, internal::kArrayNames[i], array); },
                         to);
  return to;
}

Json EncodingOut(const Encoding& from) {
  Json to = {{"dtype", from.dtype},
             {"profile", from.profile},
             {"axis", Write(from.axis)},
             {"block_size", Write(from.block_size)},
             {"block_shape", from.block_shape},
             {"symmetric", Write(from.symmetric)},
             {"saturate", Write(from.saturate)},
             {"scale_dtype", from.scale_dtype}};
  if (from.clamp) to["clamp"] = {from.clamp->low, from.clamp->high};
  internal::ForEachArray([&](int i, auto& array) { to[internal::kArrayNames[i]] = Write(array); },
                         from);
  return to;
}

Tensor TensorIn(const Json& x) {
  const auto bytes = std::make_shared<std::string>(Load(x.at("data")));
  return {x.at("shape"), EncodingIn(x.at("encoding")), std::as_bytes(std::span(*bytes)), bytes};
}

Json TensorOut(const Json& request, const Tensor& tensor) {
  Save(request, tensor.data);
  return {{"shape", tensor.shape}, {"encoding", EncodingOut(tensor.encoding)}};
}

Json ReportOut(const Report& from) {
  Json to = {{"count", from.count},
             {"clipped_low", from.clipped_low},
             {"clipped_high", from.clipped_high},
             {"nan_count", from.nan_count},
             {"overflow_count", from.overflow_count},
             {"warnings", from.warnings}};
  for (const auto& [name, lane] : kLanes) {
    if (lane == from.lane) to["lane"] = name;
  }
  if (from.error) to["error"] = {from.error->max_error, from.error->mse, from.error->sqnr};
  return to;
}

template <class Options>
Options OptionsIn(const Json& request) {
  Options options;
  if (request.contains("timeout"))
    options.timeout = absl::Seconds(request["timeout"].get<double>());
  if constexpr (requires { options.begin; }) {
    Read(request, "begin", options.begin);
    Read(request, "size", options.size);
  }
  return options;
}

absl::StatusOr<Client> Connect(const Json& request) {
  if (!request.contains("address")) return Client::Embedded();
  ClientOptions options{.lane = kLanes.at(request.value("lane", "auto"))};
  Read(request, "retries", options.retries);
  Read(request, "tls", options.tls);
  Read(request, "tls_ca", options.tls_ca);
  Read(request, "tls_cert", options.tls_cert);
  Read(request, "tls_key", options.tls_key);
  Read(request, "tls_server_name", options.tls_server_name);
  Read(request, "token_file", options.token_file);
  return Client::Connect(request["address"], options);
}

Statistics StatisticsIn(const Json& path) { return Statistics::FromJson(Load(path)).value(); }

// Here and below, `value` throws the status of a failure.
Json ConvertMany(const Client& client, const std::string& op, const Json& request) {
  std::vector<Tensor> xs;
  std::vector<Encoding> targets;
  std::vector<std::string> dtypes;
  for (const Json& x : request.at("xs")) xs.push_back(TensorIn(x));
  for (const Json& to : request.at("targets")) {
    dtypes.push_back(targets.emplace_back(EncodingIn(to)).dtype);
  }
  auto options = OptionsIn<ManyOptions>(request);
  Read(request, "measure_error", options.measure_error);
  const std::vector<Tensor> results = op == "quantize_many"
                                          ? client.QuantizeMany(xs, targets, options).value()
                                          : client.DequantizeMany(xs, dtypes, options).value();
  Json answers = Json::array();
  for (const Tensor& result : results) {
    answers.push_back(TensorOut({{"out", request.at("outs").at(answers.size())}}, result));
    answers.back()["report"] = ReportOut(result.report);
  }
  return {{"results", answers}};
}

Json CallClient(const Client& client, const std::string& op, const Json& request) {
  if (op.ends_with("_many")) return ConvertMany(client, op, request);
  if (op == "capabilities") {
    const Capabilities found = client.GetCapabilities(OptionsIn<CallOptions>(request)).value();
    Json answer = {{"threads", found.threads},
                   {"limits",
                    {{"max_message_size", found.limits.max_message_size},
                     {"max_parameters", found.limits.max_parameters},
                     {"max_group_span", found.limits.max_group_span},
                     {"max_region_size", found.limits.max_region_size}}}};
    for (const Capabilities::Type& type : found.types) answer["types"].push_back(type.name);
    return answer;
  }
  const Encoding to = EncodingIn(request.at("to"));
  if (op == "calibrate") {
    auto options = OptionsIn<CalibrateOptions>(request);
    Read(request, "method", options.method);
    Read(request, "percentile", options.percentile);
    const Statistics seen = StatisticsIn(request.at("statistics"));
    return {{"encoding", EncodingOut(client.Calibrate(seen, to, options).value())}};
  }
  const Tensor x = TensorIn(request.at("x"));
  if (op == "observe") {
    auto options = OptionsIn<ObserveOptions>(request);
    options.axis = to.axis;
    options.block_size = to.block_size;
    options.block_shape = to.block_shape;
    Read(request, "range_only", options.range_only);
    options.normalization = NormalizationIn(request);
    return Save(request, client.Observe(x, options).value().ToJson());
  }
  auto options = OptionsIn<ConvertOptions>(request);
  Read(request, "measure_error", options.measure_error);
  Read(request, "importance", options.importance);
  options.normalization = NormalizationIn(request);
  const std::map<std::string, decltype(&Client::Cast)> calls = {{"quantize", &Client::Quantize},
                                                                {"requantize", &Client::Requantize},
                                                                {"cast", &Client::Cast}};
  const Tensor result = op == "dequantize" ? client.Dequantize(x, to.dtype, options).value()
                                           : (client.*calls.at(op))(x, to, options).value();
  Json answer = TensorOut(request, result);
  answer["report"] = ReportOut(result.report);
  return answer;
}

Json Answer(const Json& request, absl::StatusOr<Client>& client) {
  const std::string op = request.at("op");
  if (op == "connect") {
    client = Connect(request).value();
    return Json::object();
  }
  if (op == "merge" || op == "load_statistics") {
    Statistics seen = StatisticsIn(request.at("statistics"));
    const absl::Status merged =
        op == "merge" ? seen.Merge(StatisticsIn(request.at("other"))) : absl::OkStatus();
    if (!merged.ok()) throw absl::BadStatusOrAccess(merged);
    return Save(request, seen.ToJson());
  }
  if (op == "distance") {
    const Statistics seen = StatisticsIn(request.at("statistics"));
    return {{"distance", seen.Distance(StatisticsIn(request.at("other"))).value()}};
  }
  if (op == "save_encoding")
    return Save(request, EncodingFile{EncodingIn(request.at("to"))}.ToJson());
  if (op == "load_encoding") {
    return {{"encoding",
             EncodingOut(EncodingFile::FromJson(Load(request.at("file"))).value().encoding)}};
  }
  if (op == "save_tensor") return Save(request, TensorIn(request.at("x")).ToBytes().value());
  if (op == "load_tensor")
    return TensorOut(request, Tensor::FromBytes(Load(request.at("file"))).value());
  if (op == "unpack") return Save(request, TensorIn(request.at("x")).Unpack().value());
  return CallClient(client.value(), op, request);
}

}  // namespace
}  // namespace quantwire

// NOLINTNEXTLINE(bugprone-exception-escape): a request that makes no sense ends the driver.
int main() {
  using quantwire::Json;
  absl::StatusOr<quantwire::Client> client;
  for (std::string line; std::getline(std::cin, line);) {
    Json answer;
    try {
      answer = quantwire::Answer(Json::parse(line), client);
    } catch (const absl::BadStatusOrAccess& failure) {
      const absl::Status& status = failure.status();
      answer["error"] = {{"code", status.raw_code()}, {"message", std::string(status.message())}};
    }
    std::cout << answer.dump(-1, ' ', true, Json::error_handler_t::replace) << '\n' << std::flush;
  }
}
