{{- $name := include "cleave.name" . -}}
# The coordinator, for clients and daemons, at an address that outlives its pod.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "cleave.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ quote .Values.service.type }}
  selector:
    {{- include "cleave.roleSelector" (list . "coordinator") | nindent 4 }}
  ports:
    - {{ include "cleave.servicePort" (list . "" .Values.service.port) | indent 6 | trim }}
{{- range $role := include "cleave.roles" . | splitList " " }}
---
# Governs the StatefulSet, and lists its pods for Prometheus and for a mesh, since daemons dial them.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $role }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "cleave.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  clusterIP: None
  selector:
    {{- include "cleave.roleSelector" (list $ $role) | nindent 4 }}
  ports:
    {{- range (include "cleave.daemons" (list $ $role) | fromYaml).daemons }}
    - {{ include "cleave.servicePort" (list $ .suffix .grpc) | indent 6 | trim }}
    - {name: metrics{{ .suffix }}, appProtocol: http, port: {{ .metrics }}, targetPort: metrics{{ .suffix }}}
    {{- end }}
{{- end }}
