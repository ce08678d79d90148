# promtool test rules alerts_test.yml
# Each alert is checked just before it should fire, and when it should. A value is a minute.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a short restart, and other programs, are left alone
    interval: 1m
    input_series:
      - {series: 'up{job="cleave-worker", instance="a"}', values: 1 0x9}
      - {series: 'up{job="cleave-worker", instance="b"}', values: 1 0 0 1x7}
      - {series: 'up{job="node", instance="c"}', values: '0x10'}
    alert_rule_test:
      - {alertname: CleaveDaemonDown, eval_time: 2m}
      - alertname: CleaveDaemonDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, job: cleave-worker, instance: a}
            exp_annotations:
              summary: a does not answer.

  - name: other daemons do not stand in for it
    interval: 1m
    input_series:
      - {series: 'cleave_daemon_info{role="coordinator"}', values: 1x4 stale}
      - {series: 'cleave_daemon_info{role="store"}', values: 1x10}
    alert_rule_test:
      - {alertname: CleaveCoordinatorMissing, eval_time: 6m}
      - alertname: CleaveCoordinatorMissing
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, role: coordinator}
            exp_annotations:
              summary: No coordinator answers, so no job can start or go on.

  - name: users' mistakes, cancelled calls and one burst are left alone
    interval: 1m
    input_series:
      - {series: 'cleave_rpc_calls_total{instance="a", method="M", code="INTERNAL"}', values: 0+1x20}
      - {series: 'cleave_rpc_calls_total{instance="a", method="M", code="NOT_FOUND"}', values: 0+9x20}
      - {series: 'cleave_rpc_calls_total{instance="a", method="M", code="CANCELLED"}', values: 0+9x20}
      - {series: 'cleave_rpc_calls_total{instance="b", method="M", code="INTERNAL"}', values: 0 9x19}
    alert_rule_test:
      - {alertname: CleaveCallsFailing, eval_time: 10m}
      - alertname: CleaveCallsFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, method: M, code: INTERNAL}
            exp_annotations:
              summary: M on a keeps ending with INTERNAL.

  - name: a cluster with workers, or with no queue, is left alone
    interval: 1m
    input_series:
      - {series: 'cleave_coordinator_jobs{instance="a", state="queued"}', values: 2x10}
      - {series: 'cleave_coordinator_daemons{instance="a", role="worker"}', values: '0x10'}
      - {series: 'cleave_coordinator_daemons{instance="a", role="store"}', values: 1x10}
      - {series: 'cleave_coordinator_jobs{instance="b", state="queued"}', values: 2x10}
      - {series: 'cleave_coordinator_daemons{instance="b", role="worker"}', values: 4x10}
      - {series: 'cleave_coordinator_jobs{instance="c", state="queued"}', values: '0x10'}
      - {series: 'cleave_coordinator_daemons{instance="c", role="worker"}', values: '0x10'}
    alert_rule_test:
      - {alertname: CleaveNoWorkers, eval_time: 4m}
      - alertname: CleaveNoWorkers
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, state: queued}
            exp_annotations:
              summary: Jobs are queued, and no worker is registered.

  - name: fires after an hour
    interval: 1m
    input_series:
      - {series: 'cleave_coordinator_queue_wait_seconds{instance="a"}', values: 0+60x70}
    alert_rule_test:
      - {alertname: CleaveLongQueueWait, eval_time: 60m}
      - alertname: CleaveLongQueueWait
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: A job has been queued for over an hour. `cleave jobs` says what it waits for.

  - name: old failures and a restart are left alone
    interval: 1m
    input_series:
      - {series: 'cleave_coordinator_failures_total{instance="a"}', values: 3x9 4x9}
      - {series: 'cleave_coordinator_failures_total{instance="b"}', values: 3x4 0x14}
    alert_rule_test:
      - {alertname: CleaveJobFailed, eval_time: 9m}
      - alertname: CleaveJobFailed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: info, instance: a}
            exp_annotations:
              summary: A job has failed. `cleave status` says why.

  - name: a few recoveries are left alone
    interval: 1m
    input_series:
      - {series: 'cleave_coordinator_recoveries_total{instance="a"}', values: '0x30 1+1x9'}
      - {series: 'cleave_coordinator_recoveries_total{instance="b"}', values: '0x30 3x9'}
    alert_rule_test:
      - {alertname: CleaveFrequentRecoveries, eval_time: 34m}
      - alertname: CleaveFrequentRecoveries
        eval_time: 37m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: Jobs keep going back to checkpoints. Their `last_fault` names the daemon.

  - name: short recoveries are left alone
    interval: 1m
    input_series:
      - {series: 'cleave_coordinator_recovering_jobs{instance="a"}', values: 1x10}
      - {series: 'cleave_coordinator_recovering_jobs{instance="b"}', values: 1 1 0 1 1 1 0}
    alert_rule_test:
      - {alertname: CleaveRecoveryStuck, eval_time: 4m}
      - alertname: CleaveRecoveryStuck
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: A job has been recovering for five minutes. `cleave jobs` says what it waits for.

  - name: idle, stepping and inferring workers are left alone
    interval: 1m
    input_series:
      - {series: 'cleave_worker_busy{instance="a"}', values: 1x40}
      - {series: 'cleave_worker_steps_total{instance="a"}', values: 7x40}
      - {series: 'cleave_worker_busy{instance="b"}', values: '0x40'}
      - {series: 'cleave_worker_steps_total{instance="b"}', values: 7x40}
      - {series: 'cleave_worker_busy{instance="c"}', values: 1x40}
      - {series: 'cleave_worker_steps_total{instance="c"}', values: 0+1x40}
      - {series: 'cleave_worker_busy{instance="d"}', values: 1x40}
      - {series: 'cleave_worker_steps_total{instance="d"}', values: 7x40}
      - {series: 'cleave_worker_inferred_vertices_total{instance="d"}', values: 0+9x40}
    alert_rule_test:
      - {alertname: CleaveWorkerStalled, eval_time: 30m}
      - alertname: CleaveWorkerStalled
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a has a job, and has made no step for half an hour.

  - name: back-to-back checkpoints, and none, are left alone
    interval: 1m
    input_series:
      - {series: 'cleave_worker_checkpointing{instance="a"}', values: 1x20}
      - {series: 'cleave_worker_checkpoints_total{instance="a"}', values: 7x20}
      - {series: 'cleave_worker_checkpointing{instance="b"}', values: 1x20}
      - {series: 'cleave_worker_checkpoints_total{instance="b"}', values: 0+1x20}
      - {series: 'cleave_worker_checkpointing{instance="c"}', values: '0x20'}
      - {series: 'cleave_worker_checkpoints_total{instance="c"}', values: '0x20'}
    alert_rule_test:
      - {alertname: CleaveCheckpointStuck, eval_time: 10m}
      - alertname: CleaveCheckpointStuck
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: a has been writing one checkpoint for ten minutes.

  - name: each GPU is judged by its own size
    interval: 1m
    input_series:
      - {series: 'cleave_worker_gpu_memory_bytes{instance="a", state="free"}', values: 2x20}
      - {series: 'cleave_worker_gpu_memory_bytes{instance="a", state="used"}', values: 98x20}
      - {series: 'cleave_worker_gpu_memory_bytes{instance="b", state="free"}', values: 2x20}
      - {series: 'cleave_worker_gpu_memory_bytes{instance="b", state="used"}', values: 8x20}
    alert_rule_test:
      - {alertname: CleaveGpuMemoryLow, eval_time: 9m}
      - alertname: CleaveGpuMemoryLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The GPU of a has 2% of its memory free.

  - name: a short restart is left alone
    interval: 1m
    input_series:
      - {series: 'cleave_coordinator_store_ready{instance="a"}', values: 1 0x9}
      - {series: 'cleave_coordinator_store_ready{instance="b"}', values: 1 0 0 1x7}
    alert_rule_test:
      - {alertname: CleaveStoreNotReady, eval_time: 2m}
      - alertname: CleaveStoreNotReady
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: A shard of the store is not registered, so jobs and imports wait.

  - name: each disk is judged by its own size
    interval: 1m
    input_series:
      - {series: 'cleave_store_disk_free_bytes{instance="a"}', values: 5e9x10}
      - {series: 'cleave_store_disk_size_bytes{instance="a"}', values: 100e9x10}
      - {series: 'cleave_store_disk_free_bytes{instance="b"}', values: 5e9x10}
      - {series: 'cleave_store_disk_size_bytes{instance="b"}', values: 20e9x10}
    alert_rule_test:
      - {alertname: CleaveStoreDiskLow, eval_time: 4m}
      - alertname: CleaveStoreDiskLow
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The disk of a is 5% free.

  - name: fires at once
    interval: 1m
    input_series:
      - {series: 'cleave_store_disk_free_bytes{instance="a"}', values: 1e9 1e8 2e7}
    alert_rule_test:
      - {alertname: CleaveStoreDiskFull, eval_time: 1m}
      - alertname: CleaveStoreDiskFull
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: The disk of a is full. `cleave delete` frees space.

  - name: large tables are left alone
    interval: 1m
    input_series:
      - {series: 'cleave_store_rocksdb_bytes{instance="a", kind="pending_compaction"}', values: 42949672960x20}
      - {series: 'cleave_store_rocksdb_bytes{instance="a", kind="tables"}', values: 1e12x20}
    alert_rule_test:
      - {alertname: CleaveCompactionBehind, eval_time: 14m}
      - alertname: CleaveCompactionBehind
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, kind: pending_compaction}
            exp_annotations:
              summary: a has 40GiB waiting for compaction.
