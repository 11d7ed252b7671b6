# Alert rules for Sluice, for Prometheus's `rule_files`. They expect the scrape job `sluice`.
#
# In a cluster, a vhost's series move with its leader. The rules about vhosts and queues therefore leave `instance`
# out, so that a failover neither ends an alert nor starts its wait again.
groups:
  - name: sluice-nodes
    rules:
      - alert: SluiceDown
        expr: up{job="sluice"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: SluicePublishersBlocked
        expr: sluice_alarm == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is short of {{ $labels.resource }}, and blocks publishers."
      - alert: SluiceDiskFillsUp
        expr: predict_linear(sluice_disk_free_bytes[1h], 4 * 3600) < sluice_disk_free_limit_bytes
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "At this rate, {{ $labels.instance }} blocks publishers within four hours."
      - alert: SluiceFileDescriptorsRunOut
        expr: rabbitmq_process_open_fds{job="sluice"} / rabbitmq_process_max_fds > 0.8
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} uses over 80% of its file descriptors."
      - alert: SluiceMemberUnreachable
        expr: min by (job, member) (sluice_cluster_member_up) == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Some member does not reach {{ $labels.member }}."

  - name: sluice-vhosts
    rules:
      - alert: SluiceVhostDown
        expr: max by (job, vhost) (sluice_vhost_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No node serves the vhost {{ $labels.vhost }}."
      - alert: SluiceConfirmsSlow
        expr: >
          histogram_quantile(0.99, sum by (job, vhost, le) (rate(sluice_vhost_confirm_duration_seconds_bucket[5m]))) > 0.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "In {{ $labels.vhost }}, one confirm in a hundred takes over half a second."
      - alert: SluiceMessagesUnroutable
        expr: sum by (job, vhost) (increase(rabbitmq_global_messages_unroutable_dropped_total{job="sluice"}[5m])) > 0
        labels: { severity: info }
        annotations:
          summary: "In {{ $labels.vhost }}, messages found no queue and were dropped."
      - alert: SluiceTransactionInDoubt
        expr: max by (job, vhost) (sluice_vhost_xa_oldest_seconds) > 300
        labels: { severity: warning }
        annotations:
          summary: "In {{ $labels.vhost }}, an XA transaction has been in doubt for over five minutes."

  - name: sluice-queues
    rules:
      - alert: SluiceMessagesParked
        expr: max by (job, vhost) (sluice_queue_messages_ready{queue="sluice.failed"}) > 0
        labels: { severity: warning }
        annotations:
          summary: "In {{ $labels.vhost }}, messages are parked in sluice.failed."
      # These two leave out streams, which keep what has been read, and where a plugin holds messages they are meant to age.
      - alert: SluiceQueueHasNoConsumer
        expr: >
          max by (job, vhost, queue) (sluice_queue_messages_ready{queue!="sluice.failed"}) > 0
          and max by (job, vhost, queue) (sluice_queue_consumers) == 0
          unless max by (job, vhost, queue) (sluice_queue_info{type="stream"})
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Messages wait in {{ $labels.queue }} of {{ $labels.vhost }}, and nobody consumes them."
      - alert: SluiceQueueFallsBehind
        expr: >
          max by (job, vhost, queue) (sluice_queue_oldest_message_age_seconds) > 900
          and max by (job, vhost, queue) (sluice_queue_consumers) > 0
          and max by (job, vhost, queue) (sluice_queue_messages_held) == 0
          unless max by (job, vhost, queue) (sluice_queue_info{type="stream"})
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A message has been in {{ $labels.queue }} of {{ $labels.vhost }} for over 15 minutes."

  - name: sluice-plugins-and-bridges
    rules:
      - alert: SluiceInterceptorFails
        expr: sum by (job, vhost, interceptor) (increase(sluice_interceptor_failures_total[5m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Calls of {{ $labels.interceptor }} fail in {{ $labels.vhost }}."
      - alert: SluiceInterceptorHoldsBack
        expr: max by (job, vhost, interceptor) (sluice_interceptor_held_back_messages) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Messages wait in front of {{ $labels.interceptor }} in {{ $labels.vhost }}, which is paused or busy."
      - alert: SluiceBridgeStuck
        expr: max by (job, vhost, bridge) (sluice_bridge_state{state="waiting"}) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The bridge {{ $labels.bridge }} of {{ $labels.vhost }} cannot go on."
