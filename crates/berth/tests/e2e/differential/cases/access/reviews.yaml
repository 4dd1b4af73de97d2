given:
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: [""], resources: [pods, "*/scale"], verbs: [get]}]}
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: reader}, roleRef: {kind: Role, name: reader}, subjects: [{kind: User, name: ann}]}
base: {apiVersion: v1, kind: ServiceAccount}
ignore: [status.token, status.expirationTimestamp, spec.audiences]
steps:
  - {post: {apiVersion: authentication.k8s.io/v1, kind: TokenRequest, spec: {}}, via: token}
  - {post: {apiVersion: authentication.k8s.io/v1, kind: TokenRequest, spec: {expirationSeconds: 5}}, via: token}
  - {post: {apiVersion: authentication.k8s.io/v1, kind: TokenRequest, spec: {boundObjectRef: {apiVersion: v1, kind: Pod, name: none}}}, via: token}
  - {post: {apiVersion: authentication.k8s.io/v1, kind: TokenRequest, spec: {boundObjectRef: {apiVersion: v1, kind: Service, name: none}}}, via: token}
  - post: {apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: {token: nonsense}}
  - post: {apiVersion: authentication.k8s.io/v1, kind: TokenReview, spec: {}}
