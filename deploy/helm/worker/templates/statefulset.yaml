{{- if not (has .Values.enrol.previews (list "off" "cleaned" "full")) }}
{{- fail "Set enrol.previews to \"off\", \"cleaned\" or \"full\", in quotes." }}
{{- end }}
{{- $image := printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: {{ .Chart.Name }}
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        supplementalGroups: {{ toJson .Values.supplementalGroups }}
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: enrol
          image: {{ $image }}
          command:
            - sh
            - -c
            - 'test -e /data/site/site.json || exec mammofed enrol "$0" "$(cat /enrolment/token)" "$@"'
          {{- with .Values.enrol }}
          args: {{ concat (list .hub "--images" .images "--labels" .labels "--previews" .previews) .options | toStrings | toJson }}
          {{- end }}
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: &mounts
            - {name: data, mountPath: /data}
            - {name: images, mountPath: /hospital, readOnly: true}
            - {name: enrolment, mountPath: /enrolment, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      containers:
        - name: worker
          image: {{ $image }}
          args: [worker, --threads, {{ .Values.threads | quote }}]
          resources: {{ toJson .Values.resources }}
          securityContext: *confined
          volumeMounts: *mounts
      volumes:
        - name: images
          {{- toYaml .Values.images | nindent 10 }}
        - {name: enrolment, secret: {secretName: {{ .Values.enrol.secret }}, optional: true}}
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ . }}
        {{- end }}
        resources: {requests: {storage: {{ .Values.storage.size }}}}
