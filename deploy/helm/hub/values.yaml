# Built from deploy/Dockerfile and pushed to your own registry. The tag defaults to the chart's.
image:
  repository: mammofed
  tag: ""
  pullSecrets: []

# The name under which people and hospitals reach the hub.
host: hub.example

# A Secret whose keys are settings, such as DATABASE_URL. Without one, the hub uses SQLite.
secret: ""

# Settings that are not secret.
settings:
  MAMMOFED_WEB_PROCESSES: "2"
  # The networks that your ingress controller's pods are in. Narrow it if you can.
  MAMMOFED_PROXIES: 10.0.0.0/8,172.16.0.0/12,192.168.0.0/16

ingress:
  enabled: true
  className: nginx
  tlsSecret: mammofed-tls
  # With buffers, the controller would write previews to its disk.
  annotations:
    nginx.ingress.kubernetes.io/enable-access-log: "false"
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"

storage:
  size: 50Gi
  className: ""

resources:
  requests: {cpu: "1", memory: 2Gi}
