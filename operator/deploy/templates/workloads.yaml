{{- range $name := list "controller" "agent" }}
{{- $values := get $.Values $name }}
{{- $workload := $.Files.Get (print $name ".yaml") | fromYaml }}
{{- $pod := $workload.spec.template.spec }}
{{- $container := first $pod.containers }}
{{- $_ := set $workload.metadata "namespace" $.Release.Namespace }}
{{- $_ := set $container "image" (print $.Values.image.repository ":" (default $.Chart.AppVersion $.Values.image.tag)) }}
{{- $_ := set $container "imagePullPolicy" $.Values.image.pullPolicy }}
{{- range $.Values.image.pullSecrets }}
{{- $_ := set $pod "imagePullSecrets" (append (default list $pod.imagePullSecrets) (dict "name" .)) }}
{{- end }}
{{- range $container.env }}
{{- if eq .name "KUBELET_DIR" }}{{ $_ := set . "value" $.Values.kubeletDir }}{{ end }}
{{- end }}
{{- if hasKey $values "replicas" }}{{ $_ := set $workload.spec "replicas" $values.replicas }}{{ end }}
{{- with $values.nodeSelector }}{{ $_ := set $pod "nodeSelector" . }}{{ end }}
{{- with $values.tolerations }}{{ $_ := set $pod "tolerations" . }}{{ end }}
{{- with $values.resources }}{{ $_ := set $container "resources" . }}{{ end }}
---
{{ toYaml $workload }}
{{- end }}
