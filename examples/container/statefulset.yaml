# An ensemble of three on Kubernetes. docs/containers.md says how to start it and change its size.
apiVersion: v1
kind: ConfigMap
metadata:
  name: zabd
data:
  # One server line for each pod. In another namespace, put its name in place of "default".
  zoo.cfg: |
    dataDir=/var/lib/zabd/data
    clientPortAddress=0.0.0.0
    quorumListenOnAllIPs=true
    standaloneEnabled=false
    peerSecretFile=/etc/zabd-secret/secret
    metricsProvider.httpPort=7000
    metricsProvider.httpHost=0.0.0.0
    server.0=zabd-0.zabd.default.svc:2888:3888;2181
    server.1=zabd-1.zabd.default.svc:2888:3888;2181
    server.2=zabd-2.zabd.default.svc:2888:3888;2181
---
# It gives each pod its name. No member is ready without its peers, so the names must not wait.
apiVersion: v1
kind: Service
metadata:
  name: zabd
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: zabd}
  ports:
    - {name: client, port: 2181}
    - {name: peer, port: 2888}
    - {name: metrics, port: 7000}
---
# For clients: only the members that are ready.
apiVersion: v1
kind: Service
metadata:
  name: zabd-client
spec:
  selector: {app: zabd}
  ports:
    - {name: client, port: 2181}
---
# A voter that is recovering or has a hung disk is not ready, so it uses up the budget.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: zabd
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: zabd}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: zabd
spec:
  replicas: 3
  serviceName: zabd
  # With the default, the second pod would wait for the first, which waits for a quorum.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {app: zabd}
  template:
    metadata:
      labels: {app: zabd}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: zabd}
      containers:
        - name: zabd
          image: zabd:0.2.0
          args: [--id, hostname, /etc/zabd/zoo.cfg]
          ports:
            - {name: client, containerPort: 2181}
            - {name: peer, containerPort: 2888}
            - {name: metrics, containerPort: 7000}
          # The port opens once the data is loaded, which gets ten minutes.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          # The tree may take about a quarter of the limit, and of the volume.
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/zabd}
            - {name: config, mountPath: /etc/zabd, readOnly: true}
            - {name: secret, mountPath: /etc/zabd-secret, readOnly: true}
      volumes:
        - name: config
          configMap: {name: zabd}
        - name: secret
          secret: {secretName: zabd, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
