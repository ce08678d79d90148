{{- if .Values.networkPolicy.enabled }}
{{- $name := include "cleave.name" . }}
{{- range $role := include "cleave.roles" . | splitList " " }}
{{- $selector := include "cleave.roleSelector" (list $ $role) }}
{{- $daemons := (include "cleave.daemons" (list $ $role) | fromYaml).daemons }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-{{ $role }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "cleave.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- $selector | nindent 6 }}
  policyTypes: [Ingress]
  # Probes need no rule: a pod's own node can always reach it.
  ingress:
    - from:
        - podSelector:
            matchLabels:
              {{- include "cleave.selector" $ | nindent 14 }}
      ports:
        {{- range $daemons }}
        - port: {{ .grpc }}
        {{- end }}
    {{- if eq $role "worker" }}
    # Gloo and NCCL take random ports, and neither encrypt nor authenticate.
    - from:
        - podSelector:
            matchLabels:
              {{- $selector | nindent 14 }}
      ports: [{protocol: TCP}]
    {{- end }}
    {{- with and (eq $role "coordinator") $.Values.networkPolicy.clients }}
    - from:
        {{- toYaml . | nindent 8 }}
      ports: [{port: 7420}]
    {{- end }}
    {{- with $.Values.networkPolicy.scrapers }}
    - from:
        {{- toYaml . | nindent 8 }}
      ports:
        {{- range $daemons }}
        - port: {{ .metrics }}
        {{- end }}
    {{- end }}
{{- end }}
{{- end }}
