# Example alert rules. They expect the workers to be scraped as the job `steadyhand-workers`, and the dashboard as
# `steadyhand-dashboard`.
groups:
  - name: steadyhand-desks
    rules:
      - alert: SteadyhandDashboardBlind
        expr: up{job="steadyhand-dashboard"} == 0 or steadyhand_postgres_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The dashboard gives no figures, so the other rules of this group cannot fire."

      - alert: SteadyhandUnprotectedPosition
        expr: steadyhand_desk_unprotected_positions > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.desk }} holds a position without a stop."

      - alert: SteadyhandGuardSilent
        expr: steadyhand_desk_guard_age_seconds > 2 * steadyhand_desk_guard_interval_seconds + 60
        labels: { severity: critical }
        annotations:
          summary: "Nothing guards {{ $labels.desk }}. Run `steadyhand doctor` with its config."

      - alert: SteadyhandHalted
        expr: steadyhand_desk_state{state="halted"} == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.desk }} is halted."

      - alert: SteadyhandEntriesStopped
        expr: steadyhand_desk_entry_obstacle{severity!="routine", code!~"paused|halted|degraded|no_worker"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.code }} stops entries. See `steadyhand status --desk {{ $labels.desk }}`."

      - alert: SteadyhandDegraded
        expr: steadyhand_desk_degradation_level >= 2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.desk }} opens nothing, because agents are down."

  - name: steadyhand-workers
    rules:
      - alert: SteadyhandWorkerDown
        expr: up{job="steadyhand-workers"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer. Stops rest at the venue, but nothing else is watched."

      - alert: SteadyhandServiceUnreachable
        expr: steadyhand_worker_reaches == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.service }}. Run `steadyhand doctor`."

      - alert: SteadyhandWorkflowStuck
        expr: sum by (workflow_type) (rate(temporal_workflow_task_execution_failed_total[10m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Tasks of {{ $labels.workflow_type }} keep failing. After an upgrade, suspect nondeterminism."

      - alert: SteadyhandActivityFailing
        expr: sum by (activity_type) (increase(temporal_activity_execution_failed_total[15m])) > 10
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.activity_type }} keeps failing. The worker's log says why."

      - alert: SteadyhandGuardFailing
        expr: increase(steadyhand_guard_failures_total[15m]) > 10
        labels: { severity: warning }
        annotations:
          summary: "The guard's rounds keep failing. The worker's log says why."

      - alert: SteadyhandWorkersBehind
        expr: >
          histogram_quantile(0.95,
            sum by (task_queue, le) (rate(temporal_activity_schedule_to_start_latency_seconds_bucket[10m]))) > 5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Work on {{ $labels.task_queue }} waits over 5 s for a worker. Add one."

      - alert: SteadyhandAlertsUndelivered
        expr: sum by (channel) (increase(steadyhand_alert_messages_total{outcome="failed"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The desk's own alerts do not reach {{ $labels.channel }}. Run `steadyhand test-alert`."
