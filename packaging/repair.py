"""auditwheel, for a wheel that brings its own C++ library and zlib: repair.py repair WHEEL ...

The manylinux policies take those two from the system, and allow only the versions of their year.
Current gRPC needs later ones, and auditwheel has no option to graft a library that a policy lists.
"""

import json
import sys
import tempfile
from pathlib import Path

from auditwheel.libc import Libc
from auditwheel.main import main
from auditwheel.policy import _POLICY_JSON_MAP

# Each library, and how the versions of its symbols begin.
GRAFTED = {"libstdc++.so.6": ("CXXABI", "GLIBCXX"), "libz.so.1": ("ZLIB",)}

policies = json.loads(_POLICY_JSON_MAP[Libc.GLIBC].read_text())
for policy in policies:
    for library, prefixes in GRAFTED.items():
        policy["lib_whitelist"] = [name for name in policy["lib_whitelist"] if name != library]
        for versions in policy["symbol_versions"].values():
            for prefix in prefixes:
                versions.pop(prefix, None)

with tempfile.TemporaryDirectory() as folder:
    _POLICY_JSON_MAP[Libc.GLIBC] = Path(folder, "policies.json")
    _POLICY_JSON_MAP[Libc.GLIBC].write_text(json.dumps(policies))
    sys.exit(main())
