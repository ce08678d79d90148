{{/* The spec of a role's pods. Takes (list $ ROLE). */}}
{{- define "cleave.pod" -}}
{{- $ := first . -}}
{{- $role := last . -}}
{{- $values := get $.Values $role -}}
{{- $daemons := (include "cleave.daemons" . | fromYaml).daemons -}}
{{- $rdma := $values.rdma | default dict -}}
{{- $modules := include "cleave.modules" . | fromYaml -}}
{{- if and (or $modules.configMap $modules.volume) (not $modules.allow) }}
{{- fail "worker.modules has files, but jobs may use none until worker.modules.allow names them" }}
{{- end -}}
{{- $resources := deepCopy ($values.resources | default dict) -}}
{{- $memory := dig "limits" "memory" "" $resources | default (dig "requests" "memory" "" $resources) -}}
{{- if not $memory }}
{{- fail (printf "%s.resources needs requests.memory or limits.memory" $role) }}
{{- end }}
{{- $resources = merge (dict "limits" (dict "memory" $memory)) $resources }}
{{- if $values.gpu }}
{{- $resources = merge (dict "limits" (dict $.Values.gpuResource (len $daemons))) $resources }}
{{- else if or $rdma.resources $rdma.networks $rdma.ipcLockAsRoot }}
{{- fail "worker.rdma needs worker.gpu: only NCCL uses RDMA" }}
{{- end }}
{{- range $name, $count := $rdma.resources }}
{{- if hasKey $resources.limits $name }}
{{- fail (printf "worker.rdma.resources names %s, which the pod already asks for" $name) }}
{{- end }}
{{- $_ := set $resources.limits $name (int $count) }}
{{- end -}}
automountServiceAccountToken: false
# They would be named CLEAVE_*, like the daemons' own variables.
enableServiceLinks: false
# A daemon checkpoints its jobs and exits within 25 s of SIGTERM.
terminationGracePeriodSeconds: 40
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  fsGroupChangePolicy: OnRootMismatch
  {{- with $.Values.podSecurityContext }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
# The image is for linux/amd64.
nodeSelector:
  {{- $platform := dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64" }}
  {{- merge (dict) ($values.nodeSelector | default dict) $platform | toYaml | nindent 2 }}
{{- with pick $values "tolerations" "affinity" "priorityClassName" }}
{{ toYaml . }}
{{- end }}
containers:
  - name: {{ $role }}
    {{- with $.Values.image }}
    image: {{ print .repository ":" (.tag | default $.Chart.AppVersion) | quote }}
    imagePullPolicy: {{ quote .pullPolicy }}
    {{- end }}
    {{- include "cleave.command" . | nindent 4 }}
    env:
      - name: POD_NAME
        valueFrom: {fieldRef: {fieldPath: metadata.name}}
      - name: POD_IP
        valueFrom: {fieldRef: {fieldPath: status.podIP}}
      - name: POD_INDEX
        valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
      - name: POD_CPUS
        valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: "1"}}
      # CUDA keeps the kernels that it compiles under HOME.
      - {name: HOME, value: /tmp}
      {{- if $values.scratch }}
      - {name: TMPDIR, value: /scratch}
      {{- end }}
      {{- range $name, $value := $values.env }}
      - name: {{ quote $name }}
        value: {{ replace "$" "$$" $value | quote }}
      {{- end }}
    ports:
      {{- range $daemons }}
      - {name: {{ include "cleave.portName" $ }}{{ .suffix }}, containerPort: {{ .grpc }}}
      - {name: health{{ .suffix }}, containerPort: {{ .health }}}
      - {name: metrics{{ .suffix }}, containerPort: {{ .metrics }}}
      {{- end }}
    # The kubelet speaks neither TLS nor tokens, so health has a port of its own.
    {{- $probe := include "cleave.probe" . }}
    startupProbe: { {{- $probe }}, periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 300}
    readinessProbe: { {{- $probe }}, periodSeconds: 5, timeoutSeconds: 5}
    livenessProbe: { {{- $probe }}, periodSeconds: 10, timeoutSeconds: 5, failureThreshold: 4}
    terminationMessagePolicy: FallbackToLogsOnError
    resources:
      {{- toYaml $resources | nindent 6 }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      {{- if $rdma.ipcLockAsRoot }}
      # Kubernetes gives an added capability to root alone.
      runAsUser: 0
      runAsNonRoot: false
      capabilities: {drop: [ALL], add: [IPC_LOCK]}
      {{- else }}
      capabilities: {drop: [ALL]}
      {{- end }}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
      {{- if $values.volume }}
      - {name: data, mountPath: /var/lib/cleave}
      {{- end }}
      {{- if $values.scratch }}
      - {name: scratch, mountPath: /scratch}
      {{- end }}
      {{- if $values.sharedMemory }}
      - {name: shm, mountPath: /dev/shm}
      {{- end }}
      {{- if $modules.configMap }}
      - {name: module-files, mountPath: /etc/cleave/module-files, readOnly: true}
      {{- end }}
      {{- if $modules.volume }}
      - {name: module-volume, mountPath: /etc/cleave/module-volume, readOnly: true}
      {{- end }}
      {{- if not $.Values.insecure }}
      - {name: tls, mountPath: /etc/cleave/tls, readOnly: true}
      - {name: token, mountPath: /etc/cleave/token, readOnly: true}
      {{- end }}
volumes:
  - {name: tmp, emptyDir: {}}
  {{- with $values.scratch }}
  # Scratch files have no names, so the kubelet would count none of them in an emptyDir, and they
  # could fill the node's disk. This claim is made and deleted with the pod.
  - name: scratch
    ephemeral:
      volumeClaimTemplate:
        spec:
          {{- include "cleave.claim" . | nindent 10 }}
  {{- end }}
  {{- with $values.sharedMemory }}
  - {name: shm, emptyDir: {medium: Memory, sizeLimit: {{ quote . }}}}
  {{- end }}
  {{- with $modules.configMap }}
  - {name: module-files, configMap: {name: {{ quote . }}}}
  {{- end }}
  {{- with $modules.volume }}
  - name: module-volume
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- if not $.Values.insecure }}
  # The mode is 0440. Naming the keys stops a pod whose Secret lacks one, and says which.
  - name: tls
    secret:
      secretName: {{ include "cleave.tlsSecret" $ | quote }}
      defaultMode: 288
      items:
        - {key: tls.crt, path: tls.crt}
        - {key: tls.key, path: tls.key}
        - {key: ca.crt, path: ca.crt}
  - name: token
    secret:
      secretName: {{ include "cleave.tokenSecret" $ | quote }}
      defaultMode: 288
      items:
        - {key: token, path: token}
  {{- end }}
{{- end }}

