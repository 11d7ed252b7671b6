# For `promtool test rules`. Each rule has a case in which it fires, beside series for which it must not.
rule_files: [../../../docs/monitoring/alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="sluice", instance="a"}', values: "1 0x60" }
      - { series: 'up{job="sluice", instance="b"}', values: "1x60" }
      - { series: 'up{job="other", instance="c"}', values: "0x60" }
      - { series: 'sluice_alarm{instance="a", resource="disk"}', values: "1x60" }
      - { series: 'sluice_alarm{instance="a", resource="memory"}', values: "0x60" }
      - { series: 'sluice_disk_free_bytes{instance="a"}', values: "10000-50x60" }
      - { series: 'sluice_disk_free_bytes{instance="b"}', values: "10000-5x60" }
      - { series: 'sluice_disk_free_limit_bytes{instance="a"}', values: "100x60" }
      - { series: 'sluice_disk_free_limit_bytes{instance="b"}', values: "100x60" }
      - { series: 'rabbitmq_process_open_fds{job="sluice", instance="a"}', values: "90x60" }
      - { series: 'rabbitmq_process_open_fds{job="sluice", instance="b"}', values: "70x60" }
      - { series: 'rabbitmq_process_max_fds{job="sluice", instance="a"}', values: "100x60" }
      - { series: 'rabbitmq_process_max_fds{job="sluice", instance="b"}', values: "100x60" }
      - { series: 'sluice_cluster_member_up{instance="b", member="a"}', values: "0x60" }
      - { series: 'sluice_cluster_member_up{instance="c", member="a"}', values: "1x60" }
      - { series: 'sluice_cluster_member_up{instance="c", member="b"}', values: "1x60" }
    alert_rule_test:
      - { alertname: SluiceDown, eval_time: 1m, exp_alerts: [] }
      - alertname: SluiceDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, job: sluice, instance: a }
            exp_annotations: { summary: "a does not answer." }
      - alertname: SluicePublishersBlocked
        eval_time: 0m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, resource: disk }
            exp_annotations: { summary: "a is short of disk, and blocks publishers." }
      - alertname: SluiceDiskFillsUp
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: "At this rate, a blocks publishers within four hours." }
      - alertname: SluiceFileDescriptorsRunOut
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, job: sluice, instance: a }
            exp_annotations: { summary: "a uses over 80% of its file descriptors." }
      - alertname: SluiceMemberUnreachable
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, member: a }
            exp_annotations: { summary: "Some member does not reach a." }

  - interval: 1m
    input_series:
      - { series: 'sluice_vhost_up{instance="a", vhost="bad"}', values: "0x20" }
      - { series: 'sluice_vhost_up{instance="a", vhost="good"}', values: "0x20" }
      - { series: 'sluice_vhost_up{instance="b", vhost="good"}', values: "1x20" }
      - { series: 'sluice_vhost_confirm_duration_seconds_bucket{vhost="bad", le="0.5"}', values: "0+90x20" }
      - { series: 'sluice_vhost_confirm_duration_seconds_bucket{vhost="bad", le="1"}', values: "0+100x20" }
      - { series: 'sluice_vhost_confirm_duration_seconds_bucket{vhost="bad", le="+Inf"}', values: "0+100x20" }
      - { series: 'sluice_vhost_confirm_duration_seconds_bucket{vhost="good", le="0.5"}', values: "0+100x20" }
      - { series: 'sluice_vhost_confirm_duration_seconds_bucket{vhost="good", le="+Inf"}', values: "0+100x20" }
      - { series: 'rabbitmq_global_messages_unroutable_dropped_total{job="sluice", vhost="bad"}', values: "0 0 3x20" }
      - { series: 'rabbitmq_global_messages_unroutable_dropped_total{job="sluice", vhost="good"}', values: "7 7 0x20" }
      - { series: 'sluice_vhost_xa_oldest_seconds{vhost="bad"}', values: "0+60x20" }
      - { series: 'sluice_vhost_xa_oldest_seconds{vhost="good"}', values: "2x20" }
    alert_rule_test:
      - alertname: SluiceVhostDown
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, vhost: bad }
            exp_annotations: { summary: "No node serves the vhost bad." }
      - alertname: SluiceConfirmsSlow
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, vhost: bad }
            exp_annotations: { summary: "In bad, one confirm in a hundred takes over half a second." }
      - alertname: SluiceMessagesUnroutable
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: info, job: sluice, vhost: bad }
            exp_annotations: { summary: "In bad, messages found no queue and were dropped." }
      - { alertname: SluiceMessagesUnroutable, eval_time: 10m, exp_alerts: [] }
      - alertname: SluiceTransactionInDoubt
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: warning, vhost: bad }
            exp_annotations: { summary: "In bad, an XA transaction has been in doubt for over five minutes." }

  - interval: 1m
    input_series:
      # Its vhost fails over from a to b halfway through the wait.
      - { series: 'sluice_queue_messages_ready{instance="a", vhost="v", queue="alone"}', values: "5x4 stale" }
      - { series: 'sluice_queue_consumers{instance="a", vhost="v", queue="alone"}', values: "0x4 stale" }
      - { series: 'sluice_queue_messages_ready{instance="b", vhost="v", queue="alone"}', values: "_x5 5x10" }
      - { series: 'sluice_queue_consumers{instance="b", vhost="v", queue="alone"}', values: "_x5 0x10" }
      - { series: 'sluice_queue_messages_ready{vhost="v", queue="sluice.failed"}', values: "1x15" }
      - { series: 'sluice_queue_consumers{vhost="v", queue="sluice.failed"}', values: "0x15" }
      - { series: 'sluice_queue_messages_ready{vhost="v", queue="slow"}', values: "5x15" }
      - { series: 'sluice_queue_consumers{vhost="v", queue="slow"}', values: "1x15" }
      - { series: 'sluice_queue_messages_held{vhost="v", queue="slow"}', values: "0x15" }
      - { series: 'sluice_queue_oldest_message_age_seconds{vhost="v", queue="slow"}', values: "1000x15" }
      - { series: 'sluice_queue_consumers{vhost="v", queue="delayed"}', values: "1x15" }
      - { series: 'sluice_queue_messages_held{vhost="v", queue="delayed"}', values: "1x15" }
      - { series: 'sluice_queue_oldest_message_age_seconds{vhost="v", queue="delayed"}', values: "1000x15" }
      - { series: 'sluice_queue_info{vhost="v", queue="unread", type="stream"}', values: "1x15" }
      - { series: 'sluice_queue_messages_ready{vhost="v", queue="unread"}', values: "5x15" }
      - { series: 'sluice_queue_consumers{vhost="v", queue="unread"}', values: "0x15" }
      - { series: 'sluice_queue_info{vhost="v", queue="read", type="stream"}', values: "1x15" }
      - { series: 'sluice_queue_consumers{vhost="v", queue="read"}', values: "1x15" }
      - { series: 'sluice_queue_messages_held{vhost="v", queue="read"}', values: "0x15" }
      - { series: 'sluice_queue_oldest_message_age_seconds{vhost="v", queue="read"}', values: "1000x15" }
    alert_rule_test:
      - alertname: SluiceMessagesParked
        eval_time: 0m
        exp_alerts:
          - exp_labels: { severity: warning, vhost: v }
            exp_annotations: { summary: "In v, messages are parked in sluice.failed." }
      - alertname: SluiceQueueHasNoConsumer
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: warning, vhost: v, queue: alone }
            exp_annotations: { summary: "Messages wait in alone of v, and nobody consumes them." }
      - alertname: SluiceQueueFallsBehind
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, vhost: v, queue: slow }
            exp_annotations: { summary: "A message has been in slow of v for over 15 minutes." }

  - interval: 1m
    input_series:
      - { series: 'sluice_interceptor_failures_total{vhost="v", interceptor="bad"}', values: "0+1x9" }
      - { series: 'sluice_interceptor_failures_total{vhost="v", interceptor="good"}', values: "4x9" }
      - { series: 'sluice_interceptor_held_back_messages{vhost="v", interceptor="bad"}', values: "3x9" }
      - { series: 'sluice_interceptor_held_back_messages{vhost="v", interceptor="good"}', values: "3 3 0x9" }
      - { series: 'sluice_bridge_state{vhost="v", bridge="bad", state="waiting"}', values: "1x9" }
      - { series: 'sluice_bridge_state{vhost="v", bridge="good", state="waiting"}', values: "0x9" }
      - { series: 'sluice_bridge_state{vhost="v", bridge="good", state="running"}', values: "1x9" }
    alert_rule_test:
      - alertname: SluiceInterceptorFails
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, vhost: v, interceptor: bad }
            exp_annotations: { summary: "Calls of bad fail in v." }
      - alertname: SluiceInterceptorHoldsBack
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, vhost: v, interceptor: bad }
            exp_annotations: { summary: "Messages wait in front of bad in v, which is paused or busy." }
      - alertname: SluiceBridgeStuck
        eval_time: 5m
        exp_alerts:
          - exp_labels: { severity: warning, vhost: v, bridge: bad }
            exp_annotations: { summary: "The bridge bad of v cannot go on." }
