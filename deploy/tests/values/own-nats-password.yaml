nats:
  bundled: false
  external:
    url: nats://nats.messaging:4222
    auth: { type: password, secretName: nats-logins }
