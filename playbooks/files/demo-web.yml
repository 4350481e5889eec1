---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      nodeSelector: {muster.kube/pool: general}
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: localhost/muster/busybox:lab
          command: [sh, -c, 'echo "served by a pod on $NODE" > /tmp/index.html; exec httpd -f -p 8080 -h /tmp']
          env:
            - name: NODE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: {app: web}
  ports:
    - {port: 80, targetPort: 8080}
