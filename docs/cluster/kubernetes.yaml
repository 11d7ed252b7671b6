# Three nodes. Push the image of ../Dockerfile to your registry, name it below, and then:
#
#   kubectl create secret generic sluice \
#     --from-literal=CLUSTER_SECRET="$(openssl rand -hex 24)" --from-literal=ADMIN_PASSWORD="$(openssl rand -hex 12)"
#   kubectl apply -f kubernetes.yaml
#
# Clients connect to the service `sluice`, as admin.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sluice
data:
  sluice.toml: |
    [cluster]
    peers = ["sluice-0.sluice-members:25672", "sluice-1.sluice-members:25672", "sluice-2.sluice-members:25672"]
    secret = "${CLUSTER_SECRET}"

    [[user]]
    name = "admin"
    password = "${ADMIN_PASSWORD}"
    tags = ["administrator"]

    [[permission]]
    user = "admin"
    configure = ".*"
    write = ".*"
    read = ".*"
---
apiVersion: v1
kind: Service
metadata:
  name: sluice-members
spec:
  clusterIP: None
  # No pod is ready until they have found each other.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: sluice
  ports:
    - { name: cluster, port: 25672 }
---
apiVersion: v1
kind: Service
metadata:
  name: sluice
spec:
  selector:
    app.kubernetes.io/name: sluice
  ports:
    - { name: amqp, port: 5672 }
    - { name: mqtt, port: 1883 }
    - { name: stomp, port: 61613 }
    - { name: openwire, port: 61616 }
    - { name: http, port: 15672 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sluice
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: sluice
spec:
  serviceName: sluice-members
  replicas: 3
  # The first pod waits for the others.
  podManagementPolicy: Parallel
  minReadySeconds: 10
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sluice
    spec:
      # The variables that name a service called `sluice` would start with SLUICE_, as the broker's own do.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice
      containers:
        - name: sluice
          image: sluice
          imagePullPolicy: IfNotPresent
          env:
            - { name: SLUICE_CONFIG, value: /etc/sluice/sluice.toml }
            - { name: SLUICE_DATA_DIR, value: /var/lib/sluice/data }
          envFrom:
            - secretRef: { name: sluice }
          ports:
            - { name: cluster, containerPort: 25672 }
            - { name: http, containerPort: 15672 }
          # The HTTP port opens only once the node is a member, which may wait for its peers.
          livenessProbe:
            tcpSocket: { port: cluster }
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /health/ready, port: http }
            periodSeconds: 2
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/sluice }
            - { name: config, mountPath: /etc/sluice, readOnly: true }
      volumes:
        - name: config
          configMap: { name: sluice }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
