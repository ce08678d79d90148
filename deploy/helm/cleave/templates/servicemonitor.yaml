{{- if .Values.serviceMonitor.enabled -}}
{{- $labels := include "cleave.labels" . | fromYaml -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "cleave.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge $labels (.Values.serviceMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "cleave.selector" . | nindent 6 }}
  endpoints:
    {{- /* No pod has more daemons than a worker's. */}}
    {{- range (include "cleave.daemons" (list . "worker") | fromYaml).daemons }}
    - port: metrics{{ .suffix }}
      interval: {{ quote $.Values.serviceMonitor.interval }}
    {{- end }}
{{- end }}
