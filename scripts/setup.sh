# shellcheck shell=bash
# Prepares environments and builds. Sourced by ./cleave and by the other scripts.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${CLEAVE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/cleave}

# Prints CLEAVE_BUILD if it is set, else "cuda" if an NVIDIA driver has a GPU here, else "cpu".
build_flavour() {
  case ${CLEAVE_BUILD:-} in
    cpu | cuda | sycl) echo "$CLEAVE_BUILD" ;;
    "") if [ -e /dev/nvidiactl ] || [ -e /dev/dxg ]; then echo cuda; else echo cpu; fi ;;
    *)
      echo "cleave: CLEAVE_BUILD is '$CLEAVE_BUILD'; it must be cpu, cuda or sycl" >&2
      return 2
      ;;
  esac
}

find_installer() {
  local candidate
  for candidate in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    [ -n "$candidate" ] && command -v "$candidate" && return
  done
  cat >&2 <<'END'
cleave: dependencies come from conda-forge, and none of micromamba, mamba and conda is on the PATH.
The smallest is micromamba:

  "${SHELL}" <(curl -L micro.mamba.pm/install.sh)

Then open a new shell and run this command again.
END
  return 1
}

# Prints the prefix of the environment NAME (a file in environments/), installing it if need be.
# The prefix is named after the package list, so a changed pin gets a fresh environment.
install_environment() {
  local name=$1 files=("$root/environments/$1.yml") packages prefix installer
  case $name in cpu | cuda) files+=("$root/environment.yml") ;; esac
  mapfile -t packages < <(sed -sn '/^dependencies:/,$ s/^  - //p' "${files[@]}")
  prefix=$cache/envs/$name-$(printf '%s\n' "${packages[@]}" | sha256sum | cut -c1-8)
  if [ ! -e "$prefix/.complete" ]; then
    installer=$(find_installer) || return
    mkdir -p "$cache/envs"
    (
      flock 9
      [ -e "$prefix/.complete" ] && exit
      echo "cleave: installing the $name environment in $prefix"
      rm -rf "$prefix"
      # The override lets the CUDA packages install where there is no driver.
      [[ $name != *cuda ]] || export CONDA_OVERRIDE_CUDA=13.0
      "$installer" create --yes --quiet --prefix "$prefix" --override-channels \
        --channel conda-forge "${packages[@]}" && touch "$prefix/.complete"
    ) 9>"$cache/envs/.lock" >&2 || return
  fi
  echo "$prefix"
}

# Prints CLEAVE_SYCL_COMPILER if it is set, else the path of Intel's, installing it if need be.
sycl_compiler() {
  local prefix
  [ -n "${CLEAVE_SYCL_COMPILER:-}" ] || prefix=$(install_environment sycl) || return
  echo "${CLEAVE_SYCL_COMPILER:-$prefix/bin/icpx}"
}

# As install_environment, but a flavour's name always gives the prefix that has its g++ and its
# libraries. Those of a SYCL build are the CPU build's, so the two share their objects.
environment() {
  if [ "$1" = sycl ]; then
    sycl_compiler >/dev/null && install_environment cpu
  else
    install_environment "$1"
  fi
}

# Prints the folder that holds pip's PyTorch and what it depends on, installing them if need be.
# They are for the Python of the package environment.
pip_pytorch() {
  local requirements=$root/environments/pytorch.txt tools folder
  tools=$(environment package) || return
  folder=$cache/envs/pytorch-$({ basename "$tools" && grep -v '^#' "$requirements"; } |
    sha256sum | cut -c1-8)
  (
    flock 9
    [ -e "$folder/.complete" ] && exit
    echo "cleave: installing pip's PyTorch in $folder"
    rm -rf "$folder" "$folder.partial"
    mkdir "$folder.partial"
    # pip unpacks gigabytes in TMPDIR, which may be small, and then moves them.
    TMPDIR=$folder.partial "$tools/bin/python" -m pip install --quiet --no-cache-dir --no-compile \
      --root-user-action ignore --target "$folder" --requirement "$requirements" &&
      rm -r "$folder.partial" && touch "$folder/.complete"
  ) 9>"$folder.lock" >&2 || return
  echo "$folder"
}

# build FLAVOUR DIRECTORY [TARGET...]: configures DIRECTORY if need be and builds the targets.
# CLEAVE_CMAKE_ARGS adds to the configuration, and CLEAVE_COMPILER replaces the environment's g++.
build() (
  local flavour=$1 directory=$2 prefix arguments settings
  shift 2
  prefix=$(environment "$flavour") || exit
  export PATH=$prefix/bin:$PATH CCACHE_DIR=${CCACHE_DIR:-$cache/ccache} CCACHE_BASEDIR=$root
  # Both flavours pin the same compiler and libraries, so they share objects: ccache is told to
  # overlook the environment's path, and to start afresh when a pin changes. Code that includes
  # libtorch, which does differ, has a macro for each flavour.
  CCACHE_NAMESPACE=$(cat "$root"/environment.yml "$root"/environments/{cpu,cuda}.yml | cksum)
  export CCACHE_NAMESPACE CCACHE_COMPILERCHECK='%compiler% --version'
  export CCACHE_IGNOREOPTIONS="-isystem $prefix/*"
  # Flags from an active conda environment would point into that one.
  unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS NVCC_PREPEND_FLAGS
  read -ra arguments <<<"${CLEAVE_CMAKE_ARGS:-}"
  arguments+=(-DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
    -DCMAKE_CXX_COMPILER="${CLEAVE_COMPILER:-$prefix/bin/x86_64-conda-linux-gnu-g++}"
    -DCMAKE_LINKER_TYPE=MOLD)
  if [ "$flavour" = cuda ]; then
    arguments+=(-DCLEAVE_CUDA=ON -DCMAKE_CUDA_COMPILER="$prefix/bin/nvcc"
      -DCMAKE_CUDA_HOST_COMPILER="$prefix/bin/x86_64-conda-linux-gnu-g++"
      -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache)
  elif [ "$flavour" = sycl ]; then
    arguments+=(-DCLEAVE_SYCL_COMPILER="$(sycl_compiler)")
    [ -z "${CLEAVE_SYCL_FLAGS:-}" ] || arguments+=(-DCLEAVE_SYCL_FLAGS="$CLEAVE_SYCL_FLAGS")
  fi
  mkdir -p "$directory"
  exec 9>"$directory/.lock"
  flock 9
  # CMake's cache would keep the old defaults and findings of a changed Dependencies.cmake.
  settings="$root ${arguments[*]} $(cksum <"$root/cmake/Dependencies.cmake")"
  if [ "$(cat "$directory/.configured" 2>/dev/null)" != "$settings" ]; then
    cmake --fresh -G Ninja -S "$root" -B "$directory" --log-level=WARNING "${arguments[@]}" || exit
    echo "$settings" >"$directory/.configured"
  fi
  cmake --build "$directory" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" \
    --target "${@:-all}"
)
