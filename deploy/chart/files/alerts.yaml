# Labels of the replica are dropped, so that a change of leader does not restart an alert's timer.
groups:
  - name: karpenter-crd-operator
    rules:
      - alert: KarpenterCRDsBehind
        expr: max without (instance, pod) (karpenter_crd_operator_crds_behind) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The CRDs are behind the controller, so nodes may fail to launch.
          description: "The controller is ahead of {{ $value }} CRDs. See: kubectl describe crdsync {{ $labels.sync }}"
      - alert: KarpenterCRDSyncBlocked
        expr: max without (instance, pod) (karpenter_crd_operator_blocked) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The operator waits for someone to act.
          description: "Blocked by {{ $labels.reason }}. See: kubectl describe crdsync {{ $labels.sync }}"
      - alert: KarpenterCRDVersionNotListable
        expr: max without (instance, pod) (karpenter_crd_operator_unlistable_versions) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A served version cannot be listed, which can stall garbage collection for the whole cluster.
          description: "Check the controller's pods and its conversion webhook. See: kubectl describe crdsync {{ $labels.sync }}"
      - alert: KarpenterCRDSourceFailing
        expr: max without (instance, pod) (karpenter_crd_operator_source_failing) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The source of the CRDs keeps failing, so the next upgrade would wait for it.
          description: "See: kubectl describe crdsync {{ $labels.sync }}"
      - alert: KarpenterCRDSyncNotReady
        # A blocked sync has an alert of its own.
        expr: |
          max without (instance, pod) (karpenter_crd_operator_ready) == 0
          unless max without (instance, pod, reason) (karpenter_crd_operator_blocked)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The operator keeps trying and does not finish.
          description: "See: kubectl describe crdsync {{ $labels.sync }}"
      - alert: KarpenterCRDOperatorHasNoLeader
        expr: absent(karpenter_crd_operator_leader == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of the operator is at work, or none is scraped.
          description: The CRDs will not follow the next upgrade, and the other alerts are silent.
