#!/usr/bin/env bash
# Succeeds if a gRPC server answers on every port that it is given. The kubelet's own gRPC probe
# takes only one. A frozen process still accepts connections, so each must answer HTTP/2's greeting.
set -eu
for port in "$@"; do
  exec 3<>"/dev/tcp/$POD_IP/$port"
  printf 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n' >&3
  read -r -N 1 -t 4 <&3
done
