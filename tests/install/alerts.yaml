# Input for `promtool test rules`.
rule_files: [../../deploy/chart/files/alerts.yaml]
tests:
  - name: a normal upgrade raises nothing
    interval: 1m
    input_series:
      - {series: 'karpenter_crd_operator_leader{pod="a"}', values: 1x40}
      - {series: 'karpenter_crd_operator_leader{pod="b"}', values: 0x40}
      - {series: 'karpenter_crd_operator_crds_behind{sync="karpenter"}', values: 0 3 0x38}
      - {series: 'karpenter_crd_operator_unlistable_versions{sync="karpenter"}', values: 0 3 3 3 0x36}
      - {series: 'karpenter_crd_operator_ready{sync="karpenter"}', values: 1 0 0 0 0 1x35}
    promql_expr_test:
      - {eval_time: 40m, expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', exp_samples: []}

  - name: CRDs stay behind across a change of leader
    interval: 1m
    input_series:
      - {series: 'karpenter_crd_operator_crds_behind{sync="karpenter", pod="a", instance="a"}', values: 2 2 2 stale}
      - {series: 'karpenter_crd_operator_crds_behind{sync="karpenter", pod="b", instance="b"}', values: _ _ _ 2x5}
    alert_rule_test:
      - {eval_time: 4m, alertname: KarpenterCRDsBehind, exp_alerts: []}
      - eval_time: 5m
        alertname: KarpenterCRDsBehind
        exp_alerts:
          - exp_labels: {severity: critical, sync: karpenter}
            exp_annotations:
              summary: The CRDs are behind the controller, so nodes may fail to launch.
              description: "The controller is ahead of 2 CRDs. See: kubectl describe crdsync karpenter"

  - name: a blocker is named once, and clears when it is mended
    interval: 1m
    input_series:
      - {series: 'karpenter_crd_operator_blocked{sync="karpenter", reason="ValueWouldBeLost"}', values: 1x35 stale}
      - {series: 'karpenter_crd_operator_ready{sync="karpenter"}', values: 0x35 1x5}
    alert_rule_test:
      - eval_time: 10m
        alertname: KarpenterCRDSyncBlocked
        exp_alerts:
          - exp_labels: {severity: warning, sync: karpenter, reason: ValueWouldBeLost}
            exp_annotations:
              summary: The operator waits for someone to act.
              description: "Blocked by ValueWouldBeLost. See: kubectl describe crdsync karpenter"
      - {eval_time: 35m, alertname: KarpenterCRDSyncNotReady, exp_alerts: []}
      - {eval_time: 37m, alertname: KarpenterCRDSyncBlocked, exp_alerts: []}

  - name: the conversion webhook stays down
    interval: 1m
    input_series:
      - {series: 'karpenter_crd_operator_unlistable_versions{sync="karpenter"}', values: 3x30}
      - {series: 'karpenter_crd_operator_ready{sync="karpenter"}', values: 0x30}
    promql_expr_test:
      - eval_time: 5m
        expr: count by (alertname, severity) (ALERTS{alertstate="firing", sync="karpenter"})
        exp_samples: [{labels: '{alertname="KarpenterCRDVersionNotListable", severity="critical"}', value: 1}]
      - eval_time: 30m
        expr: count by (alertname) (ALERTS{alertstate="firing", sync="karpenter", severity="warning"})
        exp_samples: [{labels: '{alertname="KarpenterCRDSyncNotReady"}', value: 1}]

  - name: the source keeps failing while the CRDs are intact
    interval: 1m
    input_series:
      - {series: 'karpenter_crd_operator_source_failing{sync="karpenter"}', values: 1x30}
      - {series: 'karpenter_crd_operator_crds_behind{sync="karpenter"}', values: 0x30}
      - {series: 'karpenter_crd_operator_ready{sync="karpenter"}', values: 1x30}
    promql_expr_test:
      - {eval_time: 29m, expr: 'ALERTS{alertstate="firing", sync="karpenter"}', exp_samples: []}
      - eval_time: 30m
        expr: count by (alertname, severity) (ALERTS{alertstate="firing", sync="karpenter"})
        exp_samples: [{labels: '{alertname="KarpenterCRDSourceFailing", severity="warning"}', value: 1}]

  - name: only a waiting replica is left
    interval: 1m
    input_series:
      - {series: 'karpenter_crd_operator_leader{pod="b"}', values: 0x10}
    promql_expr_test:
      - eval_time: 10m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="KarpenterCRDOperatorHasNoLeader"}', value: 1}]
