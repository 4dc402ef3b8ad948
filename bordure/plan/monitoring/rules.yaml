# In a query, OURS selects the stack's own series. In an annotation, STACK is its name.
# rules.py records what the stack declares: bordure:source, team_namespace, certificate, brings_certificates and
# host_backend.

# Envoy Gateway drops a backend that has no endpoint, so one of the stack's that Envoy does not show counts as 0.
# Envoy may also show it under the name of its route.
- record: bordure:endpoints
  expr: |
    max by (gateway, namespace, backend) (envoy_cluster_membership_healthy{OURS, gateway!=""})
    or 0 * group by (gateway, namespace, backend) (
      bordure:host_backend{OURS}
      and on (source) (up{OURS} == 1)
      unless on (gateway, route)
        label_replace(envoy_cluster_membership_healthy{OURS} > 0, "route", "$1", "backend", "(.*)")
    )

# A backend belongs to the team that has its namespace, or else to the platform.
- record: bordure:backend_endpoints
  expr: |
    bordure:endpoints{OURS} * on (namespace) group_left (team) bordure:team_namespace{OURS}
    or on (gateway, backend) label_replace(1 * bordure:endpoints{OURS}, "team", "platform", "", "")

# A refused connection counts as completed and as 5xx, whereas upstream_rq_total leaves it out.
# The factor, which is always 1, only adds the team.
- record: bordure:backend_requests:rate2m
  expr: |
    sum by (gateway, namespace, backend) (rate(envoy_cluster_upstream_rq_completed{OURS}[2m]))
    * on (gateway, backend) group_left (team) bordure:backend_endpoints{OURS} ^ 0

- record: bordure:backend_errors:rate2m
  expr: |
    sum by (gateway, namespace, backend) (rate(envoy_cluster_upstream_rq_xx{OURS, envoy_response_code_class="5"}[2m]))
    * on (gateway, backend) group_left (team) bordure:backend_endpoints{OURS} ^ 0
    or on (gateway, backend) 0 * bordure:backend_requests:rate2m{OURS}

- record: bordure:backend_milliseconds_bucket:rate2m
  expr: |
    sum by (gateway, namespace, backend, le) (rate(envoy_cluster_upstream_rq_time_bucket{OURS}[2m]))
    * on (gateway, backend) group_left (team) bordure:backend_endpoints{OURS} ^ 0

# These are the names under which Envoy may count a host's requests.
- record: bordure:host_counter
  expr: |
    group by (gateway, team, host, backend) (
      bordure:host_backend{OURS}
      or label_replace(group without (backend, namespace) (bordure:host_backend{OURS}), "backend", "$1", "route", "(.*)")
    )

# What clients got and no backend sent, the Gateway has answered by itself.
- record: bordure:own_errors:rate2m
  expr: |
    clamp_min(
      sum by (source) (rate(envoy_http_downstream_rq_xx{OURS,
        envoy_response_code_class="5", envoy_http_conn_manager_prefix!~"admin|(eg|envoy)-.*"}[2m]))
      - (
        sum by (source) (rate(envoy_cluster_upstream_rq_xx{OURS, envoy_response_code_class="5"}[2m]))
        or 0 * group by (source) (up{OURS})
      ),
      0
    )

# Envoy only counts rejections. So this is set by one, and stays until that Envoy accepts a later change of that type.
# Where a controller sends a rejected change again and again, as Cilium 1.20 does, it ends when the rejections do.
- record: bordure:rejecting
  expr: |
    group by (source, pod, xds) (
      increase({OURS, __name__=~"envoy_.*_update_rejected"}[2m]) > 0
      or ({OURS, __name__=~"envoy_.*_update_rejected"} > 0 and on (source, pod) envoy_server_uptime{OURS} < 120)
      or (
        bordure:rejecting{OURS}
        and on (source, pod) up{OURS}
        unless on (source, pod, xds) increase({OURS, __name__=~"envoy_.*_update_success"}[2m]) > 0
        unless on (source, pod, xds) increase({OURS, __name__=~"envoy_.*_update_rejected"}[5m]) > 10
      )
    )

