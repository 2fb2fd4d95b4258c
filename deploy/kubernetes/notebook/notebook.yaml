apiVersion: apps/v1
kind: Deployment
metadata:
  name: notebook
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: runnel-notebook}
  template:
    metadata:
      labels: {app.kubernetes.io/name: runnel-notebook}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: notebook
          image: runnel-notebook
          imagePullPolicy: IfNotPresent
          env:
            - name: NOTEBOOK_PASSWORD
              valueFrom:
                secretKeyRef: {name: notebook-password, key: password}
            - {name: MODEL, value: /models/model/1}
            - {name: PHOTOS, value: /models/photos}
          ports:
            - {name: http, containerPort: 8888}
          readinessProbe:
            httpGet: {path: /login, port: http}
          resources: # equal, so that timings are steady
            requests: {cpu: "4", memory: 6Gi}
            limits: {cpu: "4", memory: 6Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models, readOnly: true}
---
# Jupyter speaks plain HTTP, so only `kubectl port-forward` should reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: notebook
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: runnel-notebook}
  policyTypes: [Ingress]
