#!/bin/sh
# Usage: setup.sh REQUIREMENTS [PROGRAM...]
# Prepares .dev/: a virtual environment with the requirements, and the link that makes this checkout a collection.
# Each PROGRAM that is missing comes from the Debian package of the same name.
set -eu
requirements=$1
shift
venv=${VENV:-.dev/venv}
python=${PYTHON:-python3}

fail() {
  echo "Cannot set up: $*" >&2
  exit 1
}

apt() {
  command -v apt-get >/dev/null || fail "$2 is missing, and there is no apt-get to install it. Use Debian or Ubuntu."
  as_root=
  if [ "$(id -u)" != 0 ]; then
    command -v sudo >/dev/null || fail "installing $2 needs root or sudo."
    as_root=sudo
  fi
  # One unrelated source that is down fails the update, and need not stop us.
  [ -n "${updated:-}" ] || $as_root apt-get update -qq || true
  updated=yes
  case $1 in
  install) $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$2" >/dev/null ;;
  download) apt-get download -qq "$2" 2>/dev/null || fail "apt cannot download $2." ;;
  esac
}

mkdir -p .dev/collections/ansible_collections/muster
ln -sfn ../../../.. .dev/collections/ansible_collections/muster/kube
cat >.dev/activate <<EOF
export PATH="$PWD/.dev/venv/bin:\$PATH" ANSIBLE_COLLECTIONS_PATH="$PWD/.dev/collections"
export MOLECULE_GLOB='tests/molecule/*/molecule.yml'
EOF

if [ ! -x $venv/bin/pip ]; then
  command -v "$python" >/dev/null || fail "$python is missing. Install Python 3.11 or newer."
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "$("$python" -V) is too old. Install Python 3.11 or newer, and name it: make PYTHON=python3.11 ..."
  if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    package=$("$python" -c 'import sys; print("python%d.%d-venv" % sys.version_info[:2])')
    echo "Installing $package with apt"
    apt install "$package"
  fi
  "$python" -m venv $venv
fi

stamp=$venv/installed-$(cksum <"$requirements" | cut -d' ' -f1)
if [ ! -e "$stamp" ]; then
  echo "Installing into $venv with pip: ansible-core $(grep -o '^[A-Za-z][A-Za-z0-9_-]*' "$requirements" | xargs)"
  $venv/bin/pip install --quiet --disable-pip-version-check 'ansible-core>=2.19' -r "$requirements"
  touch "$stamp"
fi

for program in "$@"; do
  if command -v "$program" >/dev/null || [ -x "$venv/bin/$program" ]; then
    continue
  elif [ "$program" = docker-registry ] || [ "$program" = promtool ]; then
    # Installing the package would start a server that listens on every address of this machine.
    echo "Unpacking Debian's $program into $venv/bin"
    scratch=$(mktemp -d) package=$program
    # Before Debian 13, it is a part of the server's package.
    [ "$program" != promtool ] || apt-cache show promtool >/dev/null 2>&1 || package=prometheus
    (cd "$scratch" && apt download "$package" && dpkg-deb --extract ./*.deb .)
    cp "$scratch/usr/bin/$program" $venv/bin/
    rm -r "$scratch"
  elif [ "$program" = busybox ]; then
    # The tests' images hold it with no libraries.
    echo "Installing busybox-static with apt"
    apt install busybox-static
  else
    echo "Installing $program with apt"
    apt install "$program"
  fi
done
