apiVersion: apps/v1
kind: Deployment
metadata:
  name: runnel
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: runnel}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: runnel}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 35 # the drain's delay and its 25 s timeout
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: runnel}
      containers:
        - name: server
          image: runnel
          imagePullPolicy: IfNotPresent
          args:
            - --enable_batching
            - --enable_metrics
            - --log_format=json
            - --drain_delay=5s # for the Service to stop sending requests
          env:
            - {name: MODEL_NAME, value: model}
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          startupProbe: # five minutes to load and warm up
            httpGet: {path: /ready, port: rest}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /ready, port: rest}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe: # a missing model is no reason to restart
            tcpSocket: {port: grpc}
            periodSeconds: 20
          resources: # the CPU limit sets the number of threads
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models, readOnly: true}
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: runnel
spec:
  selector: {app.kubernetes.io/name: runnel}
  ports:
    - {name: grpc, port: 8500, targetPort: grpc, appProtocol: kubernetes.io/h2c}
    - {name: rest, port: 8501, targetPort: rest}
