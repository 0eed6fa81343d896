#!/bin/sh
# Unpacks Debian or Ubuntu packages into a folder. It needs no root, and changes nothing outside.
#   unpack-debs.sh FOLDER PACKAGE...               with the dependencies that the machine lacks
#   unpack-debs.sh FOLDER --at-least VERSION NAME  alone; from Debian 13 if this release's is older
set -eu
folder=$1
shift
work=$(mktemp -d)
trap 'rm -rf "$work" "$folder.partial"' EXIT
trap 'exit 1' HUP INT TERM # dash skips the line above when a signal ends it
mkdir -p "$work/lists/partial" "$work/archives/partial"
cd "$work/archives"

private() {
    program=$1
    shift
    LC_ALL=C "$program" -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work" \
        -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1 "$@"
}

# One broken third-party source must not stop us. If ours is missing too, the download says so.
private apt-get update >"$work/update.log" 2>&1 || true
if [ "$1" != --at-least ]; then
    private apt-get -qq install --download-only --reinstall --no-install-recommends "$@" >/dev/null ||
        { cat "$work/update.log" >&2; exit 1; }
elif dpkg --compare-versions "$(private apt-cache policy "$3" | sed -n 's/^ *Candidate: \([0-9].*\)/\1/p')" ge "$2"; then
    private apt-get -qq download "$3"
else
    # shellcheck disable=SC2016
    mirror=$(private apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    [ -n "$mirror" ] || { echo "This system's packages have no $3 $2 or later." >&2; exit 1; }
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$work/newer.list"
    newer() { private apt-get -qq -o "Dir::Etc::sourcelist=$work/newer.list" -o Dir::Etc::sourceparts=- "$@"; }
    newer update || true
    newer download "$3/trixie"
fi

rm -rf "$folder.partial"
mkdir -p "$folder.partial"
for package in *.deb; do
    # The C library must stay the one that the system's loader belongs to.
    case $package in libc6_*) ;; *) dpkg -x "$package" "$folder.partial" ;; esac
done
rm -rf "$folder"
mv "$folder.partial" "$folder"
