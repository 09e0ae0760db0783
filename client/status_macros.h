#pragma once

#include "common/status_macros.h"
