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
    - port: metrics
      interval: {{ quote .Values.serviceMonitor.interval }}
{{- end }}
