nats:
  bundled: false
  external:
    url: tls://nats.messaging:4222
    streamReplicas: 3
    auth: { type: credentials, secretName: nats-logins }
    caSecretName: nats-ca
    certificateSecretName: nats-client
