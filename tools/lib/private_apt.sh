# shellcheck shell=bash
# Downloads from the system's own mirrors with apt, keeping all of apt's state in one folder.

# write_sources deb|deb-src FOLDER: lists the distribution's mirrors in FOLDER/sources.list.
write_sources() {
  have apt-get || die "this lane downloads with apt: run it on Debian or Ubuntu"
  need_apt_lists
  # shellcheck disable=SC2016 # apt fills in these fields.
  apt-get indextargets --format '$(ORIGIN) $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    'Created-By: Packages' | sed -En "s/^(Debian|Ubuntu) /$1 /p" | sort -u >"$2/sources.list"
}

# private_apt FOLDER ARCHITECTURE APT_GET_ARGUMENT...: as on a system with nothing installed.
private_apt() {
  local apt=(apt-get -qq -o APT::Architecture="$2" -o APT::Architectures="$2"
    -o Dir::Etc::SourceList="$1/sources.list" -o Dir::Etc::SourceParts="$1/none"
    -o Dir::State="$1" -o Dir::State::status="$1/status" -o Dir::Cache="$1"
    -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=1)
  mkdir -p "$1"/{lists,archives}/partial "$1/none"
  touch "$1/status"
  "${apt[@]}" update
  "${apt[@]}" "${@:3}"
}
