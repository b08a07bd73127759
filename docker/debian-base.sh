#!/bin/sh
# Makes a base image from Debian's packages, for a machine that reaches no image registry. Needs root and debootstrap.
# Usage: debian-base.sh ENGINE IMAGE [MIRROR]
set -eu

engine=$1 image=$2 mirror=${3:-}
suite=forky  # The first Debian whose python3 is 3.14.
if ! command -v debootstrap >/dev/null || [ "$(id -u)" != 0 ]; then
  echo "Error: making a base image needs debootstrap, and must run as root." >&2
  exit 1
fi

work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
# Every suite has the same script, and an older debootstrap knows it only as sid's.
debootstrap --variant=minbase --include=python3-venv,ca-certificates "$suite" "$work/root" "$mirror" sid
rm -rf "$work"/root/var/cache/apt/archives/*.deb "$work"/root/var/lib/apt/lists/* "$work"/root/etc/hostname
: >"$work/root/etc/resolv.conf"
tar --create --numeric-owner --file "$work/root.tar" --directory "$work/root" .
$engine import "$work/root.tar" "$image"
