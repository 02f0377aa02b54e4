image:
  # Built from deploy/Dockerfile, and pushed to a registry of yours.
  repository: rootcall
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The contents of rootcall.yaml. The cluster that it runs in is added as packs.kubernetes.
config: {}

# A Secret of yours whose keys become environment variables: a model's key, and whatever ${NAME} `config` uses.
envSecret: ""

token:
  # A Secret of yours with the admin's token. Without one the chart makes a token, and keeps it through upgrades.
  # Tools that only render the chart, as Argo CD does, would make a new one each time, so give them a Secret.
  secret: ""
  key: token

database:
  # A Secret of yours with a PostgreSQL URL. Without one the store is SQLite, on a volume, in a single pod.
  secret: ""
  key: uri
  volume:
    size: 10Gi
    storageClass: ""

server:
  # More than one needs PostgreSQL.
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

workers:
  # With none, the server does the work. Any need PostgreSQL.
  replicas: 0
  # Above `replicas`, an autoscaler adds workers up to this many, to keep their CPU at `targetCPU` percent of its request.
  maxReplicas: 0
  targetCPU: 70
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}

reads:
  # False gives it no rights in this cluster, and leaves packs.kubernetes to you.
  enabled: true
  # By default, the whole cluster.
  namespaces: []

actions:
  # Lets approved fixes patch workloads and delete pods, through an account that no read uses.
  # Whoever may patch a workload can run anything in its namespace, so name the namespaces.
  enabled: false
  # By default, those of `reads`.
  namespaces: []
  # Also lets them cordon and drain nodes.
  nodes: false

serviceAccountAnnotations: {}
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# For plugins, runbooks and certificates.
volumes: []
volumeMounts: []
