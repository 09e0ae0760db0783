#include "server/rpc/methods.h"

namespace quantwire::server {

std::span<const Method> Methods() {
  using enum Method::Type;
  using enum Method::Access;
  static constexpr Method kMethods[] = {
      {kQuantizerService, "Convert", kUnary, kAuthenticated, OpenConvert},
      {kQuantizerService, "ConvertStream", kBidiStream, kAuthenticated, OpenConvertStream},
      {kQuantizerService, "Observe", kBidiStream, kAuthenticated, OpenObserve},
      {kQuantizerService, "Calibrate", kUnary, kAuthenticated, OpenCalibrate},
      {kQuantizerService, "ConvertMany", kUnary, kAuthenticated, OpenConvertMany},
      {kQuantizerService, "GetCapabilities", kUnary, kAuthenticated, OpenGetCapabilities},
      {kQuantizerService, "CreateRegion", kUnary, kAuthenticatedOnUnixSocket, OpenCreateRegion},
      {kHealthService, "Check", kUnary, kAnyone, OpenHealthCheck},
      {kHealthService, "Watch", kServerStream, kAnyone, OpenHealthWatch},
      {kReflectionService, "ServerReflectionInfo", kBidiStream, kAuthenticated, OpenReflection},
      {"grpc.reflection.v1alpha.ServerReflection", "ServerReflectionInfo", kBidiStream,
       kAuthenticated, OpenReflection},
  };
  return kMethods;
}

}  // namespace quantwire::server
