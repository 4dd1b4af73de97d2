base:
  apiVersion: certificates.k8s.io/v1
  kind: CertificateSigningRequest
  spec:
    signerName: example.com/signer
    usages: [client auth]
    request: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlIV01INENBUUF3SERFTU1Bb0dBMVVFQXd3RFlXNXVNUXd3Q2dZRFZRUUtEQU5rWlhZd1dUQVRCZ2NxaGtqTwpQUUlCQmdncWhrak9QUU1CQndOQ0FBUnorNVhJSzF2MHYvZDJCU25WcEJiSk1RbEFBZU95ay93SXlUc05ydUE0ClhyM2hBTDFTSDhsNGhFM2MvbitlTktNOVlqcU9oUm5sQ29YOFZDcDkzdEphb0FBd0NnWUlLb1pJemowRUF3SUQKU0FBd1JRSWhBTVZQc2c1S2MyT3ljSXhRTjdCMlh6cytUck9hZ1hPY2VvQ1AzNllMbnlVekFpQTlncGpTTXdRYgpWVms0d2RpSjE4TlkzU3BNZzdnN2tKT0V2RC9iSktvQU5nPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==
ignore: [spec.username, spec.uid, spec.groups, spec.extra]
under: spec
create:
  - request: bm9uc2Vuc2U=
  - request: null
  - usages: null
  - usages: [client auth, client auth]
  - usages: [fun]
  - signerName: null
  - signerName: signer
  - signerName: kubernetes.io/legacy-unknown
  - expirationSeconds: 599
  - /status: {conditions: [{type: Approved, status: "True"}]}
update:
  - usages: [server auth]
  - {via: approval, /status.conditions: [{type: Approved, status: "True"}]}
  - {via: approval, /status.conditions: [{type: Approved, status: "False"}]}
  - {via: approval, /status.conditions: [{type: Approved, status: "True"}, {type: Denied, status: "True"}]}
  - {via: status, /status.conditions: [{type: Approved, status: "True"}]}
  - {via: status, /status.conditions: [{type: Failed, status: "True"}]}
  - {via: status, /status.certificate: bm9uc2Vuc2U=}
steps:
  - delete: {}
