#!/usr/bin/env bash
# Installs the servers that the tests use, on Debian. Needs root, and micromamba on PATH.
set -euo pipefail
prefix="${CAIRNFS_SERVERS:-$HOME/.cache/cairnfs/servers}"

if ! { [ -x /usr/sbin/mariadbd ] && [ -x /usr/bin/redis-server ] && compgen -G '/usr/lib/postgresql/*/bin/initdb'; } >/dev/null; then
  apt-get -o DPkg::Lock::Timeout=300 -qq update
  DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 -qq install --no-install-recommends \
    postgresql mariadb-server redis-server >/dev/null
fi

if ! [ -x "$prefix/bin/mongod" ] || ! [ -x "$prefix/bin/weed" ]; then
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge 'mongodb=8' 'seaweedfs=4'
fi
