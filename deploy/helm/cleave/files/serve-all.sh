#!/usr/bin/env bash
# Runs a pod's daemons side by side, with an equal share of its CPUs each. It takes their count, and
# then each one's arguments for `cleave`, followed by `--`.
# When one ends, or the pod is told to stop, it stops them all. Restarting is left to the kubelet.
set -u

# Lets the daemons checkpoint, and exits with the status of the first that failed, if any did.
finish() {
  local status=$1 pid pids
  trap '' INT TERM
  mapfile -t pids < <(jobs -p)
  kill -TERM "${pids[@]}" 2>/dev/null
  for pid in "${pids[@]}"; do wait "$pid" || status=$((status > 0 ? status : $?)); done
  exit "$status"
}
trap 'finish 0' INT TERM

cpus=$((POD_CPUS > 0 ? POD_CPUS : $(nproc)))
threads=$((cpus > $1 ? cpus / $1 : 1))
arguments=()
for argument in "${@:2}"; do
  if [[ $argument == -- ]]; then
    cleave "${arguments[@]}" --threads="$threads" &
    arguments=()
  else
    arguments+=("$argument")
  fi
done
wait -n
finish $?
