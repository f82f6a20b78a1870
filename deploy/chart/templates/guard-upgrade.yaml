{{- if and .Values.guards.upgrade (include "operator.guardsSupported" .) -}}
{{ include "operator.guard" (dict "root" . "suffix" "upgrade") }}
  paramKind:
    apiVersion: karpenter-crd-operator.dev/v1alpha1
    kind: CRDSync
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments]
        operations: [UPDATE]
  matchConditions:
    - name: followed-deployment
      expression: >-
        params.?status.?deployment.?name.orValue('') == request.name &&
        params.?status.?deployment.?namespace.orValue('') == request.namespace
  variables:
    # X.Y.Z before and after, from the image tag or else the version label. Empty where neither is a version.
    - name: versions
      expression: >-
        [oldObject, object].map(deployment,
          (
            deployment.spec.template.spec.containers
              .filter(container, container.name == params.status.deployment.?container.orValue(''))
              .map(container, container.image.split('@')[0].find(':[^:/]+$').replace(':', '')) +
            [deployment.metadata, deployment.spec.template.metadata]
              .map(metadata, metadata.?labels[?'app.kubernetes.io/version'].orValue(''))
          )
          .filter(text, text.matches('^v?[0-9]+[.][0-9]+[.][0-9]+([-+_].*)?$'))
          .map(text, text.find('[0-9]+[.][0-9]+[.][0-9]+'))[?0].orValue(''))
    - name: target
      expression: variables.versions[1]
    # Kubernetes 1.30 has no semver library, so each version becomes one number.
    - name: refusals
      expression: >-
        params.status.?refusedVersions.orValue([]).filter(range,
          [
            [string(range.from), string(variables.target), string(range.?below.orValue('999999.0.0'))]
              .map(version, version.split('.').map(part, int(part)))
              .map(part, (part[0] * 1000000 + part[1]) * 1000000 + part[2])
          ].exists(number, number[0] <= number[1] && number[1] < number[2]))
  validations:
    - expression: >-
        variables.target in ['', variables.versions[0]] ||
        object.metadata.?annotations[?'karpenter-crd-operator.dev/allow-version'].orValue('') == variables.target ||
        size(variables.refusals) == 0
      reason: Forbidden
      messageExpression: >-
        'Version ' + variables.target + ' is not safe on this cluster (' + variables.refusals[0].reason + '). ' +
        variables.refusals[0].message.replace('\n', ' ') + ' To go ahead anyway: ' +
        'kubectl annotate --overwrite -n ' + request.namespace + ' deployment ' + request.name +
        ' karpenter-crd-operator.dev/allow-version=' + variables.target
{{- end }}
