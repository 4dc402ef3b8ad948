# For the bench: see docs/how-to/dns.md.
config:
  bordure:cluster: {context: banc}
  bordure:cilium: {version: "1.20.5"}
  bordure:gate:
    dns: {resolver: "192.0.2.1:8053"}
  bordure:tls:
    issuers:
      pebble:
        caBundle: secrets/pebble-root.pem
        acme:
          server: https://192.0.2.1:14000/dir
          serverCaBundle: secrets/pebble-tls.pem
          dns01:
            rfc2136:
              nameserver: "192.0.2.1:8053"
              tsigKeyName: bench
              tsigAlgorithm: HMACSHA256
              tsigSecretSecretRef: {name: tsig, key: tsig.secret}
  bordure:teams:
    shop:
      hosts: [shop.banc.test, "*.pr.banc.test"]
  bordure:apps:
    web:
      team: shop
      hosts: [shop.banc.test, "*.pr.banc.test"]
      to: "podinfo-v1:9898"
      manifests: [../../apps/podinfo/v1.yaml]
# That of the empty passphrase, which the bench uses. Without one, Pulumi would rewrite this file.
encryptionsalt: v1:5IUOjZz0dgw=:v1:Ae4XfkVXjCwDQmk4:NzWco7sL/NMgapfbxhTdAqL4xbvKxg==
