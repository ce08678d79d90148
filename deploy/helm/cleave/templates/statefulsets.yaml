{{- $name := include "cleave.name" . }}
{{- $shards := int .Values.store.shards }}
{{- $copies := .Values.store.copies | default 1 | int }}
{{- if gt $copies $shards }}
{{- fail "store.copies of 2 needs at least two store.shards" }}
{{- end }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (print $name "-store") }}
{{- $before := dig "metadata" "annotations" "cleave/shards" "1" . | int }}
{{- if lt $shards $before }}
{{- fail (printf "store.shards cannot shrink from %d to %d: each shard holds a part of the datasets" $before $shards) }}
{{- end }}
{{- if lt $copies (dig "metadata" "annotations" "cleave/copies" "1" . | int) }}
{{- fail "store.copies cannot go back from 2 to 1" }}
{{- end }}
{{- end }}

{{- $workers := int .Values.worker.replicas }}
{{- $replicas := dict "coordinator" 1 "store" $shards "worker" $workers "sampler" $workers }}
{{- range $role := include "cleave.roles" . | splitList " " }}
{{- $values := get $.Values $role }}
{{- $selector := include "cleave.roleSelector" (list $ $role) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-{{ $role }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "cleave.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
  {{- if eq $role "store" }}
  annotations:
    cleave/shards: {{ quote $shards }}
    cleave/copies: {{ quote $copies }}
  {{- end }}
spec:
  serviceName: {{ $name }}-{{ $role }}
  replicas: {{ hasKey $replicas $role | ternary (get $replicas $role) $values.replicas | int }}
  # Daemons find each other through the coordinator, in any order.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (fromYaml $selector) ($values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with include "cleave.podAnnotations" $values }}
      annotations:
        {{- . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "cleave.pod" (list $ $role) | nindent 6 }}
  {{- with $values.volume }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        {{- include "cleave.claim" . | nindent 8 }}
  {{- end }}
{{- end }}
