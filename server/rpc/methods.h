// The table of the methods that the server answers.

#pragma once

#include <memory>
#include <span>

#include "server/core/state.h"
#include "server/rpc/session.h"

namespace quantwire::server {

inline constexpr char kQuantizerService[] = "quantwire.v1.Quantizer";
inline constexpr char kHealthService[] = "grpc.health.v1.Health";
inline constexpr char kReflectionService[] = "grpc.reflection.v1.ServerReflection";

struct Method {
  enum Type { kUnary, kServerStream, kBidiStream };
  enum Access {
    kAnyone,
    kAuthenticated,
    kAuthenticatedOnUnixSocket,
  };

  const char* service;
  const char* name;
  Type type;
  Access access;
  std::unique_ptr<Session> (*open)(State& state);
};

std::span<const Method> Methods();

std::unique_ptr<Session> OpenConvert(State& state);
std::unique_ptr<Session> OpenConvertMany(State& state);
std::unique_ptr<Session> OpenConvertStream(State& state);
std::unique_ptr<Session> OpenObserve(State& state);
std::unique_ptr<Session> OpenCalibrate(State& state);
std::unique_ptr<Session> OpenGetCapabilities(State& state);
std::unique_ptr<Session> OpenCreateRegion(State& state);
std::unique_ptr<Session> OpenHealthCheck(State& state);
std::unique_ptr<Session> OpenHealthWatch(State& state);
std::unique_ptr<Session> OpenReflection(State& state);

}  // namespace quantwire::server
