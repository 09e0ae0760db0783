// gRPC's standard reflection service. The library's own would stand outside the server's
// authentication and limits.

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <memory>

#include "server/proto/reflection.pb.h"
#include "server/rpc/methods.h"
#include "server/rpc/simple_session.h"

namespace quantwire::server {
namespace {

using google::protobuf::FileDescriptor;
using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;

void AddWithImports(const FileDescriptor& file, ServerReflectionResponse& response) {
  google::protobuf::FileDescriptorProto proto;
  file.CopyTo(&proto);
  file.CopyJsonNameTo(&proto);
  response.mutable_file_descriptor_response()->add_file_descriptor_proto(proto.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) AddWithImports(*file.dependency(i), response);
}

absl::Status Reflect(const ServerReflectionRequest& request, ServerReflectionResponse& response) {
  const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;

  const FileDescriptor* file = nullptr;
  switch (request.message_request_case()) {
    case ServerReflectionRequest::kListServices:
      for (const char* name : {kQuantizerService, kHealthService, kReflectionService}) {
        response.mutable_list_services_response()->add_service()->set_name(name);
      }
      return absl::OkStatus();
    case ServerReflectionRequest::kAllExtensionNumbersOfType:
      response.mutable_all_extension_numbers_response()->set_base_type_name(
          request.all_extension_numbers_of_type());
      return absl::OkStatus();
    case ServerReflectionRequest::kFileByFilename:
      file = pool.FindFileByName(request.file_by_filename());
      break;
    case ServerReflectionRequest::kFileContainingSymbol:
      file = pool.FindFileContainingSymbol(request.file_containing_symbol());
      break;
    case ServerReflectionRequest::MESSAGE_REQUEST_NOT_SET:
      break;
  }
  if (file != nullptr) {
    AddWithImports(*file, response);
  } else {
    response.mutable_error_response()->set_error_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error_response()->set_error_message("no such file, symbol or extension");
  }
  return absl::OkStatus();
}

}  // namespace

std::unique_ptr<Session> OpenReflection(State& /*state*/) {
  return AnswerWith<ServerReflectionRequest, ServerReflectionResponse>(Reflect);
}

}  // namespace quantwire::server
