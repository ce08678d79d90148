# Expects the names of Prometheus's scrape jobs to start with "cleave".
groups:
  - name: cleave-daemons
    rules:
      - alert: CleaveDaemonDown
        expr: up{job=~"cleave.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      # Kubernetes drops the target of a pod that is gone, so `up` alone would miss this.
      - alert: CleaveCoordinatorMissing
        expr: absent(cleave_daemon_info{role="coordinator"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No coordinator answers, so no job can start or go on.

      # Other codes come from bad input or from lost daemons, which have alerts of their own.
      - alert: CleaveCallsFailing
        expr: rate(cleave_rpc_calls_total{code=~"INTERNAL|UNKNOWN|DATA_LOSS|RESOURCE_EXHAUSTED"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.method }} on {{ $labels.instance }} keeps ending with {{ $labels.code }}."

  - name: cleave-jobs
    rules:
      - alert: CleaveNoWorkers
        expr: |
          cleave_coordinator_jobs{state="queued"} > 0
            and ignoring (state, role) cleave_coordinator_daemons{role="worker"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Jobs are queued, and no worker is registered.

      - alert: CleaveLongQueueWait
        expr: cleave_coordinator_queue_wait_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: A job has been queued for over an hour. `cleave jobs` says what it waits for.

      - alert: CleaveJobFailed
        expr: increase(cleave_coordinator_failures_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: A job has failed. `cleave status` says why.

      - alert: CleaveFrequentRecoveries
        expr: increase(cleave_coordinator_recoveries_total[30m]) > 5
        labels: {severity: warning}
        annotations:
          summary: Jobs keep going back to checkpoints. Their `last_fault` names the daemon.

      # Half of the default --recovery-limit, after which the job fails.
      - alert: CleaveRecoveryStuck
        expr: cleave_coordinator_recovering_jobs > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A job has been recovering for five minutes. `cleave jobs` says what it waits for.

  - name: cleave-workers
    rules:
      # Long, because loading and evaluating a large graph make no steps either.
      - alert: CleaveWorkerStalled
        expr: >-
          cleave_worker_busy == 1 and rate(cleave_worker_steps_total[5m]) == 0
          unless rate(cleave_worker_inferred_vertices_total[5m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a job, and has made no step for half an hour."

      - alert: CleaveCheckpointStuck
        expr: cleave_worker_checkpointing == 1 and rate(cleave_worker_checkpoints_total[5m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has been writing one checkpoint for ten minutes."

      - alert: CleaveGpuMemoryLow
        expr: |
          cleave_worker_gpu_memory_bytes{state="free"}
            / ignoring (state) sum without (state) (cleave_worker_gpu_memory_bytes) < 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The GPU of {{ $labels.instance }} has {{ $value | humanizePercentage }} of its memory free."

  - name: cleave-store
    rules:
      - alert: CleaveStoreNotReady
        expr: cleave_coordinator_store_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A shard of the store is not registered, so jobs and imports wait.

      - alert: CleaveStoreDiskLow
        expr: cleave_store_disk_free_bytes / cleave_store_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The disk of {{ $labels.instance }} is {{ $value | humanizePercentage }} free."

      # The store refuses writes at 16 MiB.
      - alert: CleaveStoreDiskFull
        expr: cleave_store_disk_free_bytes < 64 * 2^20
        labels: {severity: critical}
        annotations:
          summary: "The disk of {{ $labels.instance }} is full. `cleave delete` frees space."

      # Half of the backlog at which RocksDB slows writes down.
      - alert: CleaveCompactionBehind
        expr: cleave_store_rocksdb_bytes{kind="pending_compaction"} > 32 * 2^30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B waiting for compaction."
