apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: {{ .Chart.Name }}
      app.kubernetes.io/instance: {{ .Release.Name }}
  policyTypes: [Ingress]
{{- with .Values.pacsPort }}
  ingress: [{ports: [{port: {{ . }}}]}]
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}
spec:
  selector:
    app.kubernetes.io/name: {{ $.Chart.Name }}
    app.kubernetes.io/instance: {{ $.Release.Name }}
  ports: [{name: dicom, port: {{ . }}}]
{{- end }}
