apiVersion: v1
kind: ConfigMap
metadata: { name: weft }
data:
  weft.toml: |
    # The services that scripts may call. Nodes reload this without a restart.
    [limits]
    request_timeout = "10s"
---
# A StatefulSet, so that a node that restarts while etcd is down still has its copy of the releases.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: weft }
spec:
  serviceName: weft-admin
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: weft }
  template:
    metadata:
      labels: { app.kubernetes.io/name: weft }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "8081" }
    spec:
      # Longer than the drain delay and the grace together.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      # Service links would set variables that start with WEFT_.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: weft }
      containers:
        - name: weft
          image: weft
          args: [serve, --config=/etc/weft/weft.toml, --drain-delay=10s, --grace=25s, --log-format=json]
          env:
            - name: WEFT_NODE
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - { name: WEFT_ADVERTISE, value: "$(WEFT_NODE).weft-admin:8081" }
            - name: WEFT_FLEET
              value: http://weft-etcd-0.weft-etcd:2379,http://weft-etcd-1.weft-etcd:2379,http://weft-etcd-2.weft-etcd:2379
            - name: WEFT_ADMIN_TOKEN
              valueFrom: { secretKeyRef: { name: weft, key: admin-token } }
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 8081 }
          startupProbe: { httpGet: { path: /healthz, port: admin }, periodSeconds: 1, failureThreshold: 60 }
          livenessProbe: { httpGet: { path: /healthz, port: admin }, periodSeconds: 10, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: admin }, periodSeconds: 2, failureThreshold: 2 }
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { cpu: "2", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/weft, readOnly: true }
            - { name: state, mountPath: /var/lib/weft }
      volumes:
        - { name: config, configMap: { name: weft } }
  volumeClaimTemplates:
    - metadata: { name: state }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
---
apiVersion: v1
kind: Service
metadata: { name: weft }
spec:
  selector: { app.kubernetes.io/name: weft }
  ports:
    - { name: http, port: 80, targetPort: http }
---
apiVersion: v1
kind: Service
metadata: { name: weft-admin }
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: weft }
  ports:
    - { name: admin, port: 8081 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: weft }
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: weft }
