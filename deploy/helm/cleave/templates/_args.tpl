{{/*
The daemons in each pod of a role, as the YAML of a map whose key "daemons" lists them. Each has its
index, its ports, and a suffix for their names. Takes (list $ ROLE).
*/}}
{{- define "cleave.daemons" -}}
{{- $count := 1 -}}
{{- if has (last .) (list "worker" "sampler") }}
{{- $count = (first .).Values.worker.perPod | default 1 | int }}
{{- end -}}
daemons:
{{- range $index := until $count }}
  - index: {{ $index }}
    suffix: {{ ternary "" (printf "-%d" $index) (eq $index 0) | quote }}
    grpc: {{ add 7420 (mul 2 $index) }}
    health: {{ add 7421 (mul 2 $index) }}
    metrics: {{ add 9420 $index }}
{{- end }}
{{- end }}

{{/*
A container's command and arguments. Several daemons share one container, because NCCL can use
NVLink only between GPUs that each process sees. Takes (list $ ROLE).
*/}}
{{- define "cleave.command" -}}
{{- $ := first . -}}
{{- $role := last . -}}
{{- $daemons := (include "cleave.daemons" . | fromYaml).daemons -}}
{{- if eq (len $daemons) 1 -}}
command: [cleave]
args:
  {{- include "cleave.args" (list $ $role (first $daemons) "") | nindent 2 }}
  {{- if has $role (list "worker" "sampler" "serving") }}
  - --threads=$(POD_CPUS)
  {{- end }}
{{- else -}}
command:
  - bash
  - -c
  - {{ $.Files.Get "files/serve-all.sh" | replace "$" "$$" | quote }}
  - serve-all.sh
args:
  - {{ len $daemons | quote }}
  {{- range $daemons }}
  {{- include "cleave.args" (list $ $role . (printf "-%d" (int .index))) | nindent 2 }}
  - "--"
  {{- end }}
{{- end }}
{{- end }}

{{/*
A daemon's arguments, but for --threads. Takes (list $ ROLE DAEMON SUFFIX), where DAEMON is one of
cleave.daemons, and SUFFIX sets its name and its pair apart from others in its pod.
*/}}
{{- define "cleave.args" -}}
{{- $ := first . -}}
{{- $role := index . 1 -}}
{{- $daemon := index . 2 -}}
{{- $suffix := last . -}}
{{- $values := get $.Values $role -}}
- serve
- {{ eq $role "serving" | ternary "worker" $role }}
- --listen=0.0.0.0:{{ $daemon.grpc }}
- --health=0.0.0.0:{{ $daemon.health }}
- --metrics=0.0.0.0:{{ $daemon.metrics }}
{{- if $.Values.insecure }}
- --insecure
{{- else }}
- --tls-cert=/etc/cleave/tls/tls.crt
- --tls-key=/etc/cleave/tls/tls.key
- --tls-ca=/etc/cleave/tls/ca.crt
- {{ print "--tls-server-name=" (include "cleave.serverName" $) | quote }}
- --token-file=/etc/cleave/token/token
{{- end }}
{{- if $values.volume }}
- --data=/var/lib/cleave/{{ $role }}
{{- end }}
{{- if eq $role "coordinator" }}
- --replacement-wait={{ int $values.replacementWaitSeconds }}
- --recovery-limit={{ int $values.recoveryLimitSeconds }}
- --regrow-wait={{ dig "regrowWaitSeconds" 30 $values | int }}
- --max-retries={{ int $values.maxRetries }}
- --max-queued={{ int $values.maxQueued }}
{{- else }}
- {{ print "--coordinator=" (include "cleave.address" $) | quote }}
- --advertise=$(POD_IP)
- --name=$(POD_NAME){{ $suffix }}
{{- end }}
{{- if eq $role "store" }}
- --shard=$(POD_INDEX)
- --shards={{ int $values.shards }}
- --copies={{ $values.copies | default 1 | int }}
{{- end }}
{{- if has $role (list "worker" "sampler" "serving") }}
- --pair={{ if eq $role "serving" }}serving-{{ end }}$(POD_INDEX){{ $suffix }}
- --device={{ ternary (print "cuda:" $daemon.index) "cpu" $values.gpu }}
{{- end }}
{{- if and (eq $role "worker") (not $.Values.sampler.separate) }}
- --with-sampler
{{- end }}
{{- if eq $role "serving" }}
- --with-sampler
- --serve-only
{{- end }}
{{- with include "cleave.modules" (list $ $role) | fromYaml }}
{{- range .allow }}
- {{ print "--allow-module=" . | quote }}
{{- end }}
{{- with .python }}
- {{ print "--python=" . | replace "$" "$$" | quote }}
{{- end }}
{{- if .configMap }}
- --module-path=/etc/cleave/module-files
{{- end }}
{{- if .volume }}
- --module-path=/etc/cleave/module-volume
{{- end }}
{{- end }}
{{- end }}
