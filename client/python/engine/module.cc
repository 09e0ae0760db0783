// The module quantwire._engine. Only quantwire/_embedded.py uses it.

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <exception>
#include <string>

#include "client/python/engine/guest.h"
#include "client/python/engine/jobs.h"
#include "client/python/engine/planes.h"
#include "client/python/engine/values.h"
#include "quantwire/kernels/catalog.h"

namespace quantwire::python {
namespace {

// The fields of Capabilities.
nb::tuple Capabilities(const Engine& engine) {
  engine.Run(nb::none(), /*tiny=*/true, [] { return false; });
  nb::list types;
  for (const kernels::TypeInfo& type : kernels::ListTypes()) types.append(type.name);
  nb::dict profiles;
  for (const kernels::ProfileInfo& profile : kernels::ListProfiles()) {
    profiles[profile.name.c_str()] = profile.covers;
  }
  nb::dict limits;
  limits["max_message_size"] = 0;
  limits["max_parameters"] = kPieceLimits.max_parameters;
  limits["max_group_span"] = kPieceLimits.max_group_span;
  limits["max_region_size"] = 0;
  return nb::make_tuple(QUANTWIRE_VERSION, std::string(engine.get().isa()), engine.get().threads(),
                        nb::tuple(types), profiles, limits);
}

void Translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    Raise(failure);
  }
}

void Define(nb::module_& module) {
  // Clients that are never closed, and those of daemon threads, outlive the interpreter.
  nb::set_leak_warnings(false);
  LetForkedChildrenExit();
  nb::register_exception_translator(Translate);
  const nb::arg given;
  const auto or_none = nb::arg().none();
  module.def("copy_planes", CopyPlanes);
  nb::class_<Engine>(module, "Engine")
      .def(nb::init<std::optional<int>>(), or_none)
      .def("close", &Engine::Close)
      .def("capabilities", Capabilities)
      .def("observe", Observe, given, given, given, given, given, or_none)
      .def("calibrate", Calibrate, given, given, given, or_none, given, given, or_none);
  nb::class_<Plan>(module, "Plan")
      .def(nb::init<const Engine&, nb::handle, const nb::dict&, bool, bool, nb::handle, bool>(),
           given, given, given, given, given, or_none, given, nb::keep_alive<1, 2>())
      .def("describe", &Plan::Describe)
      .def("is_tiny", &Plan::is_tiny)
      .def("set_form", &Plan::SetForm)
      .def("run", &Plan::Run, given, or_none, or_none)
      .def("run_at_once", &Plan::RunAtOnce, given, or_none);
}

}  // namespace
}  // namespace quantwire::python

// NOLINTNEXTLINE: nanobind's macro.
NB_MODULE(_engine, module) { quantwire::python::Define(module); }