{{/* What a probe does to check every daemon of a pod, on one line. Takes (list $ ROLE). */}}
{{- define "cleave.probe" -}}
{{- $daemons := (include "cleave.daemons" . | fromYaml).daemons -}}
{{- if eq (len $daemons) 1 -}}
grpc: {port: {{ (first $daemons).health }}}
{{- else -}}
{{- $command := list "bash" "-c" ((first .).Files.Get "files/probe-all.sh") "probe-all.sh" -}}
{{- range $daemons }}{{ $command = append $command (toString .health) }}{{ end -}}
exec: {command: {{ toJson $command }}}
{{- end }}
{{- end }}

{{/* The annotations of a role's pods, or nothing. Takes the role's values. */}}
{{- define "cleave.podAnnotations" -}}
{{- $annotations := deepCopy (.podAnnotations | default dict) -}}
{{- with (.rdma | default dict).networks }}
{{- $key := "k8s.v1.cni.cncf.io/networks" }}
{{- if hasKey $annotations $key }}
{{- fail (printf "give worker.rdma.networks or the annotation %s, not both" $key) }}
{{- end }}
{{- $_ := set $annotations $key (join "," .) }}
{{- end }}
{{- with $annotations }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* The spec of a PersistentVolumeClaim. Takes a size and a storageClass. */}}
{{- define "cleave.claim" -}}
accessModes: [ReadWriteOnce]
{{- with .storageClass }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests:
    storage: {{ quote .size }}
{{- end }}
