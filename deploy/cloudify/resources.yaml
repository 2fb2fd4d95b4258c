apiVersion: v1
kind: Service
metadata:
  name: runnel
spec:
  ports:
  - appProtocol: kubernetes.io/h2c
    name: grpc
    port: 8500
    targetPort: grpc
  - name: rest
    port: 8501
    targetPort: rest
  selector:
    app.kubernetes.io/name: runnel
  type: LoadBalancer
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: runnel
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: runnel
  strategy:
    type: Recreate
  template:
    metadata:
      annotations:
        prometheus.io/path: /monitoring/prometheus/metrics
        prometheus.io/port: "8501"
        prometheus.io/scrape: "true"
      labels:
        app.kubernetes.io/name: runnel
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - --enable_metrics
        - --log_format=json
        env:
        - name: MODEL_NAME
          value: '{{ model_name }}'
        image: '{{ image }}'
        imagePullPolicy: IfNotPresent
        livenessProbe:
          periodSeconds: 20
          tcpSocket:
            port: grpc
        name: server
        ports:
        - containerPort: 8500
          name: grpc
        - containerPort: 8501
          name: rest
        readinessProbe:
          httpGet:
            path: /ready
            port: rest
          periodSeconds: 5
          timeoutSeconds: 3
        resources:
          limits:
            memory: 512Mi
          requests:
            cpu: 250m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 150
          httpGet:
            path: /ready
            port: rest
          periodSeconds: 2
        volumeMounts:
        - mountPath: /models
          name: models
          readOnly: true
        - mountPath: /tmp
          name: tmp
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 35
      volumes:
      - hostPath:
          path: '{{ models_folder }}'
          type: Directory
        name: models
      - emptyDir: {}
        name: tmp
