# Every role also takes nodeSelector, tolerations, affinity, priorityClassName, podLabels,
# podAnnotations, and env (a map of names to text).
#
# A pod's memory limit is its request, unless resources.limits.memory gives another.

image:
  # Built from deploy/Dockerfile, for linux/amd64.
  repository: cleave
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

coordinator:
  # How long a job that has lost a worker waits for its pod to come back before it takes fewer.
  replacementWaitSeconds: 120
  # How long a job waits for the store, or for parallel.min_workers, before it fails.
  recoveryLimitSeconds: 600
  # How long a worker must be back before a job that went on without it restarts to take it.
  regrowWaitSeconds: 30
  maxRetries: 5
  maxQueued: 1000
  volume:
    size: 1Gi
    # Empty: the cluster's default.
    storageClass: ""
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    # It holds a few copies of a model while that is submitted or loaded for predictions, and those
    # may take 1 GiB each. A job's learned embeddings go to the volume instead.
    limits: {memory: 4Gi}

store:
  # May grow, never shrink.
  shards: 1
  # With 2, losing one shard's volume loses nothing. Needs two shards, and cannot go back to 1.
  copies: 1
  # One for each shard.
  volume:
    size: 100Gi
    storageClass: ""
  resources:
    requests: {cpu: 1, memory: 4Gi}

worker:
  # Pods.
  replicas: 2
  # Workers in each pod, up to 16. NCCL uses NVLink or PCIe only within a pod, so make it a node's
  # number of GPUs. They share the pod's resources, sharedMemory and scratch: raise those with it.
  perPod: 1
  # One GPU for each worker, or none.
  gpu: true
  # InfiniBand or RoCE between pods, in place of TCP. NCCL's own variables go in env.
  rdma:
    # What each pod asks of a device plugin, such as {rdma/hca_shared_devices_a: 1}.
    resources: {}
    # Multus's secondary networks, as NAME or NAMESPACE/NAME.
    networks: []
    # RDMA locks memory. If the nodes' container runtime limits that, this adds the capability
    # IPC_LOCK, and runs the workers as root, without which it would have no effect.
    ipcLockAsRoot: false
  # The PyTorch modules that jobs may name. Whoever has the token can run them on the workers.
  modules:
    # Packages, modules or MODULE:NAME, such as [torch_geometric.nn, my_layers].
    allow: []
    # A Python in the image that has PyTorch. Empty: python3, as in an image built with WITH_PYG=1.
    python: ""
    # The name of a ConfigMap whose keys are files, such as my_layers.py.
    configMap: ""
    # A volume of such files or packages, such as {persistentVolumeClaim: {claimName: layers}}.
    volume: {}
  # NCCL's /dev/shm. What it holds counts towards the memory limit.
  sharedMemory: 1Gi
  # For what a job pages out of memory. A class of local disks is the fastest.
  scratch:
    size: 50Gi
    storageClass: ""
  # A pod's workers or samplers run a thread for each CPU that it requests. On CPUs, its memory limit
  # is the budget of a job that gives none.
  resources:
    requests: {cpu: 4, memory: 8Gi}

# Workers that only answer predictions, so that training never starves them. Each pod has one, which
# hosts its sampler and allows worker.modules.
serving:
  replicas: 0
  gpu: false
  scratch:
    size: 50Gi
    storageClass: ""
  resources:
    requests: {cpu: 2, memory: 8Gi}

sampler:
  # false: each worker hosts its sampler, on its own device. true: sampler-N serves worker-N,
  # with a sampler for each of its workers.
  separate: false
  gpu: false
  scratch:
    size: 50Gi
    storageClass: ""
  resources:
    requests: {cpu: 4, memory: 4Gi}

# What a pod asks for to get a GPU.
gpuResource: nvidia.com/gpu

# Where clients reach the coordinator.
service:
  type: ClusterIP
  port: 7420
  annotations: {}

tls:
  # A Secret with tls.crt, tls.key and ca.crt. Empty: the chart makes one, and upgrades keep it.
  existingSecret: ""
  # A DNS name in that Secret's certificate. One that the chart makes is for "cleave".
  serverName: ""

token:
  # A Secret with the key "token". Empty: the chart makes one, and upgrades keep it.
  existingSecret: ""

# No TLS and no token.
insecure: false

networkPolicy:
  enabled: true
  # Lists of NetworkPolicy peers. An empty list admits nobody.
  # Who may reach the coordinator: by default anyone, since every call needs the token.
  clients:
    - namespaceSelector: {}
    - ipBlock: {cidr: 0.0.0.0/0}
  # Who may read metrics: by default any pod.
  scrapers:
    - namespaceSelector: {}

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 15s
  # The labels by which your Prometheus selects ServiceMonitors.
  labels: {}

# The image's user. Set each to null where the cluster assigns ids.
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