- record: bordure:certificate_seconds_left
  expr: |
    bordure:certificate{OURS} * on (namespace, name) group_left ()
    max by (namespace, name) (certmanager_certificate_not_after_timestamp_seconds{OURS} - time())

- alert: BordureErrors
  expr: bordure:backend_errors:rate2m{OURS} / bordure:backend_requests:rate2m{OURS} > 0.05
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: >-
      {{ $value | humanizePercentage }} of the requests to {{ $labels.backend }} of the team {{ $labels.team }} fail.
    description: &ask-as-team >-
      Run `bordure status {{ if eq $labels.team "platform" }}--stack STACK{{ else }}--team {{ $labels.team }}{{ end }}`.

- alert: BordureNoEndpoint
  expr: bordure:backend_endpoints{OURS} == 0
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: The backend {{ $labels.backend }} of the team {{ $labels.team }} has no ready endpoint.
    description: *ask-as-team

- alert: BordureGatewayErrors
  expr: bordure:own_errors:rate2m{OURS} > 0.1
  for: 5m
  labels: {severity: warning, team: platform}
  annotations:
    summary: >-
      The Envoys of {{ $labels.source }} answer {{ $value | printf "%.1f" }} requests a second with a 5xx of their own.
      A route lacks its Service or its endpoints, or shows a maintenance page.
    description: Run `bordure status --stack STACK`.

# This is the notice that `bordure audit` gives. A certificate that was never issued ends in 1970.
- alert: BordureCertificateExpiring
  expr: |
    bordure:certificate_seconds_left{OURS} < on (namespace, name) group_left ()
    max by (namespace, name) (clamp_max(
      0.25 * (
        certmanager_certificate_not_after_timestamp_seconds{OURS}
        - certmanager_certificate_not_before_timestamp_seconds{OURS}
      ),
      30 * 86400
    ))
  for: 15m
  labels: {severity: critical}
  annotations:
    summary: >-
      The certificate {{ $labels.namespace }}/{{ $labels.name }} of the team {{ $labels.team }}
      {{ if gt $value 0.0 }}ends in {{ $value | humanizeDuration }}{{ else }}has ended, or was never issued{{ end }}.
    description: *ask-as-team

# cert-manager knows nothing of a Secret that you bring. Envoy tells only when the first of all its certificates ends.
- alert: BordureBroughtCertificateExpiring
  expr: |
    min by (source) (envoy_server_days_until_first_cert_expiring{OURS}) < 14
    and on () bordure:brings_certificates{OURS}
    unless on () (certmanager_certificate_not_after_timestamp_seconds{OURS} > 0) - time() < 15 * 86400
  for: 15m
  labels: {severity: critical, team: platform}
  annotations:
    summary: A certificate that the Envoys of {{ $labels.source }} serve has {{ $value }} days left.
    description: Run `bordure audit --stack STACK`.

- alert: BordureChangeRejected
  expr: group by (source) (bordure:rejecting{OURS})
  for: 5m
  labels: {severity: critical, team: platform}
  annotations:
    summary: The Envoys of {{ $labels.source }} have rejected a change, and have accepted none since.
    description: &ask-the-doctor Run `bordure doctor --stack STACK`.

- alert: BordureEnvoyDown
  expr: |
    max by (source, pod) (up{OURS, source!="cert-manager"}) == 0
    or (bordure:source{OURS, source!="cert-manager"} unless on (source) up{OURS})
  for: 2m
  labels: {severity: critical, team: platform}
  annotations:
    summary: >-
      {{ if $labels.pod }}The Envoy {{ $labels.pod }} does not answer{{ else }}No Envoy of {{ $labels.source }} runs{{ end }}.
    description: *ask-the-doctor

- alert: BordureCertManagerDown
  expr: bordure:source{OURS, source="cert-manager"} unless on (source) (up{OURS} == 1)
  for: 15m
  labels: {severity: warning, team: platform}
  annotations:
    summary: cert-manager does not answer, so certificates may be neither renewed nor watched.
    description: Run `bordure audit --stack STACK`.
