apiVersion: v1
kind: Service
metadata:
  name: karpenter
  namespace: kube-system
  labels: {app.kubernetes.io/name: karpenter, app.kubernetes.io/version: 1.9.0}
spec:
  selector: {app.kubernetes.io/name: karpenter}
  ports: [{name: http-metrics, port: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: karpenter
  namespace: kube-system
  labels: {app.kubernetes.io/name: karpenter, app.kubernetes.io/version: 1.9.0}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: karpenter}
  template:
    metadata:
      labels: {app.kubernetes.io/name: karpenter}
    spec:
      containers: [{name: controller, image: "public.ecr.aws/karpenter/controller:1.9.0"}]
