#include "client/cli/conversion.h"

#include "client/cli/progress.h"
#include "client/files/sources.h"
#include "common/status_macros.h"

namespace quantwire::cli {

absl::Status RunAndReport(const Flags& flags, Summary& summary, files::Outputs& outputs,
                          int64_t total, const std::function<absl::Status(files::Runner&)>& write) {
  ASSIGN_OR_RETURN(const Service service, Service::Start(flags.service, flags.stop));
  return RunAndReport(flags, service, summary, outputs, total, write);
}

absl::Status RunAndReport(const Flags& flags, const Service& service, Summary& summary,
                          files::Outputs& outputs, int64_t total,
                          const std::function<absl::Status(files::Runner&)>& write) {
  RETURN_IF_ERROR(service.CheckNames({.dtype = flags.from, .profile = flags.encoding.profile}));
  for (const std::string& dtype : flags.to) RETURN_IF_ERROR(service.CheckNames({.dtype = dtype}));
  Progress progress(total);
  files::Runner runner(
      service.client,
      {.convert = service.Bounded(ConvertOptions{
           .begin = flags.begin, .size = flags.size, .normalization = flags.normalization}),
       .embedded = flags.service.server.empty(),
       .track = [&](const Source& source) { return progress.Track(source); }});
  RETURN_IF_ERROR(write(runner));
  RETURN_IF_ERROR(files::CheckRunning(flags.stop));
  RETURN_IF_ERROR(outputs.Commit());
  progress.Erase();
  summary.Print(flags, runner.record());
  return absl::OkStatus();
}

}  // namespace quantwire::cli
