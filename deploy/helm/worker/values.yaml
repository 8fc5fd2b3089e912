# Built from deploy/Dockerfile and pushed to your own registry. The tag defaults to the chart's.
image:
  repository: mammofed
  tag: ""
  pullSecrets: []

# These are used once, by `mammofed enrol`, when the home is new.
enrol:
  hub: https://hub.example
  # A Secret with the coordinator's one-time token under `token`, and any private CA under `ca.pem`.
  secret: mammofed-enrolment
  # off, cleaned or full, in quotes. There is no default.
  previews: ""
  # Paths are inside the images' volume, which is mounted at /hospital.
  images: /hospital/images
  labels: /hospital/labels.csv
  # Such as [--ca, /enrolment/ca.pem, --proxy, "http://proxy:3128"].
  options: []

# Any volume source. It is mounted read-only.
images:
  persistentVolumeClaim:
    claimName: mammograms

# Groups that may read the images.
supplementalGroups: []

# The port given to `mammofed pacs`, if any. Without it, no connection can come in.
pacsPort: null

storage:
  size: 20Gi
  className: ""

# Set it to the pod's cores. The same count gives the same weights.
threads: 4

# For a GPU, add limits: {nvidia.com/gpu: 1}.
resources:
  requests: {cpu: "4", memory: 8Gi}
