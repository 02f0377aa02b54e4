# The rights that the k8s.* actions need. Without this file, rootcall can change nothing in a cluster.
#
#   kubectl apply -f deploy/read-only.yaml -f deploy/actions.yaml
#
# They go to an account of their own, so that no read is ever made with them; docs/fixes.md says how rootcall is
# given it. Whoever may patch a workload can run anything in its namespace, so prefer a RoleBinding in each
# namespace that you want fixed to the first ClusterRoleBinding, and leave out the second if nodes are off limits.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rootcall-actions
  namespace: rootcall
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rootcall-workload-actions
rules:
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rootcall-node-actions
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
---
# Only for remedy.access_review. It asks what a person may do, and changes nothing.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: rootcall-access-reviews
rules:
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rootcall-workload-actions
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rootcall-workload-actions
subjects:
  - kind: ServiceAccount
    name: rootcall-actions
    namespace: rootcall
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rootcall-node-actions
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rootcall-node-actions
subjects:
  - kind: ServiceAccount
    name: rootcall-actions
    namespace: rootcall
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: rootcall-access-reviews
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: rootcall-access-reviews
subjects:
  - kind: ServiceAccount
    name: rootcall-actions
    namespace: rootcall
