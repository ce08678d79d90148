{{/* The command line of a daemon. Takes (list $ ROLE). */}}
{{- define "cleave.args" -}}
{{- $ := first . -}}
{{- $role := last . -}}
{{- $values := get $.Values $role -}}
- serve
- {{ $role }}
- --listen=0.0.0.0:7420
- --health=0.0.0.0:7421
- --metrics=0.0.0.0:9420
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
- --max-retries={{ int $values.maxRetries }}
- --max-queued={{ int $values.maxQueued }}
{{- else }}
- {{ print "--coordinator=" (include "cleave.address" $) | quote }}
- --advertise=$(POD_IP)
- --name=$(POD_NAME)
{{- end }}
{{- if eq $role "store" }}
- --shard=$(POD_INDEX)
- --shards={{ int $values.shards }}
{{- end }}
{{- if has $role (list "worker" "sampler") }}
- --pair=$(POD_INDEX)
- --device={{ ternary "cuda:0" "cpu" $values.gpu }}
- --threads=$(POD_CPUS)
{{- end }}
{{- if and (eq $role "worker") (not $.Values.sampler.separate) }}
- --with-sampler
{{- end }}
{{- end }}
