{{- /* Running daemons and clients hold these, so an upgrade reuses what it finds. */ -}}
{{- if and (not .Values.insecure) (not .Values.tls.existingSecret) }}
{{- $name := include "cleave.tlsSecret" . }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $data }}
{{- $service := include "cleave.name" . }}
{{- $qualified := print $service "." .Release.Namespace }}
{{- $hosts := list "cleave" "localhost" $service $qualified (print $qualified ".svc") | uniq }}
{{- $authority := genCA (print $service " authority") 3650 }}
{{- $certificate := genSignedCert "cleave" (list "127.0.0.1") $hosts 3650 $authority }}
{{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "cleave.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}

{{- if and (not .Values.insecure) (not .Values.token.existingSecret) }}
{{- $name := include "cleave.tokenSecret" . }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "cleave.labels" . | nindent 4 }}
data:
  {{- $data | default (dict "token" (randAlphaNum 48 | b64enc)) | toYaml | nindent 2 }}
{{- end }}
