{{/*
What every object's name starts with. It starts with "cleave", and so do Prometheus's job names,
which are the Services'. A StatefulSet's name may have 52 characters, "-coordinator" included.
*/}}
{{- define "cleave.name" -}}
{{- $name := .Release.Name | replace "." "-" -}}
{{- if not (hasPrefix "cleave" $name) }}{{ $name = print "cleave-" $name }}{{ end -}}
{{- if gt (len $name) 40 -}}
{{- $name = print (trunc 31 $name) "-" (sha256sum .Release.Name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "cleave.selector" -}}
app.kubernetes.io/name: cleave
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* Takes (list $ ROLE). */}}
{{- define "cleave.roleSelector" -}}
{{ include "cleave.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "cleave.labels" -}}
{{ include "cleave.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ quote .Release.Service }}
{{- end }}

{{/* The roles that have pods, separated by blanks. */}}
{{- define "cleave.roles" -}}
coordinator store worker{{ if .Values.sampler.separate }} sampler{{ end }}
{{- if (.Values.serving | default dict).replicas }} serving{{ end }}
{{- end }}

{{/* The modules that a role's pods allow, as YAML. Takes (list $ ROLE). */}}
{{- define "cleave.modules" -}}
{{- if has (last .) (list "worker" "serving") }}
{{- (first .).Values.worker.modules | default dict | toYaml }}
{{- end }}
{{- end }}

{{- define "cleave.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (print (include "cleave.name" .) "-tls") }}
{{- end }}

{{- define "cleave.tokenSecret" -}}
{{ .Values.token.existingSecret | default (print (include "cleave.name" .) "-token") }}
{{- end }}

{{- define "cleave.serverName" -}}
{{ .Values.tls.serverName | default "cleave" }}
{{- end }}

{{/* The coordinator, from inside the cluster. */}}
{{- define "cleave.address" -}}
{{ include "cleave.name" . }}.{{ .Release.Namespace }}.svc:{{ int .Values.service.port }}
{{- end }}

{{/*
The gRPC port's name. A service mesh takes the protocol from its first word, or from appProtocol,
and would parse TLS as plain HTTP/2 if that were "grpc".
*/}}
{{- define "cleave.portName" -}}
{{ ternary "grpc" "tls-grpc" .Values.insecure }}
{{- end }}

{{/* That port in a Service. Takes (list $ SUFFIX NUMBER), with a suffix from cleave.daemons. */}}
{{- define "cleave.servicePort" -}}
{{- $ := first . -}}
{{- $name := print (include "cleave.portName" $) (index . 1) -}}
name: {{ $name }}
appProtocol: {{ ternary "grpc" "tls" $.Values.insecure }}
port: {{ int (last .) }}
targetPort: {{ $name }}
{{- end }}
